//! The form of discovery that has every resource in one document. It is made from the older, per-version lists.

use berth_api::{JsonExt, Kinds};
use serde_json::{Value, json};

use super::{Group, Source, resource_list};

pub(super) fn group(group: &Group, kinds: &Kinds) -> Value {
    let version = |(version, source): &(String, Source)| {
        let list = match source {
            Source::Here => resource_list(kinds, &group.name, version),
            Source::Elsewhere(list) => list.clone(),
        };
        let mut entry = json!({"version": version, "freshness": if list.is_some() { "Current" } else { "Stale" }});
        entry.set("resources", list.map(|list| resources(list["resources"].items(), &group.name, version)));
        entry
    };
    let mut item = json!({"metadata": {}, "versions": group.versions.iter().map(version).collect::<Value>()});
    item["metadata"].set("name", Some(group.name.as_str()).filter(|name| !name.is_empty()));
    item
}

fn resources(listed: &[Value], group: &str, version: &str) -> Vec<Value> {
    let mut resources = Vec::<Value>::new();
    for entry in listed {
        let (name, subresource) = entry["name"].text().split_once('/').unwrap_or((entry["name"].text(), ""));
        let index = resources.iter().rposition(|resource| resource["resource"] == name).unwrap_or(resources.len());
        if index == resources.len() {
            let scope = if entry["namespaced"].flag() { "Namespaced" } else { "Cluster" };
            resources.push(json!({"resource": name, "scope": scope, "singularResource": "", "verbs": []}));
        }
        let kind = json!({
            "group": entry["group"].as_str().unwrap_or(group),
            "version": entry["version"].as_str().unwrap_or(version),
            "kind": entry["kind"].text(),
        });
        let resource = &mut resources[index];
        if subresource.is_empty() {
            resource.set("responseKind", kind);
            resource.set("singularResource", entry["singularName"].text());
            for field in ["verbs", "shortNames", "categories"] {
                resource.set(field, entry[field].clone());
            }
        } else {
            let subresource = json!({"subresource": subresource, "responseKind": kind, "verbs": entry["verbs"]});
            resource.push_to("subresources", subresource);
        }
    }
    resources
}

//! What the server says about itself: its version, groups and resources.

use std::collections::BTreeSet;

use berth_api::{JsonExt, KUBERNETES_VERSION, Kind, Kinds, architecture};
use serde_json::{Value, json};

pub fn version() -> Value {
    json!({
        "major": "1", "minor": "34", "gitVersion": KUBERNETES_VERSION, "gitCommit": "", "gitTreeState": "",
        "buildDate": "", "goVersion": "", "compiler": "rustc", "platform": format!("linux/{}", architecture()),
    })
}

pub fn document(kinds: &Kinds, path: &[&str]) -> Option<Value> {
    match path {
        ["api"] => Some(json!({"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": []})),
        ["apis"] => {
            let names: BTreeSet<_> = kinds.served().map(|kind| kind.group()).filter(|name| !name.is_empty()).collect();
            let groups: Value = names.into_iter().filter_map(|name| group(kinds, name)).collect();
            Some(json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": groups}))
        }
        ["apis", name] => group(kinds, name).map(|mut group| {
            group.set("kind", "APIGroup");
            group.set("apiVersion", "v1");
            group
        }),
        _ => {
            let served: Vec<_> = kinds.served().filter(|kind| kind.root_path() == path.join("/")).collect();
            let resources: Value = served.iter().flat_map(|kind| resources(kind)).collect();
            let version = &served.first()?.api_version;
            Some(
                json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": version, "resources": resources}),
            )
        }
    }
}

fn group(kinds: &Kinds, name: &str) -> Option<Value> {
    let kind = kinds.served().find(|kind| kind.group() == name)?;
    let version = json!({"groupVersion": kind.api_version, "version": kind.version()});
    Some(json!({"name": name, "versions": [version], "preferredVersion": version}))
}

fn resources(kind: &Kind) -> impl Iterator<Item = Value> {
    [""].iter().chain(kind.subresources).map(|subresource| {
        let (api_version, body) = kind.body_of(subresource);
        let mut resource = json!({"namespaced": kind.namespaced, "kind": body, "verbs": kind.verbs_of(subresource)});
        if subresource.is_empty() {
            resource.set("name", kind.plural());
            resource.set("singularName", kind.kind.to_lowercase());
            resource.set("shortNames", (!kind.short_names.is_empty()).then(|| json!(kind.short_names)));
            resource.set("categories", (!kind.categories.is_empty()).then(|| json!(kind.categories)));
        } else {
            resource.set("name", format!("{}/{subresource}", kind.plural()));
            resource.set("singularName", "");
        }
        if let Some((group, version)) = api_version.split_once('/').filter(|_| api_version != kind.api_version) {
            resource.set("group", group);
            resource.set("version", version);
        }
        resource
    })
}

//! Server-side apply, the other verbs, and the clients that lean on them. `differential/cases/apply` has the details.

mod clients;
mod input;
mod managers;

use serde_json::{Value, json};

use crate::support::Api;

const MAPS: &str = "/api/v1/namespaces/default/configmaps";

fn apply(api: &Api, path: &str, query: &str, body: &str) -> (u16, Value) {
    let headers = [("Content-Type", "application/apply-patch+yaml")];
    api.raw("PATCH", &format!("{path}?{query}"), &headers, body.as_bytes())
}

fn config_map(name: &str, data: Value) -> String {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}).to_string()
}

/// Each as `MANAGER OPERATION SUBRESOURCE`, sorted.
fn managers_of(object: &Value) -> Vec<String> {
    use berth_api::JsonExt;
    let name = |entry: &Value| ["manager", "operation", "subresource"].map(|key| entry[key].text()).join(" ");
    let mut names: Vec<_> =
        object["metadata"]["managedFields"].items().iter().map(|it| name(it).trim().into()).collect();
    names.sort();
    names
}

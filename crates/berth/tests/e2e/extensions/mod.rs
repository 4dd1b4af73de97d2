//! Custom resources, admission webhooks and policies, and aggregated APIs.

mod aggregation;
mod custom_resources;
mod operator;
mod policies;
mod remote;
mod webhooks;

use berth_api::{JsonExt, find_condition};
use serde_json::{Value, json};

use crate::support::Api;

const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const WIDGETS: &str = "/apis/example.com/v1/namespaces/default/widgets";

fn yaml(text: &str) -> Value {
    berth_api::codec::yaml::documents(text.as_bytes()).unwrap().remove(0)
}

/// A version that takes any fields.
fn open_version(name: &str) -> Value {
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    json!({"name": name, "served": true, "storage": name == "v1", "schema": {"openAPIV3Schema": schema}})
}

fn definition(plural: &str, versions: Value) -> Value {
    let names = json!({"plural": plural, "kind": "Widget", "shortNames": ["wi"]});
    let spec = json!({"group": "example.com", "scope": "Namespaced", "names": names, "versions": versions});
    json!({"metadata": {"name": format!("{plural}.example.com")}, "spec": spec})
}

fn holds(object: &Value, condition: &str) -> bool {
    find_condition(&object["status"], condition)["status"] == "True"
}

fn establish(api: &Api, definition: Value) -> String {
    let path = api.create(DEFINITIONS, definition);
    api.wait(&path, "is established", |definition| holds(definition, "Established"));
    path
}

#[track_caller]
fn assert_refused((code, status): (u16, Value), expected: u16, words: &str) {
    assert!(code == expected && status["message"].text().contains(words), "{code} {status}");
}

fn warnings_of(api: &Api, path: &str, body: &Value) -> Vec<String> {
    let response =
        api.send("POST", path, &[("Content-Type", "application/json")], body.to_string().as_bytes()).unwrap();
    assert_eq!(response.status(), 201);
    response.headers().get_all("warning").iter().map(|warning| warning.to_str().unwrap().into()).collect()
}

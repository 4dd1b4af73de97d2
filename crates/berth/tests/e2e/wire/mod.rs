//! Encodings, discovery, OpenAPI and limits.

mod discovery;
mod encodings;
mod kubectl;
mod limits;
mod lists;

use serde_json::{Value, json};
use ureq::http::Response;

use crate::support::*;

const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const WIDGETS: &str = "/apis/example.com/v1/namespaces/default/widgets";

fn fetch(api: &Api, path: &str, headers: &[(&str, &str)]) -> Response<Vec<u8>> {
    let response = api.send("GET", path, headers, b"").unwrap();
    response.map(|mut body| body.with_config().limit(u64::MAX).read_to_vec().unwrap())
}

fn header<'a, T>(response: &'a Response<T>, name: &str) -> &'a str {
    response.headers()[name].to_str().unwrap()
}

/// Served as `v1beta1`, and as `v1`, in which it is stored.
fn widget_definition() -> Value {
    let spec = json!({"type": "object", "description": "What the widget is like.", "properties": {
        "color": {"type": "string", "description": "The color of its paint."},
        "size": {"type": "integer", "nullable": true, "maximum": 2.5},
        "tags": {"type": "array", "items": {"type": "string", "enum": ["new", "old"]}},
        "notes": {"type": "object", "additionalProperties": {"type": "string"}},
    }});
    let version = |name: &str| {
        json!({
            "name": name, "served": true, "storage": name == "v1",
            "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}},
            "subresources": {"status": {}},
            "selectableFields": [{"jsonPath": ".spec.color"}],
        })
    };
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.example.com"},
        "spec": {
            "group": "example.com", "scope": "Namespaced", "versions": [version("v1beta1"), version("v1")],
            "names": {"plural": "widgets", "singular": "gizmo", "kind": "Widget", "listKind": "WidgetPile"},
        },
    })
}

/// Returns the definition's path.
fn define_widgets(cluster: &Cluster) -> String {
    let path = cluster.create(DEFINITIONS, widget_definition());
    cluster.wait(WIDGETS, "is served", |_| true);
    path
}

fn widget(name: &str, color: &str) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": name}, "spec": {"color": color}})
}

//! OpenAPI documents, built on request from the schema table.

mod gnostic;
mod schemas;

use berth_api::{JsonExt, KUBERNETES_VERSION, Kind, Kinds, stable_hash};
use hyper::header::ACCEPT;
use serde_json::{Map, Value, json};

use crate::request::Request;
use crate::response::{self, Response};
use schemas::Dialect;

const PATCH_TYPES: [&str; 3] =
    ["application/json-patch+json", "application/merge-patch+json", "application/strategic-merge-patch+json"];

pub fn document(kinds: &Kinds, path: &[&str], request: &Request) -> Option<Response> {
    let info = json!({"title": "Kubernetes", "version": KUBERNETES_VERSION});
    match path {
        ["v2"] => {
            let definitions = schemas::reachable(kinds.served().map(|kind| kind.schema), Dialect::V2);
            let document = json!({"swagger": "2.0", "info": info, "paths": {}, "definitions": definitions});
            Some(match request.header(ACCEPT).contains("protobuf") {
                true => response::whole(gnostic::CONTENT_TYPE, gnostic::encode(&document)),
                false => response::json(&document),
            })
        }
        ["v3"] => {
            let names: Vec<_> = kinds.served().map(|kind| kind.resource.as_str()).collect();
            let hash = stable_hash(format!("{KUBERNETES_VERSION}{}", names.concat()));
            let entry = |root: String| {
                (root.clone(), json!({"serverRelativeURL": format!("/openapi/v3/{root}?hash={hash:X}")}))
            };
            Some(response::json(
                &json!({"paths": kinds.served().map(|kind| entry(kind.root_path())).collect::<Map<_, _>>()}),
            ))
        }
        ["v3", root @ ..] => {
            let served: Vec<_> = kinds.served().filter(|kind| kind.root_path() == root.join("/")).collect();
            let paths: Map<_, _> = served.iter().flat_map(|kind| paths(kind)).collect();
            let components = json!({"schemas": schemas::reachable(served.iter().map(|kind| kind.schema), Dialect::V3)});
            let document = json!({"openapi": "3.0.0", "info": info, "paths": paths, "components": components});
            served.first().map(|_| response::json(&document))
        }
        _ => None,
    }
}

/// kubectl reads these to learn that the server checks fields and takes strategic merge patches.
fn paths(kind: &Kind) -> [(String, Value); 2] {
    let body = json!({"schema": schemas::reference(kind.schema, Dialect::V3)});
    let operation = |action: &str, content_types: &[&str]| {
        let mut operation = json!({
            "x-kubernetes-action": action,
            "x-kubernetes-group-version-kind": {"group": kind.group(), "version": kind.version(), "kind": kind.kind},
            "responses": {"200": {"description": "OK", "content": {"application/json": body}}},
        });
        for content_type in content_types {
            operation["requestBody"]["content"].set(content_type, body.clone());
            let parameter = |name| json!({"name": name, "in": "query", "schema": {"type": "string"}});
            operation.set("parameters", ["dryRun", "fieldValidation"].map(parameter).to_vec());
        }
        operation
    };
    let scope = if kind.namespaced { "/namespaces/{namespace}" } else { "" };
    let collection = format!("/{}{scope}/{}", kind.root_path(), kind.plural());
    let item = json!({
        "get": operation("get", &[]),
        "put": operation("put", &["application/json"]),
        "patch": operation("patch", &PATCH_TYPES),
        "delete": operation("delete", &[]),
    });
    [(format!("{collection}/{{name}}"), item), (collection, json!({"post": operation("post", &["application/json"])}))]
}

//! OpenAPI documents. They are built on request, piece by piece, and never kept: clients cache them by their hash.

mod custom;
mod descriptions;
mod gnostic;
mod paths;
mod schemas;

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use berth_api::{KUBERNETES_VERSION, Kind, Kinds};
use hyper::StatusCode;
use hyper::header::{CACHE_CONTROL, HeaderValue, LOCATION};
use serde_json::{Map, Value, json};

use crate::encoding;
use crate::request::Request;
use crate::response::{self, JSON, Response};
use schemas::Schemas;

const TITLE: &str = "Kubernetes";

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    V2,
    V3,
}

pub fn document(kinds: &Kinds, path: &[&str], request: &Request) -> Option<Response> {
    let mut by_root = BTreeMap::<String, Vec<&Kind>>::new();
    kinds.served().for_each(|kind| by_root.entry(kind.root_path()).or_default().push(kind));
    match path {
        ["v2"] => Some(version_2(&by_root.into_values().flatten().collect::<Vec<_>>(), request)),
        ["v3"] => {
            let entry = |(root, kinds): (&String, &Vec<_>)| {
                (root.clone(), json!({"serverRelativeURL": url(root, hash(kinds))}))
            };
            Some(response::json(&json!({"paths": by_root.iter().map(entry).collect::<Map<_, _>>()})))
        }
        ["v3", root @ ..] => {
            by_root.get_key_value(&root.join("/")).map(|(root, kinds)| version_3(root, kinds, request))
        }
        _ => None,
    }
}

fn version_2(kinds: &[&Kind], request: &Request) -> Response {
    let is_protobuf = encoding::offers(request).first().is_some_and(|offer| offer.media_type().ends_with("+protobuf"));
    response::tagged(request, hash(kinds) ^ u64::from(is_protobuf), || {
        let schemas = Schemas::of(kinds, Dialect::V2);
        let paths = kinds.iter().flat_map(|kind| paths::of(kind, Dialect::V2));
        if is_protobuf {
            return response::whole(gnostic::CONTENT_TYPE, gnostic::encode(paths, schemas.iter()));
        }
        let (info, paths, schemas) = (info(), object(paths), object(schemas.iter()));
        response::whole(JSON, format!(r#"{{"swagger":"2.0","info":{info},"paths":{paths},"definitions":{schemas}}}"#))
    })
}

fn version_3(root: &str, kinds: &[&Kind], request: &Request) -> Response {
    let (hash, asked) = (hash(kinds), request.text("hash"));
    if !asked.is_empty() && u64::from_str_radix(asked, 16) != Ok(hash) {
        let mut moved = response::with_code(StatusCode::MOVED_PERMANENTLY, response::whole(JSON, ""));
        moved.headers_mut().extend(HeaderValue::try_from(url(root, hash)).map(|url| (LOCATION, url)));
        return moved;
    }
    let mut response = response::tagged(request, hash, || {
        let paths = object(kinds.iter().flat_map(|kind| paths::of(kind, Dialect::V3)));
        let (info, schemas) = (info(), object(Schemas::of(kinds, Dialect::V3).iter()));
        let text =
            format!(r#"{{"openapi":"3.0.0","info":{info},"paths":{paths},"components":{{"schemas":{schemas}}}}}"#);
        response::whole(JSON, text)
    });
    if !asked.is_empty() {
        response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("public, immutable, max-age=31536000"));
    }
    response
}

fn info() -> Value {
    json!({"title": TITLE, "version": KUBERNETES_VERSION})
}

fn url(root: &str, hash: u64) -> String {
    format!("/openapi/v3/{root}?hash={hash:016X}")
}

/// Covers all that a document is made from. The built-in schemas change only with berth's version.
fn hash(kinds: &[&Kind]) -> u64 {
    let mut hasher = DefaultHasher::new();
    (KUBERNETES_VERSION, env!("CARGO_PKG_VERSION")).hash(&mut hasher);
    for kind in kinds {
        (&kind.resource, &kind.api_version, &kind.kind, &kind.list_kind).hash(&mut hasher);
        (kind.namespaced, kind.subresources).hash(&mut hasher);
        kind.custom
            .as_ref()
            .map(|custom| (custom.definition.uid.as_str(), custom.definition.generation))
            .hash(&mut hasher);
    }
    hasher.finish()
}

/// As a tree, a whole document would take ten times the memory of its text.
fn object(entries: impl Iterator<Item = (String, Value)>) -> String {
    let entries: Vec<_> = entries.map(|(name, value)| format!("{}:{value}", Value::String(name))).collect();
    format!("{{{}}}", entries.join(","))
}

fn group_version_kind(api_version: &str, kind: &str) -> Value {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    json!({"group": group, "version": version, "kind": kind})
}

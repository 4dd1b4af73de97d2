//! From a method and path to the code that answers.

use std::sync::Arc;

use berth_api::{Key, Kind, Kinds, Reason, Reply, Status};
use hyper::Method;
use serde_json::json;

use crate::request::{Form, Request};
use crate::response::{self, JSON, Response, TEXT};
use crate::{Server, access, aggregation, discovery, list, logs, openapi, watch, write};

/// What a resource path points at. The key's name is empty for a collection.
pub struct Target {
    pub kind: Arc<Kind>,
    pub key: Key,
    pub subresource: &'static str,
}

pub async fn handle(server: &Arc<Server>, mut request: Request) -> Result<Response, Status> {
    let parts = request.head.uri.path().split('/').filter(|part| !part.is_empty());
    let decoded: Vec<_> =
        parts.map(|part| percent_encoding::percent_decode_str(part).decode_utf8_lossy().into_owned()).collect();
    let path: Vec<_> = decoded.iter().map(String::as_str).collect();
    match path[..] {
        ["healthz" | "livez" | "readyz"] => return Ok(response::whole(TEXT, "ok")),
        ["version"] => return Ok(response::json(&discovery::version())),
        _ => {}
    }
    if let Some(answer) = aggregation::proxy(server, &path, &mut request).await {
        return answer;
    }
    let kinds = server.registry.kinds();
    if let Some(target) = target(&kinds, &path) {
        return resource(server, target, request).await;
    }
    let document = match path[..] {
        ["openapi", ref rest @ ..] => openapi::document(&kinds, rest, &request),
        _ => discovery::document(&kinds, &path).map(|document| response::json(&document)),
    };
    match document {
        Some(document) if request.head.method == Method::GET => Ok(document),
        Some(_) => Err(not_allowed(&request)),
        None => Err(Reason::NotFound.because("the server could not find the requested resource")),
    }
}

fn target(kinds: &Kinds, path: &[&str]) -> Option<Target> {
    let (group, version, rest) = match path {
        ["api", version, rest @ ..] => ("", *version, rest),
        ["apis", group, version, rest @ ..] => (*group, *version, rest),
        _ => return None,
    };
    let find = |namespace: &str, rest: &[&str]| {
        let (plural, name, subresource) = match *rest {
            [plural] => (plural, "", None),
            [plural, name] => (plural, name, None),
            [plural, name, subresource] => (plural, name, Some(subresource)),
            _ => return None,
        };
        let kind = kinds.find(group, version, plural)?;
        let subresource = match subresource {
            Some(wanted) => kind.subresources.iter().find(|known| **known == wanted)?,
            None => "",
        };
        let in_scope = if kind.namespaced { !namespace.is_empty() || name.is_empty() } else { namespace.is_empty() };
        in_scope.then(|| Target {
            kind: kind.clone(),
            key: Key::new(kind.storage.clone(), namespace, name),
            subresource,
        })
    };
    match rest {
        ["namespaces", namespace, inner @ ..] => find(namespace, inner).or_else(|| find("", rest)),
        _ => find("", rest),
    }
}

async fn resource(server: &Server, target: Target, request: Request) -> Result<Response, Status> {
    let Target { kind, key, subresource } = &target;
    let across_namespaces = kind.namespaced && key.namespace.is_empty();
    let verb = match (request.head.method.as_str(), key.name.is_empty()) {
        ("GET", _) if request.flag("watch") && subresource.is_empty() => "watch",
        ("GET", true) => "list",
        ("GET", false) => "get",
        _ if across_namespaces => "",
        ("POST", collection) if collection == subresource.is_empty() => "create",
        ("PUT", false) => "update",
        ("PATCH", false) => "patch",
        ("DELETE", false) => "delete",
        ("DELETE", true) => "deletecollection",
        _ => "",
    };
    if !kind.verbs_of(subresource).contains(&verb) {
        return Err(not_allowed(&request));
    }
    match verb {
        "watch" => watch::watch(server, &target, &request),
        "list" => list::list(server, &target, &request).await,
        "get" if *subresource == "log" => logs::logs(server, key, &request).await,
        "get" => get(server, &target, &request).await,
        "create" if kind.is_review || *subresource == "token" => access::answer(server, target, request).await,
        "deletecollection" => write::delete_collection(server, &target, request).await,
        _ => write::write(server, target, request).await,
    }
}

async fn get(server: &Server, target: &Target, request: &Request) -> Result<Response, Status> {
    match (request.form()?, server.registry.read(&target.kind, &target.key, target.subresource).await?) {
        (Form::Table(include), Reply::Object(object)) => {
            let metadata = json!({"resourceVersion": object.revision.to_string()});
            Ok(response::whole(
                JSON,
                berth_registry::table(&server.registry, &target.kind, &[object], metadata, include),
            ))
        }
        (_, reply) => Ok(response::reply(&reply)),
    }
}

fn not_allowed(request: &Request) -> Status {
    Reason::MethodNotAllowed.because(format!("{} is not allowed on {}", request.head.method, request.head.uri.path()))
}

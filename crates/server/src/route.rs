//! From a method and path to the code that answers.

use std::sync::Arc;

use berth_api::{Key, Kind, Kinds, Reason, Status, resource};
use hyper::Method;

use crate::encoding::Format;
use crate::request::Request;
use crate::response::{self, Response};
use crate::{
    Server, aggregation, discovery, health, limits, list, logs, metrics, openapi, proxy, sessions, usage, watch, write,
};

/// What a resource path points at. The key's name is empty for a collection.
pub struct Target {
    pub kind: Arc<Kind>,
    pub key: Key,
    pub subresource: &'static str,
}

pub async fn handle(server: &Arc<Server>, mut request: Request) -> Result<Response, Status> {
    let decoded = segments(&request);
    let path: Vec<_> = decoded.iter().map(String::as_str).collect();
    match path[..] {
        [probe @ ("healthz" | "livez" | "readyz"), ref check @ ..] => {
            return health::answer(server, probe, check, &request).ok_or_else(unknown_path);
        }
        ["version"] => return Ok(response::json(&discovery::version())),
        ["metrics"] => return Ok(metrics::report(server)),
        _ => {}
    }
    if let Some(answer) = aggregation::proxy(server, &path, &mut request).await {
        return answer;
    }
    if let ["apis", usage::GROUP, usage::VERSION, ref rest @ ..] = path[..] {
        return Box::pin(usage::answer(server, rest, &request)).await;
    }
    let kinds = server.registry.kinds();
    if let Some((target, verb)) = resolve(&kinds, &path, &request) {
        let kind = target.kind.clone();
        let mut response = resource(server, target, verb, request).await?;
        response::warn(&mut response, deprecation(&kind));
        return Ok(response);
    }
    let document = match path[..] {
        ["openapi", ref rest @ ..] => openapi::document(&kinds, rest, &request),
        _ => discovery::document(server, &kinds, &path, &request).await,
    };
    match document {
        Some(document) if matches!(request.head.method, Method::GET | Method::HEAD) => Ok(document),
        Some(_) => Err(not_allowed(&request)),
        None => Err(unknown_path()),
    }
}

pub fn segments(request: &Request) -> Vec<String> {
    let parts = request.head.uri.path().split('/').filter(|part| !part.is_empty());
    parts.map(|part| percent_encoding::percent_decode_str(part).decode_utf8_lossy().into_owned()).collect()
}

/// The verb is empty if the method means nothing on that path.
pub fn resolve(kinds: &Kinds, path: &[&str], request: &Request) -> Option<(Target, &'static str)> {
    let (group, version, rest) = match path {
        ["api", version, rest @ ..] => ("", *version, rest),
        ["apis", group, version, rest @ ..] => (*group, *version, rest),
        _ => return None,
    };
    if let ["watch", rest @ ..] = rest {
        let target = target(kinds, group, version, rest).filter(|target| target.subresource.is_empty())?;
        return Some((target, if request.head.method == Method::GET { "watch" } else { "" }));
    }
    let target = target(kinds, group, version, rest)?;
    let verb = verb(&target, request);
    Some((target, verb))
}

fn target(kinds: &Kinds, group: &str, version: &str, rest: &[&str]) -> Option<Target> {
    let find = |namespace: &str, rest: &[&str]| {
        let (plural, name, subresource) = match *rest {
            [plural] => (plural, "", None),
            [plural, name] => (plural, name, None),
            [plural, name, subresource] | [plural, name, subresource @ "proxy", ..] => {
                (plural, name, Some(subresource))
            }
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

fn verb(Target { kind, key, subresource }: &Target, request: &Request) -> &'static str {
    let across_namespaces = kind.namespaced && key.namespace.is_empty();
    match (request.head.method.as_str(), key.name.is_empty()) {
        ("GET", true) if request.flag("watch") => "watch",
        ("GET", true) => "list",
        // A WebSocket starts with GET, but can do all that POST can.
        ("GET", false) if Kind::is_connection(subresource) && request.is_upgrade() => "create",
        ("GET", false) => "get",
        ("HEAD", false) if *subresource == "proxy" => "get",
        ("OPTIONS", false) if *subresource == "proxy" => "options",
        _ if across_namespaces => "",
        ("POST", collection) if collection == subresource.is_empty() => "create",
        ("PUT", false) => "update",
        ("PATCH", false) => "patch",
        ("DELETE", false) => "delete",
        ("DELETE", true) => "deletecollection",
        _ => "",
    }
}

async fn resource(server: &Server, target: Target, verb: &str, request: Request) -> Result<Response, Status> {
    let (kind, subresource) = (target.kind.clone(), target.subresource);
    if !kind.verbs_of(subresource).contains(&verb) && verb != "options" {
        return Err(not_allowed(&request));
    }
    // Boxed, so that other requests do not carry their state.
    match subresource {
        "log" => return Box::pin(logs::logs(server, &target.key, request)).await,
        "attach" | "exec" | "portforward" => return Box::pin(sessions::open(server, &target, request)).await,
        "proxy" => return Box::pin(proxy::proxy(server, &target, request)).await,
        _ => {}
    }
    let format = Format::negotiate(&target, verb, &request)?;
    if verb == "watch" {
        return watch::watch(server, &target, &request, format);
    }
    let _seat = limits::seat(verb).await?;
    let answer = match verb {
        "list" => list::list(server, &target, &request, format).await,
        "get" => {
            list::reached_revision(server, &request)?;
            server.registry.read(&kind, &target.key, subresource).await.map(|reply| response::reply(&reply))
        }
        "create" if kind.resource == berth_api::resource::BINDINGS => write::bind(server, &target, request).await,
        "deletecollection" => write::delete_collection(server, &target, request, format).await,
        _ => write::write(server, target, request).await,
    };
    Ok(format.recode(&server.registry, &kind, answer?))
}

fn deprecation(kind: &Kind) -> Option<&str> {
    match &kind.custom {
        Some(custom) => custom.warning.as_deref(),
        None => (kind.resource == resource::ENDPOINTS)
            .then_some("v1 Endpoints is deprecated in v1.33+; use discovery.k8s.io/v1 EndpointSlice"),
    }
}

pub fn unknown_path() -> Status {
    Reason::NotFound.because("the server could not find the requested resource")
}

pub fn not_allowed(request: &Request) -> Status {
    Reason::MethodNotAllowed.because(format!("{} is not allowed on {}", request.head.method, request.head.uri.path()))
}

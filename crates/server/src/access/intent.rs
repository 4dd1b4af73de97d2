//! What a request would do. The router says so itself, so that what is authorized is what is served.

use berth_api::Kinds;
use berth_api::resource::NAMESPACES;
use berth_registry::access::Act;

use crate::request::Request;
use crate::route::{self, Target};

pub struct Intent {
    method: String,
    segments: Vec<String>,
    path: String,
    routed: Option<(Target, &'static str)>,
    watches: bool,
    /// The one name that a field selector leaves, or empty.
    selected_name: String,
}

impl Intent {
    pub fn of(kinds: &Kinds, request: &Request) -> Self {
        let segments = route::segments(request);
        let path: Vec<_> = segments.iter().map(String::as_str).collect();
        Self {
            method: request.head.method.as_str().to_lowercase(),
            routed: route::resolve(kinds, &path, request).filter(|(_, verb)| !verb.is_empty()),
            path: format!("/{}", path.join("/")),
            segments,
            watches: request.flag("watch"),
            selected_name: selected_name(request.text("fieldSelector")).unwrap_or_default().into(),
        }
    }

    pub fn act(&self) -> Act<'_> {
        let mut act = match &self.routed {
            Some((Target { kind, key, subresource }, verb)) => {
                // A role in a namespace can give access to that namespace's own object.
                let namespace = if key.resource == NAMESPACES { &key.name } else { &key.namespace };
                let (group, resource) = (kind.group(), kind.plural());
                Act { verb, group, resource, subresource, namespace, name: &key.name, path: None }
            }
            None => self.by_convention(),
        };
        if act.name.is_empty() && ["list", "watch"].contains(&act.verb) {
            act.name = &self.selected_name;
        }
        act
    }

    /// For the paths of aggregated servers, and those that lead nowhere.
    fn by_convention(&self) -> Act<'_> {
        let segments: Vec<_> = self.segments.iter().map(String::as_str).collect();
        let (group, rest) = match segments[..] {
            ["api", _, ref rest @ ..] if !rest.is_empty() => ("", rest),
            ["apis", group, _, ref rest @ ..] if !rest.is_empty() => (group, rest),
            _ => return Act { verb: &self.method, path: Some(&self.path), ..Act::default() },
        };
        let (is_watch_path, rest) = match rest {
            ["watch", rest @ ..] if !rest.is_empty() => (true, rest),
            _ => (false, rest),
        };
        let (namespace, rest) = match *rest {
            ["namespaces", namespace, _, ..] => (namespace, &rest[2..]),
            _ => ("", rest),
        };
        let [resource, name, subresource] = [0, 1, 2].map(|index| rest.get(index).copied().unwrap_or_default());
        let verb = match self.method.as_str() {
            "get" | "head" if is_watch_path || self.watches && name.is_empty() => "watch",
            "get" | "head" if name.is_empty() => "list",
            "get" | "head" => "get",
            "post" => "create",
            "put" => "update",
            "delete" if name.is_empty() => "deletecollection",
            other => other,
        };
        Act { verb, group, resource, subresource, namespace, name, path: None }
    }
}

/// Only the plainest spelling counts, so that this and the list's own parser cannot disagree.
fn selected_name(selector: &str) -> Option<&str> {
    let value = selector.split(',').find_map(|term| term.strip_prefix("metadata.name="))?;
    Some(value.strip_prefix('=').unwrap_or(value))
        .filter(|name| !name.contains(['=', '!', ' ']) && !selector.contains('\\'))
}

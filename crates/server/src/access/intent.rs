//! What a request would do. The router says so itself, so that what is authorized is what is served.

use berth_api::resource::{NAMESPACES, PERSISTENT_VOLUMES};
use berth_api::{Kinds, Operator, Selector};
use berth_registry::access::{Act, NODE_LABEL};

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
    selected_node: String,
    /// The same, by the label that volumes have in place of a field.
    labelled_node: String,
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
            selected_name: selected(request.text("fieldSelector"), "metadata.name").unwrap_or_default().into(),
            labelled_node: labelled(request.text("labelSelector")).unwrap_or_default(),
            selected_node: selected(request.text("fieldSelector"), "spec.nodeName").unwrap_or_default().into(),
        }
    }

    pub fn act(&self) -> Act<'_> {
        let mut act = match &self.routed {
            Some((Target { kind, key, subresource }, verb)) => {
                // A role in a namespace can give access to that namespace's own object.
                let namespace = if key.resource == NAMESPACES { &key.name } else { &key.namespace };
                let (group, resource) = (kind.group(), kind.plural());
                Act { verb, group, resource, subresource, namespace, name: &key.name, ..Act::default() }
            }
            None => self.by_convention(),
        };
        if act.name.is_empty() && ["list", "watch"].contains(&act.verb) {
            act.name = &self.selected_name;
        }
        if ["list", "watch", "deletecollection"].contains(&act.verb) {
            act.node = if act.resource == PERSISTENT_VOLUMES { &self.labelled_node } else { &self.selected_node };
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
        Act { verb, group, resource, subresource, namespace, name, ..Act::default() }
    }
}

fn labelled(selector: &str) -> Option<String> {
    let mut requirements = selector.parse::<Selector>().ok()?.0.into_iter();
    let requirement =
        requirements.find(|it| it.key == NODE_LABEL && it.operator == Operator::In && it.values.len() == 1)?;
    Some(requirement.values.concat())
}

/// Only the plainest spelling counts, so that this and the list's own parser cannot disagree.
fn selected<'a>(selector: &'a str, field: &str) -> Option<&'a str> {
    let value = selector.split(',').find_map(|term| term.strip_prefix(field)?.strip_prefix('='))?;
    Some(value.strip_prefix('=').unwrap_or(value))
        .filter(|name| !name.contains(['=', '!', ' ']) && !selector.contains('\\'))
}

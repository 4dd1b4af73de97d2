//! Which objects a list or watch is about.

use std::borrow::Cow;

use serde_json::Value;
use smol_str::SmolStr;

use crate::resource::*;
use crate::{JsonExt, Meta, Selector};

#[derive(Clone, Debug, Default)]
pub struct Query {
    pub resource: SmolStr,
    /// Empty for all namespaces.
    pub namespace: SmolStr,
    pub labels: Selector,
    pub fields: FieldSelector,
}

impl Query {
    pub fn all(resource: &str) -> Self {
        Self { resource: resource.into(), ..Self::default() }
    }

    pub fn matches(&self, object: &Meta) -> bool {
        (self.namespace.is_empty() || self.namespace == object.key.namespace)
            && self.fields.0.iter().all(|term| (term.field.of(object) == term.value.as_bytes()) == term.equal)
            && self.labels.matches(&object.labels)
    }
}

#[derive(Clone, Debug, Default)]
pub struct FieldSelector(Vec<Term>);

#[derive(Clone, Debug)]
struct Term {
    field: Field,
    equal: bool,
    value: SmolStr,
}

#[derive(Clone, Copy, Debug)]
enum Field {
    Name,
    Namespace,
    Selectable(usize),
}

impl Field {
    fn named(resource: &str, name: &str) -> Option<Self> {
        let (resource, name) = match (resource, name) {
            (NAMESPACES | NODES | RESOURCE_SLICES | SIGNING_REQUESTS, "metadata.namespace") => return None,
            (_, "metadata.name") => return Some(Self::Name),
            (_, "metadata.namespace") => return Some(Self::Namespace),
            (PODS, "spec.host") => (PODS, "spec.nodeName".into()),
            (EVENTS_V1, "reportingController") => (EVENTS, "reportingComponent".into()),
            (EVENTS_V1, "reason" | "type") => (EVENTS, name.into()),
            (EVENTS_V1, _) => (EVENTS, format!("involvedObject.{}", name.strip_prefix("regarding.")?)),
            // Kubernetes accepts this name and gives it no value.
            (PODS, "status.podIPs") => return Some(Self::Selectable(usize::MAX)),
            _ => (resource, name.into()),
        };
        selectable(resource).iter().position(|path| *path == name).map(Self::Selectable)
    }

    fn of(self, object: &Meta) -> &[u8] {
        match self {
            Self::Name => object.key.name.as_bytes(),
            Self::Namespace => object.key.namespace.as_bytes(),
            Self::Selectable(index) => object.selectable.get(index),
        }
    }
}

impl FieldSelector {
    /// `resource` is the one that the client named, which decides how fields are spelled.
    pub fn parse(resource: &str, text: &str) -> Result<Self, String> {
        let term = |term: &str| {
            let (name, value) =
                term.split_once('=').ok_or_else(|| format!("invalid field selector {term:?}: expected = or !="))?;
            let (name, equal, value) = match name.strip_suffix('!') {
                Some(name) => (name, false, value),
                None => (name, true, value.strip_prefix('=').unwrap_or(value)),
            };
            let field = Field::named(resource, name).ok_or_else(|| format!("field label not supported: {name}"))?;
            let value = unescape(value).map_err(|why| format!("invalid field selector {term:?}: {why}"))?;
            Ok(Term { field, equal, value: value.into() })
        };
        let mut escaped = false;
        let terms = text.split(|c| {
            let ends_term = c == ',' && !escaped;
            escaped = c == '\\' && !escaped;
            ends_term
        });
        terms.filter(|term| !["", "="].contains(term)).map(term).collect::<Result<_, _>>().map(Self)
    }

    /// As `parse` reads it, for the resource as it is stored.
    pub fn spelled(&self, resource: &str) -> String {
        let term = |Term { field, equal, value }: &Term| {
            let name = match field {
                Field::Name => "metadata.name",
                Field::Namespace => "metadata.namespace",
                Field::Selectable(index) => selectable(resource).get(*index).unwrap_or(&"status.podIPs"),
            };
            let value = value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
            format!("{name}{}{value}", if *equal { "=" } else { "!=" })
        };
        self.0.iter().map(term).collect::<Vec<_>>().join(",")
    }

    pub fn and_name(mut self, name: &str) -> Self {
        self.0.push(Term { field: Field::Name, equal: true, value: name.into() });
        self
    }
}

fn unescape(value: &str) -> Result<String, &'static str> {
    let (mut plain, mut rest) = (String::new(), value.chars());
    while let Some(c) = rest.next() {
        plain.push(match c {
            '\\' => rest.next().filter(|c| "\\,=".contains(*c)).ok_or("a backslash goes before ',', '=' or another")?,
            '=' => return Err("'=' in a value needs a backslash before it"),
            c => c,
        });
    }
    Ok(plain)
}

fn selectable(resource: &str) -> &'static [&'static str] {
    match resource {
        PODS => &[
            "spec.nodeName",
            "spec.restartPolicy",
            "spec.schedulerName",
            "spec.serviceAccountName",
            "spec.hostNetwork",
            "status.phase",
            "status.podIP",
            "status.nominatedNodeName",
        ],
        EVENTS => &[
            "involvedObject.kind",
            "involvedObject.namespace",
            "involvedObject.name",
            "involvedObject.uid",
            "involvedObject.apiVersion",
            "involvedObject.resourceVersion",
            "involvedObject.fieldPath",
            "reason",
            "reportingComponent",
            "source",
            "type",
        ],
        NAMESPACES => &["status.phase"],
        NODES => &["spec.unschedulable"],
        JOBS => &["status.successful"],
        REPLICATION_CONTROLLERS => &["status.replicas"],
        RESOURCE_SLICES => &["spec.nodeName", "spec.driver"],
        SERVICES => &["spec.clusterIP", "spec.type"],
        SIGNING_REQUESTS => &["spec.signerName"],
        SECRETS => &["type"],
        _ => &[],
    }
}

/// All that an object's header is made from.
pub(crate) fn header_paths(resource: &str) -> Vec<&'static str> {
    [&["apiVersion", "kind", "metadata", "status.succeeded"], selectable(resource)].concat()
}

/// The values of an object's selectable fields, end to end.
#[derive(Clone, Debug, Default)]
pub(crate) struct Selectable(Box<[u8]>);

/// No UTF-8 text has this byte.
const END_OF_VALUE: u8 = 0xff;

impl Selectable {
    pub fn of(resource: &str, object: &Value) -> Self {
        let mut packed = Vec::with_capacity(256);
        for path in selectable(resource) {
            let text: Cow<str> = match (*path, path.split('.').fold(object, |value, field| &value[field])) {
                ("source", source) => {
                    source["component"].as_str().unwrap_or(object["reportingComponent"].text()).into()
                }
                ("status.successful", _) => object["status"]["succeeded"].int().to_string().into(),
                ("status.replicas", replicas) => replicas.int().to_string().into(),
                ("spec.hostNetwork" | "spec.unschedulable", Value::Null) => "false".into(),
                (_, Value::Null) => "".into(),
                (_, Value::String(text)) => text.into(),
                (_, other) => other.to_string().into(),
            };
            packed.extend(text.bytes().chain([END_OF_VALUE]));
        }
        Self(packed.as_slice().into())
    }

    fn get(&self, index: usize) -> &[u8] {
        self.0.split(|byte| *byte == END_OF_VALUE).nth(index).unwrap_or_default()
    }

    pub fn named(&self, resource: &str, path: &str) -> &str {
        let index = selectable(resource).iter().position(|known| *known == path);
        index.and_then(|index| str::from_utf8(self.get(index)).ok()).unwrap_or_default()
    }
}

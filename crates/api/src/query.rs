//! Which objects a list or watch is about.

use serde_json::Value;
use smol_str::{SmolStr, ToSmolStr};

use crate::resource::*;
use crate::{Meta, Selector};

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
            && self.fields.0.iter().all(|term| (term.field.of(object) == term.value) == term.equal)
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
    fn of(self, object: &Meta) -> &str {
        match self {
            Self::Name => &object.key.name,
            Self::Namespace => &object.key.namespace,
            Self::Selectable(index) => object.selectable.get(index).map_or("", SmolStr::as_str),
        }
    }
}

impl FieldSelector {
    pub fn parse(resource: &str, text: &str) -> Result<Self, String> {
        let term = |term: &str| {
            let signs = [("!=", false), ("==", true), ("=", true)];
            let found = signs.iter().find_map(|(sign, equal)| Some((term.split_once(sign)?, *equal)));
            let ((name, value), equal) =
                found.ok_or_else(|| format!("invalid field selector {term:?}: expected = or !="))?;
            let field = match (name, selectable(resource).iter().position(|path| *path == name)) {
                ("metadata.name", _) => Field::Name,
                ("metadata.namespace", _) => Field::Namespace,
                (_, Some(index)) => Field::Selectable(index),
                (_, None) => return Err(format!("field label not supported: {name}")),
            };
            Ok(Term { field, equal, value: value.into() })
        };
        text.split(',').filter(|term| !term.is_empty()).map(term).collect::<Result<_, _>>().map(Self)
    }

    pub fn and_name(mut self, name: &str) -> Self {
        self.0.push(Term { field: Field::Name, equal: true, value: name.into() });
        self
    }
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
        REPLICA_SETS | REPLICATION_CONTROLLERS => &["status.replicas"],
        SECRETS => &["type"],
        _ => &[],
    }
}

pub(crate) fn selectable_values(resource: &str, object: &Value) -> Box<[SmolStr]> {
    let read = |path: &&str| match (*path, path.split('.').fold(object, |value, field| &value[field])) {
        ("source", source) => source["component"].as_str().unwrap_or_default().into(),
        ("spec.hostNetwork" | "spec.unschedulable", Value::Null) => "false".into(),
        (_, Value::Null) => SmolStr::default(),
        (_, Value::String(text)) => text.into(),
        (_, other) => other.to_smolstr(),
    };
    selectable(resource).iter().map(read).collect()
}

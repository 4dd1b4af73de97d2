//! Turns what a cluster or a file says into a snapshot's object.

use std::sync::Arc;

use berth_api::manifest::LAST_APPLIED;
use berth_api::resource::{DEFINITIONS, SECRETS};
use berth_api::{Change, Draft, JsonExt, Kind, Kinds, Object};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use smol_str::SmolStr;

use crate::legacy;

/// Converts `value` from the version that it names to that of `kind`, and drops managed fields and Secrets' values.
pub fn take_in(kind: &Kind, mut value: Value) -> Result<Arc<Object>, String> {
    if kind.custom.is_none() {
        drop_nulls(&mut value);
        legacy::convert(kind, &mut value);
        value.set("apiVersion", kind.api_version.as_str());
    }
    value.set("kind", kind.kind.as_str());
    if let Some(metadata) = value.get_mut("metadata") {
        drop_nulls(metadata);
        metadata.unset("managedFields");
    }
    match kind.storage.as_str() {
        SECRETS => redact_secret(&mut value),
        "routes.route.openshift.io" => redact_route(&mut value),
        _ => {}
    }
    let revision = &value["metadata"]["resourceVersion"];
    let revision = revision.as_u64().or_else(|| revision.text().parse().ok()).unwrap_or(0).max(1);
    let draft = Draft::new(&kind.storage, &value).map_err(|error| format!("its metadata is invalid: {error}"))?;
    Ok(Arc::new(draft.at(revision)))
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// Several tools keep a copy of the values in an annotation, so only those that are known to be harmless stay.
fn redact_secret(secret: &mut Value) {
    let (data, typed) = (secret.unset("data"), secret.unset("stringData"));
    let keys: Map<_, _> = data.entries().chain(typed.entries()).map(|(key, _)| (key.clone(), json!(""))).collect();
    secret.set("data", Some(keys).filter(|keys| !keys.is_empty()));
    let Some(metadata) = secret.get_mut("metadata") else { return };
    let annotations = metadata.unset("annotations");
    let kept = annotations.entries().filter(|(key, _)| key.starts_with("kubernetes.io/service-account."));
    let kept: Map<_, _> = kept.map(|(key, value)| (key.clone(), value.clone())).collect();
    metadata.set("annotations", Some(kept).filter(|kept| !kept.is_empty()));
}

/// An OpenShift Route holds its private key.
fn redact_route(route: &mut Value) {
    for (parent, field) in [("/spec/tls", "key"), ("/metadata/annotations", LAST_APPLIED)] {
        route.pointer_mut(parent).map(|parent| parent.unset(field));
    }
}

/// What names a kind whose definition is not at hand, such as one of an aggregated API.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outline {
    pub api_version: SmolStr,
    pub kind: SmolStr,
    pub plural: SmolStr,
    pub namespaced: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub short_names: Vec<SmolStr>,
}

impl Outline {
    pub(crate) fn of(kind: &Kind) -> Self {
        Self {
            api_version: kind.api_version.clone(),
            kind: kind.kind.clone(),
            plural: kind.plural().into(),
            namespaced: kind.namespaced,
            short_names: kind.short_names.clone(),
        }
    }

    pub(crate) fn guess(api_version: &str, kind: &str, namespaced: bool) -> Self {
        let singular = kind.to_lowercase();
        let plural = match singular.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'o', 'u'])) {
            Some(stem) => format!("{stem}ies"),
            None if ["s", "x", "ch", "sh"].iter().any(|end| singular.ends_with(end)) => format!("{singular}es"),
            None => format!("{singular}s"),
        };
        Self {
            api_version: api_version.into(),
            kind: kind.into(),
            plural: plural.into(),
            namespaced,
            short_names: vec![],
        }
    }

    /// `plural.group`.
    pub fn resource(&self) -> SmolStr {
        let group = self.api_version.split_once('/');
        group.map_or(self.plural.clone(), |(group, _)| format!("{}.{group}", self.plural).into())
    }

    /// The kind under which its objects are kept. It is added to `kinds` if need be, unless it is of the core group.
    pub fn add_to(&self, kinds: &mut Kinds) -> Option<Arc<Kind>> {
        if let Some(known) = legacy::kind_of(kinds, &self.api_version, &self.kind) {
            return Some(known.clone());
        }
        let (group, version) = self.api_version.split_once('/')?;
        let names = json!({
            "kind": self.kind, "listKind": format!("{}List", self.kind), "plural": self.plural,
            "singular": self.kind.to_lowercase(), "shortNames": self.short_names,
        });
        let definition = json!({
            "metadata": {"name": self.resource(), "uid": self.resource()},
            "spec": {
                "group": group, "scope": if self.namespaced { "Namespaced" } else { "Cluster" }, "names": names,
                "versions": [{"name": version, "served": true, "storage": true}],
            },
            "status": {"acceptedNames": names, "conditions": [{"type": "Established", "status": "True"}]},
        });
        kinds.observe(&Change::added(Arc::new(Draft::new(&DEFINITIONS.into(), &definition).ok()?.at(0))));
        legacy::kind_of(kinds, &self.api_version, &self.kind).cloned()
    }
}

//! The kinds that CustomResourceDefinitions add.

use std::any::Any;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock, OnceLock};

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use smol_str::SmolStr;

use super::{Kind, Kinds, shipped};
use crate::resource::DEFINITIONS;
use crate::{Change, JsonExt, Object, find_condition, schema};

/// What a CustomResourceDefinition says about one of its versions.
pub struct Custom {
    pub definition: Arc<Object>,
    /// Its `openAPIV3Schema`. That can take megabytes as a tree, so it is decoded on first use.
    pub schema: LazyLock<Value, Box<dyn FnOnce() -> Value + Send>>,
    /// What to tell clients of a deprecated version.
    pub warning: Option<String>,
    /// Dotted paths that field selectors may name.
    pub selectable: Vec<SmolStr>,
    /// The registry's compiled form of all this, which lasts as long as the kind.
    pub compiled: OnceLock<Arc<dyn Any + Send + Sync>>,
}

impl Custom {
    /// Whether the definition comes with berth, and so is in no store.
    pub fn is_shipped(&self) -> bool {
        self.definition.uid.is_empty()
    }
}

/// A definition, less its schemas.
#[derive(Deserialize)]
struct Outline {
    spec: Spec,
    status: Value,
}

#[derive(Deserialize)]
struct Spec {
    group: SmolStr,
    scope: SmolStr,
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Version {
    name: SmolStr,
    served: bool,
    storage: bool,
    deprecated: bool,
    deprecation_warning: Option<String>,
    subresources: Subresources,
    selectable_fields: Value,
}

#[derive(Default, Deserialize)]
struct Subresources {
    status: Option<IgnoredAny>,
    scale: Option<IgnoredAny>,
}

impl Outline {
    fn kind(&self, definition: &Arc<Object>, index: usize) -> Arc<Kind> {
        let (version, names) = (&self.spec.versions[index], &self.status["acceptedNames"]);
        let list = |field: &str| names[field].items().iter().map(|name| name.text().into()).collect();
        let source = definition.clone();
        let decode = move || {
            let path = format!("/spec/versions/{index}/schema/openAPIV3Schema");
            source.value().pointer_mut(&path).map(Value::take).unwrap_or_default()
        };
        let selectable = version.selectable_fields.items().iter();
        Arc::new(Kind {
            resource: definition.key.name.clone(),
            storage: definition.key.name.clone(),
            api_version: format!("{}/{}", self.spec.group, version.name).into(),
            kind: names["kind"].text().into(),
            singular: names["singular"].text().into(),
            list_kind: names["listKind"].text().into(),
            namespaced: self.spec.scope == "Namespaced",
            short_names: list("shortNames"),
            categories: list("categories"),
            subresources: match (version.subresources.status.is_some(), version.subresources.scale.is_some()) {
                (true, true) => &["status", "scale"],
                (true, false) => &["status"],
                (false, true) => &["scale"],
                (false, false) => &[],
            },
            is_review: false,
            schema: schema::custom(),
            custom: Some(Custom {
                definition: definition.clone(),
                schema: LazyLock::new(Box::new(decode)),
                warning: version.deprecated.then(|| self.warning(version)),
                selectable: selectable.map(|field| field["jsonPath"].text().trim_start_matches('.').into()).collect(),
                compiled: OnceLock::new(),
            }),
        })
    }

    fn warning(&self, version: &Version) -> String {
        let name = |version: &Version| {
            format!("{}/{} {}", self.spec.group, version.name, self.status["acceptedNames"]["kind"].text())
        };
        let current = self.spec.versions.iter().filter(|other| other.served && !other.deprecated);
        let best = current.min_by_key(|other| rank(&other.name)).filter(|best| rank(&best.name) < rank(&version.name));
        let advice = best.map(|best| format!("; use {}", name(best))).unwrap_or_default();
        version.deprecation_warning.clone().unwrap_or_else(|| format!("{} is deprecated{advice}", name(version)))
    }
}

/// Sorts versions with the most preferred first: v2, v1, v2beta1, v1alpha1, then any other spelling.
fn rank(version: &str) -> impl Ord {
    let parse = || {
        let rest = version.strip_prefix('v')?;
        let staged =
            [(1, "beta"), (2, "alpha")].iter().find_map(|(stage, word)| Some((*stage, rest.split_once(word)?)));
        let (stage, (major, minor)) = staged.unwrap_or((0, (rest, "0")));
        Some((stage, Reverse((major.parse::<u64>().ok()?, minor.parse::<u64>().ok()?))))
    };
    (parse().unwrap_or((3, Reverse((0, 0)))), version)
}

fn is_established(status: &Value) -> bool {
    find_condition(status, "Established")["status"] == "True"
}

impl Kinds {
    /// Keeps the catalogue in step with the cluster.
    pub fn observe(&mut self, change: &Change) {
        if change.object.key.resource == DEFINITIONS {
            self.define(&change.object.key.name, Some(&change.object).filter(|_| !change.removed));
        }
    }

    /// Catches up with `definitions`, which are all that exist.
    pub fn follow(&mut self, definitions: &[Arc<Object>]) {
        let names: BTreeSet<_> = definitions.iter().map(|definition| &definition.key.name).collect();
        for gone in self.clone().iter().filter(|kind| kind.custom.is_some() && !names.contains(&kind.resource)) {
            self.define(&gone.resource, None);
        }
        definitions.iter().for_each(|definition| self.define(&definition.key.name, Some(definition)));
    }

    pub(super) fn define(&mut self, resource: &SmolStr, definition: Option<&Arc<Object>>) {
        // A stored definition takes the place of a shipped one, but not before it can be served.
        let shipped = shipped::DEFINITIONS.get(resource);
        let definition = definition.filter(|it| shipped.is_none() || is_established(&it.value()["status"])).or(shipped);
        match self.0.stored.get(resource).or_else(|| self.0.served.get(resource)?.first()).map(|kind| &kind.custom) {
            // A definition never displaces a built-in resource.
            Some(None) => return,
            Some(Some(known)) if definition.is_some_and(|it| Arc::ptr_eq(it, &known.definition)) => return,
            _ => {}
        }
        let catalogue = Arc::make_mut(&mut self.0);
        catalogue.served.remove(resource);
        catalogue.stored.remove(resource);
        let Some((definition, Ok(outline))) = definition.map(|it| (it, it.decode::<Outline>())) else { return };
        if !is_established(&outline.status) {
            return;
        }
        let mut versions: Vec<_> = outline.spec.versions.iter().enumerate().collect();
        versions.sort_by(|(_, one), (_, other)| rank(&one.name).cmp(&rank(&other.name)));
        for (index, version) in versions {
            let kind = outline.kind(definition, index);
            if version.storage {
                catalogue.stored.insert(resource.clone(), kind.clone());
            }
            if version.served {
                catalogue.served.entry(resource.clone()).or_default().push(kind);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn stable_versions_come_first() {
        let order = ["v10", "v2", "v1", "v11beta2", "v10beta3", "v3beta1", "v12alpha1", "v11alpha2", "foo1", "foo10"];
        assert!(order.is_sorted_by_key(|version| super::rank(version)));
    }
}

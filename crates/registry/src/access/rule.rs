//! What someone wants to do, and the rules that allow it.

use std::fmt;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::call::Call;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Act<'a> {
    pub verb: &'a str,
    pub group: &'a str,
    pub resource: &'a str,
    pub subresource: &'a str,
    /// Empty for the whole cluster.
    pub namespace: &'a str,
    pub name: &'a str,
    /// The node to which a selector keeps the request, or empty.
    pub node: &'a str,
    /// Set, in place of all but the verb, for a request that is not about a resource.
    pub path: Option<&'a str>,
}

impl Call<'_> {
    pub(super) fn act(&self, verb: &'static str) -> Act<'_> {
        let (group, resource, key) = (self.kind.group(), self.kind.plural(), &self.key);
        Act {
            verb,
            group,
            resource,
            subresource: self.subresource,
            namespace: &key.namespace,
            name: &key.name,
            ..Act::default()
        }
    }
}

/// Follows "cannot". Clients match on these words.
impl fmt::Display for Act<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { verb, group, resource, subresource, namespace, .. } = self;
        if let Some(path) = self.path {
            return write!(f, "{verb} path {path:?}");
        }
        let slash = if subresource.is_empty() { "" } else { "/" };
        write!(f, "{verb} resource \"{resource}{slash}{subresource}\" in API group {group:?} ")?;
        if namespace.is_empty() {
            write!(f, "at the cluster scope")
        } else {
            write!(f, "in the namespace {namespace:?}")
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rule {
    pub verbs: Vec<SmolStr>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub api_groups: Vec<SmolStr>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<SmolStr>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resource_names: Vec<SmolStr>,
    #[serde(rename = "nonResourceURLs", skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<SmolStr>,
}

#[derive(Default, Deserialize)]
pub struct Rules {
    rules: Option<Vec<Rule>>,
}

impl Rules {
    pub fn iter(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter().flatten()
    }
}

impl Rule {
    pub fn allows(&self, act: &Act) -> bool {
        has(&self.verbs, act.verb)
            && match act.path {
                Some(path) => self.has_path(path),
                None => {
                    has(&self.api_groups, act.group)
                        && self.has_resource(act.resource, act.subresource)
                        && self.has_name(act.name)
                }
            }
    }

    /// Whether it allows all that `other` does. A wildcard is covered only by a wildcard.
    pub fn covers(&self, other: &Self) -> bool {
        let has_resource = |name: &str| {
            let (resource, subresource) = name.split_once('/').unwrap_or((name, ""));
            self.has_resource(resource, subresource)
        };
        let has_names = match &other.resource_names[..] {
            [] => self.resource_names.is_empty(),
            names => names.iter().all(|name| self.has_name(name)),
        };
        has_names
            && other.verbs.iter().all(|verb| has(&self.verbs, verb))
            && other.api_groups.iter().all(|group| has(&self.api_groups, group))
            && other.resources.iter().all(|name| has_resource(name))
            && other.paths.iter().all(|path| self.has_path(path))
    }

    /// The same permissions, as rules that each have one of everything.
    pub fn singles(&self) -> impl Iterator<Item = Self> {
        let one = |item: &SmolStr| vec![item.clone()];
        self.verbs.iter().flat_map(move |verb| {
            let paths =
                self.paths.iter().map(move |path| Self { verbs: one(verb), paths: one(path), ..Self::default() });
            let resources =
                self.api_groups.iter().flat_map(|group| self.resources.iter().map(move |name| (group, name)));
            paths.chain(resources.flat_map(move |(group, resource)| {
                let any_name = self.resource_names.is_empty().then(Vec::new);
                self.resource_names.iter().map(one).chain(any_name).map(move |resource_names| Self {
                    verbs: one(verb),
                    api_groups: one(group),
                    resources: one(resource),
                    resource_names,
                    paths: Vec::new(),
                })
            }))
        })
    }

    fn has_resource(&self, resource: &str, subresource: &str) -> bool {
        self.resources.iter().any(|known| match known.split_once('/') {
            Some((whole, part)) => !part.is_empty() && part == subresource && (whole == "*" || whole == resource),
            None => known == "*" || known == resource && subresource.is_empty(),
        })
    }

    fn has_name(&self, name: &str) -> bool {
        self.resource_names.is_empty() || self.resource_names.iter().any(|known| known == name)
    }

    fn has_path(&self, path: &str) -> bool {
        let is_prefix = |known: &str| known.ends_with('*') && path.starts_with(known.trim_end_matches('*'));
        self.paths.iter().any(|known| known == path || is_prefix(known))
    }
}

fn has(list: &[SmolStr], wanted: &str) -> bool {
    list.iter().any(|known| known == "*" || known == wanted)
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lists = [
            ("APIGroups", &self.api_groups),
            ("Resources", &self.resources),
            ("NonResourceURLs", &self.paths),
            ("ResourceNames", &self.resource_names),
            ("Verbs", &self.verbs),
        ];
        let given = lists.iter().filter(|(_, list)| !list.is_empty());
        write!(f, "{{{}}}", given.map(|(name, list)| format!("{name}:{list:?}")).collect::<Vec<_>>().join(", "))
    }
}

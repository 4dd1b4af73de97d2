//! Packs endpoints into EndpointSlices, rewriting as few as it can.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_api::network::SERVICE_NAME_LABEL;
use berth_api::resource::ENDPOINT_SLICES;
use berth_api::{JsonExt, Key, Object, Write, generated_name};
use berth_view::{Context, Delta, View};
use serde_json::{Value, json};

const MANAGER_LABEL: &str = "endpointslice.kubernetes.io/managed-by";
const CAPACITY: usize = 100;

/// Endpoints can share a slice if they have the same address type and ports.
#[derive(Default)]
pub struct Wanted(BTreeMap<String, Group>);

struct Group {
    family: &'static str,
    ports: Vec<Value>,
    endpoints: BTreeMap<String, Value>,
}

fn group_name(family: &str, ports: &[Value]) -> String {
    format!("{family}{}", json!(ports))
}

fn identity(endpoint: &Value) -> String {
    format!("{} {}", endpoint["addresses"][0].text(), endpoint["targetRef"]["name"].text())
}

impl Wanted {
    pub fn add(&mut self, ports: Vec<Value>, endpoint: Value) {
        let family = if endpoint["addresses"][0].text().contains(':') { "IPv6" } else { "IPv4" };
        let group = self.0.entry(group_name(family, &ports));
        let group = group.or_insert_with(|| Group { family, ports, endpoints: BTreeMap::new() });
        group.endpoints.entry(identity(&endpoint)).or_insert(endpoint);
    }

    /// Takes out the endpoints that `slice` already has, as they should be now.
    fn take_kept(&mut self, slice: &Value) -> Vec<Value> {
        let Some(group) = self.group_of(slice) else { return Vec::new() };
        slice["endpoints"].items().iter().filter_map(|endpoint| group.endpoints.remove(&identity(endpoint))).collect()
    }

    /// Fills `slice`. An empty one may change its ports for that.
    fn fill(&mut self, slice: &mut Value) {
        if slice["endpoints"].items().is_empty() {
            let fits = |group: &&Group| slice["addressType"].as_str().is_none_or(|family| family == group.family);
            let Some(group) = self.0.values().filter(fits).find(|group| !group.endpoints.is_empty()) else { return };
            slice.set("addressType", group.family);
            slice.set("ports", group.ports.clone());
        }
        let Some(group) = self.group_of(slice) else { return };
        while slice["endpoints"].items().len() < CAPACITY
            && let Some((_, endpoint)) = group.endpoints.pop_first()
        {
            slice.push_to("endpoints", endpoint);
        }
    }

    fn group_of(&mut self, slice: &Value) -> Option<&mut Group> {
        self.0.get_mut(&group_name(slice["addressType"].text(), slice["ports"].items()))
    }
}

/// What all slices of one subject have in common.
pub struct Template<'a> {
    /// Where they go, and how their names begin.
    pub stem: &'a Key,
    pub labels: Value,
    pub owner: Option<&'a Object>,
    /// Whether one stays when there are no endpoints, which tells "none" from "not known yet".
    pub keeps_one: bool,
}

/// The slices of one manager, by the key of what they are about.
#[derive(Default)]
pub struct Slices(BTreeMap<Key, BTreeSet<Key>>);

/// For slices that belong to a Service.
pub fn service_of(slice: &Object) -> Option<Key> {
    Some(slice.key.sibling(berth_api::resource::SERVICES, slice.labels.get(SERVICE_NAME_LABEL)?.clone()))
}

impl Slices {
    pub fn observe(&mut self, manager: &str, delta: &Delta, subject: fn(&Object) -> Option<Key>, due: &mut Vec<Key>) {
        let (key, change) = (delta.key(), &delta.change);
        let subject_of = |slice: &Object| {
            slice.labels.get(MANAGER_LABEL).filter(|name| *name == manager).and_then(|_| subject(slice))
        };
        for subject in change.states().filter_map(|slice| subject_of(slice)) {
            if self.0.get_mut(&subject).is_some_and(|keys| keys.remove(key) && keys.is_empty()) {
                self.0.remove(&subject);
            }
            due.push(subject);
        }
        if let Some(subject) = subject_of(&change.object).filter(|_| !change.removed) {
            self.0.entry(subject).or_default().insert(key.clone());
        }
    }

    fn of<'a>(&'a self, subject: &Key, view: &'a View) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        self.0.get(subject).into_iter().flatten().filter_map(|key| view.get(key)).filter(|slice| !slice.is_deleting())
    }

    pub fn remove(&self, subject: &Key, view: &View) -> Vec<Write> {
        self.of(subject, view).map(|slice| Write::delete(slice)).collect()
    }

    pub fn update(
        &self,
        manager: &str,
        subject: &Key,
        mut template: Template,
        mut wanted: Wanted,
        context: &mut Context,
    ) -> Vec<Write> {
        template.labels.set(MANAGER_LABEL, manager);
        let stamp = |slice: &mut Value| {
            slice["metadata"].set("labels", template.labels.clone());
            slice["metadata"].set("ownerReferences", template.owner.map(|owner| json!([owner.as_controller()])));
        };
        let mut drafts = Vec::new();
        for slice in self.of(subject, context.view) {
            let (old, mut new) = (slice.content(), slice.content());
            new.set("endpoints", wanted.take_kept(&old));
            stamp(&mut new);
            drafts.push((Some(slice), old, new));
        }
        // Newcomers go first to slices that must be written anyway.
        drafts.sort_by_cached_key(|(_, old, new)| is_same(old, new));
        drafts.iter_mut().for_each(|(_, _, new)| wanted.fill(new));
        while drafts.is_empty() || wanted.0.values().any(|group| !group.endpoints.is_empty()) {
            let mut new = json!({});
            wanted.fill(&mut new);
            new.or_set("addressType", "IPv4");
            stamp(&mut new);
            drafts.push((None, Value::Null, new));
        }
        let is_empty = |slice: &Value| slice["endpoints"].items().is_empty();
        let mut needs_placeholder = template.keeps_one && drafts.iter().all(|(_, _, new)| is_empty(new));
        let mut is_stem_free = template.owner.is_none() && context.view.get(template.stem).is_none();
        let mut writes = Vec::new();
        for (slice, old, mut new) in drafts {
            if is_empty(&new) {
                if !std::mem::take(&mut needs_placeholder) {
                    writes.extend(slice.map(|slice| Write::delete(slice)));
                    continue;
                }
                new.unset("ports");
            }
            match slice {
                Some(_) if is_same(&old, &new) => {}
                Some(slice) => writes.push(Write::update(slice, new)),
                None if std::mem::take(&mut is_stem_free) => writes.push(Write::create(template.stem.clone(), new)),
                None => {
                    let prefix = format!("{}-", template.stem.name);
                    let key = template.stem.sibling(ENDPOINT_SLICES, generated_name(&prefix, context.rng));
                    new["metadata"].set("generateName", prefix);
                    writes.push(Write::create(key, new));
                }
            }
        }
        writes
    }
}

fn is_same(old: &Value, new: &Value) -> bool {
    old["metadata"] == new["metadata"]
        && ["endpoints", "ports"].iter().all(|list| old[list].items() == new[list].items())
}

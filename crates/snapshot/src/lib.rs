//! A captured cluster, and the files that hold one.

mod assemble;
mod defaults;
mod documents;
mod files;
mod gathered;
mod intake;
mod legacy;
mod logs;
mod moment;
mod names;
mod parallel;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_api::{Change, Key, Kinds, Object, Time};
use berth_view::{Delta, View};
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

pub use files::manifests;
pub use gathered::Folder;
pub use intake::{Outline, take_in};
pub use logs::{LOG_BYTES, LOG_LINES, Log, SavedLogs, containers_of};
pub use moment::http_date;

/// Objects are as the cluster had them, without admission. Cloning shares them.
#[derive(Clone)]
pub struct Snapshot {
    /// The time that every age and deadline is measured from.
    pub captured: Time,
    pub origin: Origin,
    pub kinds: Kinds,
    /// In the order of their keys.
    pub objects: Vec<Arc<Object>>,
    /// The resources that were captured. Any other is unknown, not absent.
    pub known: BTreeSet<SmolStr>,
    /// Those of them that were captured only in part, with the namespaces in which they are whole.
    pub limited: BTreeMap<SmolStr, BTreeSet<SmolStr>>,
    /// The ends of logs, by pod and container.
    pub logs: BTreeMap<(Key, SmolStr), Log>,
    pub saved_logs: SavedLogs,
    /// A sentence for each file that could not be read, and for the kinds that could not be listed.
    pub gaps: Vec<String>,
}

/// Whose scheduler and controllers made the cluster's choices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Berth,
    Kubernetes,
}

impl Origin {
    pub fn of_version(version: &str) -> Self {
        if version.contains("+berth") { Self::Berth } else { Self::Kubernetes }
    }
}

impl Snapshot {
    /// A whole cluster: every kind is known.
    pub fn new(captured: Time, origin: Origin, mut objects: Vec<Arc<Object>>) -> Self {
        objects.sort_by(|one, other| one.key.cmp(&other.key));
        let mut kinds = Kinds::built_in();
        objects.iter().for_each(|object| kinds.observe(&Change::added(object.clone())));
        Self {
            captured,
            origin,
            known: kinds.iter().map(|kind| kind.storage.clone()).collect(),
            kinds,
            objects,
            limited: BTreeMap::new(),
            logs: BTreeMap::new(),
            saved_logs: SavedLogs::default(),
            gaps: Vec::new(),
        }
    }

    /// Also returns each object as a delta, for deciders to observe.
    pub fn view(&self) -> (View, Vec<Delta>) {
        View::new(self.kinds.clone(), 0, self.objects.clone())
    }

    pub fn get(&self, key: &Key) -> Option<&Arc<Object>> {
        self.objects.get(self.position(key).ok()?)
    }

    /// The objects of one resource, in all namespaces.
    pub fn all(&self, resource: &str) -> &[Arc<Object>] {
        run_of(&self.objects, resource, |key| &key.resource)
    }

    pub fn list(&self, resource: &str, namespace: &str) -> &[Arc<Object>] {
        run_of(self.all(resource), namespace, |key| &key.namespace)
    }

    /// Whether a resource was captured, if only in part.
    pub fn knows(&self, resource: &str) -> bool {
        self.known.contains(resource)
    }

    /// Whether an object of this resource and namespace that is not here does not exist.
    pub fn knows_in(&self, resource: &str, namespace: &str) -> bool {
        self.knows(resource) && self.limited.get(resource).is_none_or(|whole| whole.contains(namespace))
    }

    pub fn is_whole(&self, resource: &str) -> bool {
        self.knows(resource) && !self.limited.contains_key(resource)
    }

    pub fn apply(&mut self, changes: impl IntoIterator<Item = Change>) {
        for change in changes {
            self.kinds.observe(&change);
            match (self.position(&change.object.key), change.removed) {
                (Ok(index), true) => drop(self.objects.remove(index)),
                (Ok(index), false) => self.objects[index] = change.object,
                (Err(index), false) => self.objects.insert(index, change.object),
                (Err(_), true) => {}
            }
        }
    }

    fn position(&self, key: &Key) -> Result<usize, usize> {
        self.objects.binary_search_by(|object| object.key.cmp(key))
    }
}

fn run_of<'a>(objects: &'a [Arc<Object>], wanted: &str, part: fn(&Key) -> &SmolStr) -> &'a [Arc<Object>] {
    let rest = &objects[objects.partition_point(|object| part(&object.key).as_str() < wanted)..];
    &rest[..rest.partition_point(|object| part(&object.key) == wanted)]
}

/// Text from a cluster as one line that can neither steer a terminal nor reorder what stands beside it.
pub fn printable(text: &str) -> String {
    let reorders =
        |c| matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace(|c: char| c.is_control() || reorders(c), " ")
}

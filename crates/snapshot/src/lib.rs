//! A captured cluster, and the files that hold one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_api::{Key, Kinds, Object, Time};
use smol_str::SmolStr;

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
    /// The ends of logs, by pod and container.
    pub logs: BTreeMap<(Key, SmolStr), Log>,
    /// A sentence for each file that could not be read, and each kind that could not be listed.
    pub gaps: Vec<String>,
}

/// Whose scheduler and controllers made the cluster's choices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Berth,
    Kubernetes,
}

#[derive(Clone, Debug, Default)]
pub struct Log {
    pub current: String,
    /// Of the run before the last restart.
    pub previous: String,
}

//! What a drain is asked to do.

use std::collections::BTreeSet;

use berth_api::{Selector, Time};
use smol_str::SmolStr;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// They must exist when the drain starts.
    pub nodes: BTreeSet<SmolStr>,
    /// Only these pods are moved.
    pub pods: Selector,
    /// Also remove pods that no controller would replace.
    pub force: bool,
    pub delete_emptydir_data: bool,
    /// Delete instead of evicting, which ignores budgets.
    pub disable_eviction: bool,
    /// In place of each pod's own.
    pub grace_seconds: Option<i64>,
    /// Stop waiting for a pod this long after its grace period has ended.
    pub abandon_after_seconds: Option<i64>,
    /// Start the replacements of a Deployment's pods first.
    pub surge: bool,
    pub deadline: Option<Time>,
}

//! Which Machines a set has, adopts, lets go of and deletes.

use std::sync::Arc;

use berth_api::resource::MACHINES;
use berth_api::{Object, Selector, Write, stable_hash};
use berth_view::View;
use serde_json::json;

use crate::machine::{Machine, condition};

/// Either marks a Machine as the first to go.
const DELETE_FIRST: [&str; 2] =
    ["machine.openshift.io/delete-machine", "machine.openshift.io/cluster-api-delete-machine"];

pub fn of<'a>(view: &'a View, set: &'a Object) -> impl Iterator<Item = &'a Arc<Object>> {
    view.dependents(&set.uid).filter(|object| {
        object.key == set.key.sibling(MACHINES, object.key.name.clone())
            && object.controller().is_some_and(|controller| controller.uid == set.uid)
    })
}

/// The adoptions and releases that come before counting. An empty selector adopts nothing.
pub fn settle<'a>(view: &'a View, set: &'a Object, selector: &'a Selector) -> impl Iterator<Item = Write> {
    let reown = |machine: &Arc<Object>, is_ours: bool| {
        let others = machine.owners.iter().filter(|owner| owner.uid != set.uid).cloned();
        let owners: Vec<_> = others.chain(is_ours.then(|| set.as_controller())).collect();
        Write::amend(machine, json!({"metadata": {"ownerReferences": owners}}))
    };
    let strays = view.strays(MACHINES, &set.key.namespace).filter(|it| !selector.0.is_empty() && !it.is_deleting());
    let adoptions = strays.filter(|stray| selector.matches(&stray.labels)).map(move |stray| reown(stray, true));
    let leavers = of(view, set).filter(|machine| !selector.matches(&machine.labels));
    adoptions.chain(leavers.map(move |machine| reown(machine, false)))
}

/// Marked ones go first, then failed ones, and then the policy decides.
pub fn victims<'a>(active: &[&'a Machine], policy: &str, count: usize) -> Vec<&'a Machine> {
    let mut ranked = active.to_vec();
    ranked.sort_by_cached_key(|machine| {
        let by_policy = match policy {
            "Oldest" => machine.created.millis(),
            "Newest" => -machine.created.millis(),
            _ => i64::from(machine.holds(condition::READY)),
        };
        let is_marked = DELETE_FIRST.iter().any(|name| machine.has_annotation(name));
        (!is_marked, !machine.has_failed(), by_policy, stable_hash(machine.uid.as_str()))
    });
    ranked.truncate(count);
    ranked
}

//! Deletes what has lost its owners, and carries out foreground and orphaning deletion.
//!
//! The view is one ordered feed, so an owner that it lacks is truly gone: no second look is needed.

use berth_api::{DeleteOptions, Key, Object, Owner, Propagation, Write};
use berth_view::{Context, Decider, Decision, Delta, View, Wait};
use serde_json::json;

use crate::MAX_WRITES;
use crate::claim::set_owners;

pub struct GarbageCollector;

#[derive(Clone, Copy, PartialEq)]
enum OwnerState {
    /// It exists, or is of a kind that cannot be looked up.
    Standing,
    WaitingForDependents,
    Gone,
}

fn has_finalizer(object: &Object, propagation: Propagation) -> bool {
    object.finalizers.iter().any(|name| Some(name.as_str()) == propagation.finalizer())
}

fn is_deleted_by(object: &Object, propagation: Propagation) -> bool {
    object.is_deleting() && has_finalizer(object, propagation)
}

fn owner_key(view: &View, dependent: &Object, owner: &Owner) -> Option<Key> {
    let kind = view.kinds.by_kind(&owner.api_version, &owner.kind)?;
    let namespace =
        if kind.namespaced { Some(dependent.key.namespace.as_str()).filter(|name| !name.is_empty())? } else { "" };
    Some(Key::new(kind.storage.clone(), namespace, owner.name.clone()))
}

fn state_of(view: &View, dependent: &Object, owner: &Owner) -> OwnerState {
    match owner_key(view, dependent, owner).map(|key| view.get(&key).filter(|found| found.uid == owner.uid)) {
        Some(None) => OwnerState::Gone,
        Some(Some(found)) if is_deleted_by(found, Propagation::Foreground) => OwnerState::WaitingForDependents,
        _ => OwnerState::Standing,
    }
}

impl Decider for GarbageCollector {
    fn name(&self) -> &'static str {
        "garbage-collector"
    }

    fn observe(&mut self, view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let (change, object) = (&delta.change, &delta.change.object);
        if change.removed || is_deleted_by(object, Propagation::Foreground) {
            due.extend(view.dependents(&object.uid).map(|dependent| dependent.key.clone()));
        }
        let owners_changed = change.previous.as_ref().is_none_or(|previous| previous.owners != object.owners);
        let has_lost_owner = || object.owners.iter().any(|owner| state_of(view, object, owner) != OwnerState::Standing);
        if (object.is_deleting() && !object.finalizers.is_empty()) || (owners_changed && has_lost_owner()) {
            due.push(object.key.clone());
        }
        if owners_changed || change.removed {
            let owners =
                change.states().flat_map(|state| state.owners.iter().filter_map(|owner| owner_key(view, state, owner)));
            due.extend(owners.filter(|key| view.get(key).is_some_and(|owner| owner.is_deleting())));
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        match context.view.get(key) {
            Some(object) if is_deleted_by(object, Propagation::Orphan) => orphan_dependents(context.view, object),
            Some(object) if is_deleted_by(object, Propagation::Foreground) => await_dependents(context.view, object),
            Some(object) if !object.is_deleting() => collect(context.view, object).into_iter().collect(),
            _ => Decision::default(),
        }
    }
}

fn drop_finalizer(object: &Object, propagation: Propagation) -> Decision {
    let kept: Vec<_> = object.finalizers.iter().filter(|name| Some(name.as_str()) != propagation.finalizer()).collect();
    Write::amend(object, json!({"metadata": {"finalizers": kept}})).into()
}

fn orphan_dependents(view: &View, owner: &Object) -> Decision {
    let release = |dependent: &Object| {
        set_owners(dependent, dependent.owners.iter().filter(|it| it.uid != owner.uid).cloned().collect())
    };
    let decision: Decision = view.dependents(&owner.uid).map(|dependent| release(dependent)).take(MAX_WRITES).collect();
    if decision.steps.is_empty() { drop_finalizer(owner, Propagation::Orphan) } else { decision }
}

fn await_dependents(view: &View, owner: &Object) -> Decision {
    let blocks = |reference: &Owner| reference.uid == owner.uid && reference.block_owner_deletion == Some(true);
    let blockers = view.dependents(&owner.uid).filter(|it| it.uid != owner.uid && it.owners.iter().any(blocks));
    match blockers.map(|dependent| dependent.key.clone()).collect::<Vec<_>>() {
        blockers if blockers.is_empty() => drop_finalizer(owner, Propagation::Foreground),
        blockers => Decision { waits: vec![Wait::Removal(blockers)], ..Decision::default() },
    }
}

fn collect(view: &View, object: &Object) -> Option<Write> {
    let in_state = |state| object.owners.iter().filter(move |owner| state_of(view, object, owner) == state);
    let standing: Vec<_> = in_state(OwnerState::Standing).cloned().collect();
    if standing.len() == object.owners.len() {
        return None;
    }
    if !standing.is_empty() {
        return Some(set_owners(object, standing));
    }
    let is_awaited = in_state(OwnerState::WaitingForDependents).next().is_some();
    let mut dependents = view.dependents(&object.uid).peekable();
    let propagation = if is_awaited && dependents.peek().is_some() {
        Propagation::Foreground
    } else {
        let asked = [Propagation::Orphan, Propagation::Foreground].into_iter().find(|it| has_finalizer(object, *it));
        asked.unwrap_or(Propagation::Background)
    };
    // In a cycle each would wait for the other, so this one stops blocking first.
    let is_blocking = object.owners.iter().any(|owner| owner.block_owner_deletion == Some(true));
    if is_awaited && is_blocking && dependents.any(|dependent| is_deleted_by(dependent, Propagation::Foreground)) {
        let unblocked = object.owners.iter().map(|owner| Owner { block_owner_deletion: Some(false), ..owner.clone() });
        return Some(set_owners(object, unblocked.collect()));
    }
    Some(Write::delete_with(
        object,
        DeleteOptions { propagation_policy: Some(propagation), ..DeleteOptions::of_unchanged(object) },
    ))
}

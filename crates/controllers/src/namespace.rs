//! Empties a deleted namespace, then lets it go.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::resource::{NAMESPACES, PODS};
use berth_api::{Condition, DeleteOptions, JsonExt, Key, Object, Propagation, Status, Time, Write, find_condition};
use berth_view::{Context, Decider, Decision, Delta, View, Wait};

use crate::MAX_WRITES;

const FINALIZER: &str = "kubernetes";
const FAILURE: &str = "NamespaceDeletionContentFailure";

pub struct NamespaceDeletion;

/// An object can outlive its namespace if it was admitted just before that went.
fn is_doomed(view: &View, namespace: &Key) -> bool {
    view.get(namespace).is_none_or(|namespace| namespace.is_deleting())
}

impl Decider for NamespaceDeletion {
    fn name(&self) -> &'static str {
        "namespace-controller"
    }

    fn observe(&mut self, view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let Key { resource, namespace, name } = delta.key();
        let name = if resource == NAMESPACES { name } else { namespace };
        due.extend(Some(Key::namespace(name.clone())).filter(|key| !name.is_empty() && is_doomed(view, key)));
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let view = context.view;
        if !is_doomed(view, key) {
            return Decision::default();
        }
        // Pods go first, so that they keep their configuration and their guards to the end.
        let mut contents: Vec<_> = view.list(PODS, &key.name).collect();
        if contents.is_empty() {
            contents = view.kinds.iter().flat_map(|kind| view.list(&kind.resource, &key.name)).collect();
        }
        let delete = |object: &&Arc<Object>| {
            let options =
                DeleteOptions { propagation_policy: Some(Propagation::Background), ..DeleteOptions::of(object) };
            Write::delete_with(object, options)
        };
        let mut deletions: Decision =
            contents.iter().filter(|object| !object.is_deleting()).map(delete).take(MAX_WRITES).collect();
        match view.get(key) {
            Some(namespace) if contents.is_empty() => finalize(namespace),
            Some(namespace) if deletions.steps.is_empty() => report(namespace, &contents, context.now),
            namespace => {
                let refused = namespace.zip(context.refusal);
                refused
                    .and_then(|(it, refusal)| report_refusal(it, refusal, context.now))
                    .into_iter()
                    .for_each(|it| deletions.write(it));
                deletions
            }
        }
    }
}

fn finalize(namespace: &Object) -> Decision {
    let mut value = namespace.content();
    let finalizers = value["spec"].unset("finalizers");
    let kept: Vec<_> = finalizers.items().iter().filter(|name| *name != FINALIZER).cloned().collect();
    let is_ours_there = kept.len() < finalizers.items().len();
    value["spec"].set("finalizers", kept);
    is_ours_there.then(|| Write::update(namespace, value).through("finalize")).into_iter().collect()
}

/// Only the first is written, since rewriting the status for each would retry without a pause.
fn report_refusal(namespace: &Object, refusal: &Status, now: Time) -> Option<Write> {
    let mut value = namespace.content();
    (find_condition(&value["status"], FAILURE)["status"] != "True").then(|| {
        Condition::new(FAILURE, true, "ContentDeletionFailed", &refusal.message).set_in(&mut value["status"], now);
        Write::update(namespace, value).through("status")
    })
}

fn report(namespace: &Object, contents: &[&Arc<Object>], now: Time) -> Decision {
    let summary = |names: Vec<&str>| {
        let mut counts = BTreeMap::<_, usize>::new();
        names.into_iter().for_each(|name| *counts.entry(name).or_default() += 1);
        counts.iter().map(|(name, count)| format!("{name} ({count})")).collect::<Vec<_>>().join(", ")
    };
    let resources = summary(contents.iter().map(|object| object.key.resource.as_str()).collect());
    let finalizers = summary(contents.iter().flat_map(|object| &object.finalizers).map(|name| name.as_str()).collect());
    let value = namespace.content();
    let mut status = value["status"].clone();
    Condition::new(FAILURE, false, "ContentDeleted", "All content is being deleted").set_in(&mut status, now);
    let message = format!("Some resources are remaining: {resources}");
    Condition::new("NamespaceContentRemaining", true, "SomeResourcesRemain", &message).set_in(&mut status, now);
    if finalizers.is_empty() {
        Condition::remove_from(&mut status, "NamespaceFinalizersRemaining");
    } else {
        let message = format!("Some content in the namespace has finalizers remaining: {finalizers}");
        Condition::new("NamespaceFinalizersRemaining", true, "SomeFinalizersRemain", &message).set_in(&mut status, now);
    }
    let mut decision: Decision =
        (status != value["status"]).then(|| Write::update_status(namespace, value, status)).into_iter().collect();
    decision.waits.push(Wait::Removal(contents.iter().map(|object| object.key.clone()).collect()));
    decision
}

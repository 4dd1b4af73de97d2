//! What all controllers that make pods from a template have in common.

use std::sync::Arc;

use berth_api::resource::PODS;
use berth_api::{Action, JsonExt, Key, Notice, Object, Time, Write, generated_name};
use berth_view::{Context, Decision, Pod, View};
use serde_json::{Value, json};

use crate::MAX_WRITES;
use crate::claim::controlled_by;

/// Pods of one decision that get an Event each. More would bury every other Event.
const MAX_NOTICES: usize = 10;

pub fn of<'a>(view: &'a View, owner: &'a Object) -> impl Iterator<Item = &'a Pod> {
    controlled_by(view, owner, PODS).filter_map(|object| view.pod(&object.key)).map(Arc::as_ref)
}

/// Whether it or its namespace is going, so that it must make nothing more.
pub fn is_frozen(view: &View, owner: &Object) -> bool {
    owner.is_deleting() || view.get(&Key::namespace(owner.key.namespace.clone())).is_none_or(|it| it.is_deleting())
}

/// After a refusal, one pod tests the water.
pub fn most_writes(context: &Context) -> usize {
    if context.refusal.is_some() { 1 } else { MAX_WRITES }
}

pub fn from_template(owner: &Object, template: &Value) -> Value {
    let mut metadata = json!({"ownerReferences": [owner.as_controller()]});
    for field in ["labels", "annotations", "finalizers"] {
        metadata.set(field, template["metadata"][field].clone());
    }
    json!({"metadata": metadata, "spec": template["spec"]})
}

pub fn create_named_after(stem: &str, owner: &Object, mut pod: Value, context: &mut Context) -> Write {
    let prefix = format!("{stem}-");
    let name = generated_name(&prefix, context.rng);
    pod["metadata"].set("generateName", prefix);
    Write::create(owner.key.sibling(PODS, name), pod)
}

/// `write` creates or deletes a pod.
pub fn add_step(decision: &mut Decision, owner: &Arc<Object>, write: Write) {
    let (reason, verb) = match write.action {
        Action::Delete(_) => ("SuccessfulDelete", "Deleted"),
        _ => ("SuccessfulCreate", "Created"),
    };
    if decision.steps.len() < MAX_NOTICES {
        let notice = Notice::normal(owner, reason, format!("{verb} pod: {}", write.key.name));
        decision.write_and_tell(write, notice);
    } else {
        decision.write(write);
    }
}

/// Which pods have been ready for their workload's `minReadySeconds`.
#[derive(Clone, Copy)]
pub struct Availability {
    min_ready_seconds: i64,
    now: Time,
}

impl Availability {
    pub fn of(workload: &Value, now: Time) -> Self {
        Self { min_ready_seconds: workload["spec"]["minReadySeconds"].int(), now }
    }

    pub fn includes(self, pod: &Pod) -> bool {
        self.begins(pod).is_some_and(|time| time <= self.now)
    }

    /// Has `decision` made again when the next of them becomes available.
    pub fn watch<'a>(self, pods: impl Iterator<Item = &'a Pod>, decision: &mut Decision) {
        pods.filter_map(|pod| self.begins(pod)).filter(|time| *time > self.now).for_each(|time| decision.wake_by(time));
    }

    fn begins(self, pod: &Pod) -> Option<Time> {
        let since = pod.ready_since.filter(|_| pod.is_active())?;
        let seconds = self.min_ready_seconds;
        Some(if seconds == 0 { self.now } else { since.end_of_second().plus_seconds(seconds) })
    }
}

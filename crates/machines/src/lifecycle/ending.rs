//! The steps of a Machine's deletion: hooks, drain, hooks, host, node, pods, finalizer.

use berth_api::{Condition, DeleteOptions, Key, Write};
use berth_view::{Context, Decision, View};
use serde_json::{Value, json};

use super::drain::{NodeDrain, Progress};
use super::{Lifecycle, complaint};
use crate::machine::condition::{DRAINABLE, DRAINED, INSTANCE_EXISTS, TERMINABLE};
use crate::machine::{FINALIZER, Machine, node_name, reason};

const EXCLUDE_DRAINING: &str = "machine.openshift.io/exclude-node-draining";

impl Lifecycle {
    /// Returns what it waits for. `None` once there is no more to say.
    pub(super) fn end(
        &mut self,
        machine: &Machine,
        status: &mut Value,
        context: &mut Context,
        decision: &mut Decision,
    ) -> Option<String> {
        if !machine.holds(DRAINED) {
            if let Some((_, hooks)) = complaint(status, DRAINABLE) {
                return Some(hooks);
            }
            let (holds, reason, message) = match self.drain(machine, context, decision) {
                Progress::Done(reason, message) => (true, reason, message),
                Progress::Waiting(reason, message) => (false, reason, message),
            };
            Condition::new(DRAINED, holds, reason, &message).set_in(status, context.now);
            return Some(message);
        }
        self.drains.remove(&node_name(machine));
        if let Some((_, hooks)) = complaint(status, TERMINABLE) {
            return Some(hooks);
        }
        if machine.order().is_some() && machine.instance_reason() != reason::INSTANCE_DELETED {
            let instance = machine.condition(INSTANCE_EXISTS);
            let trouble = instance["message"].as_str().filter(|_| instance["status"] == "Unknown");
            return Some(trouble.unwrap_or("its host is being ended").into());
        }
        *decision = clear_away(machine, context.view);
        context
            .refusal
            .map(|refusal| format!("its host has ended, and the rest cannot be removed: {}", refusal.message))
    }

    fn drain(&mut self, machine: &Machine, context: &mut Context, decision: &mut Decision) -> Progress {
        let name = node_name(machine);
        let skipped = |why: &str| Progress::Done("DrainSkipped", why.into());
        match context.view.get(&Key::node(name.clone())) {
            None => skipped("it has no node to drain"),
            _ if machine.has_annotation(EXCLUDE_DRAINING) => {
                skipped(&format!("it has the annotation {EXCLUDE_DRAINING}"))
            }
            _ if machine.instance_reason() == reason::INSTANCE_MISSING => {
                skipped("its host is gone, with all its pods")
            }
            Some(node) => {
                let drain = self.drains.entry(name).or_insert_with(|| NodeDrain::new(context.view, node));
                drain.advance(machine, node, context, decision)
            }
        }
    }
}

/// The node goes before its pods, or a DaemonSet would replace them. Nothing runs there, so they need no grace.
fn clear_away(machine: &Machine, view: &View) -> Decision {
    let name = node_name(machine);
    if let Some(node) = view.get(&Key::node(name.clone())).filter(|node| !node.is_deleting()) {
        return Write::delete(node).into();
    }
    let left = view.pods_on(&name).filter(|pod| pod.content()["metadata"]["deletionGracePeriodSeconds"] != 0);
    let removals: Decision = left.map(|pod| Write::delete_with(pod, DeleteOptions::of(pod).at_once())).collect();
    if !removals.steps.is_empty() {
        return removals;
    }
    let kept: Vec<_> = machine.finalizers.iter().filter(|name| *name != FINALIZER).collect();
    Write::amend(machine, json!({"metadata": {"finalizers": kept}})).into()
}

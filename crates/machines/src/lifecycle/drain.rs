//! The drain of one Machine's node: that of `berth drain`, with an end if the node is dead.

use std::sync::Arc;

use berth_api::{Change, JsonExt, Object, Time, Write, find_condition};
use berth_drain::{Drain, Hold, Options};
use berth_view::{Context, Decider, Decision, Delta, Readiness, Transition, View};

use super::link::add_taint;
use crate::machine::Machine;
use crate::machine::condition::DRAINED;
use crate::{DELETING_TAINT, listed};

/// How long budgets may hold the pods of a silent node. They count as unhealthy already, and cannot come back.
const DEAD_NODE_SECONDS: i64 = 30;
/// How long a pod may outstay its grace period, as under a finalizer.
const OVERDUE_SECONDS: i64 = 60;

pub struct NodeDrain(Drain);

/// With the reason and message of the condition Drained.
pub enum Progress {
    Waiting(&'static str, String),
    Done(&'static str, String),
}

impl NodeDrain {
    pub fn new(view: &View, node: &Arc<Object>) -> Self {
        let name = &node.key.name;
        let mut drain = Self(Drain::new(Options {
            nodes: [name.clone()].into(),
            force: true,
            delete_emptydir_data: true,
            abandon_after_seconds: Some(OVERDUE_SECONDS),
            ..Options::default()
        }));
        for object in view.pods_on(name).map(|pod| &pod.object).chain([node]) {
            let pod = Transition { before: None, after: view.pod(&object.key).cloned() };
            let node = Transition { before: None, after: view.node(name).filter(|_| pod.after.is_none()).cloned() };
            drain.observe(view, &Delta { change: Change::added(object.clone()), pod, node });
        }
        drain
    }

    /// Whether a pod that waits may have a next step now.
    pub fn observe(&mut self, view: &View, delta: &Delta) -> bool {
        let mut due = Vec::new();
        self.0.observe(view, delta, &mut due);
        !due.is_empty()
    }

    pub fn advance(
        &mut self,
        machine: &Machine,
        node: &Object,
        context: &mut Context,
        decision: &mut Decision,
    ) -> Progress {
        let (name, view, now, current) = (&node.key.name, context.view, context.now, node.content());
        let mut closed = current.clone();
        closed["spec"].set("unschedulable", true);
        add_taint(&mut closed, DELETING_TAINT, "", "NoSchedule");
        let is_closed = closed == current;
        if is_closed {
            for pod in Vec::from_iter(self.0.report().waiting.keys().cloned()) {
                let own = self.0.decide(&pod, &mut Context { view, now, rng: context.rng, refusal: None });
                decision.steps.extend(own.steps);
                own.wake_at.into_iter().for_each(|time| decision.wake_by(time));
            }
        } else {
            decision.write(Write::update(node, closed));
        }
        let is_silent = view.node(name).is_some_and(|node| node.readiness == Readiness::Unknown);
        let awaited = |hold: &Hold| !matches!(hold, Hold::ComesBack { .. } | Hold::DeadNode { .. });
        let waiting: Vec<_> = self.0.report().waiting.iter().filter(|(_, hold)| awaited(hold)).collect();
        if is_silent {
            let since = Time::of(&find_condition(&current["status"], "Ready")["lastTransitionTime"]);
            let end = since.max(machine.deletion).unwrap_or(now).end_of_second().plus_seconds(DEAD_NODE_SECONDS);
            if now >= end || (is_closed && waiting.is_empty()) {
                return Progress::Done(
                    "NodeUnreachable",
                    format!("node {name} is silent, so its pods go with its host"),
                );
            }
            decision.wake_by(end);
        } else if is_closed && waiting.is_empty() {
            return Progress::Done("Drained", format!("node {name} is drained"));
        }
        let said = machine.condition(DRAINED);
        match context.refusal.filter(|it| !it.has_cause("DisruptionBudget") && !decision.steps.is_empty()) {
            // Each refusal may name another pod, and rewriting the status for each would retry without a pause.
            Some(_) if said["reason"] == "DrainError" => Progress::Waiting("DrainError", said["message"].text().into()),
            Some(refusal) => {
                Progress::Waiting("DrainError", format!("node {name} cannot be drained: {}", refusal.message))
            }
            None if !is_closed => Progress::Waiting("Draining", format!("node {name} is being cordoned")),
            None => {
                let holds = waiting.iter().map(|(pod, hold)| format!("pod {}/{} {hold}", pod.namespace, pod.name));
                Progress::Waiting("Draining", listed(holds))
            }
        }
    }
}

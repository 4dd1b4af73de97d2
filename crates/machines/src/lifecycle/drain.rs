//! The drain of one Machine's node: that of `berth drain`, with an end if the node is dead.

use std::sync::Arc;

use berth_api::{Change, JsonExt, Object, Time, Write, find_condition};
use berth_drain::{DELETING_TAINT, Drain, Hold, Options};
use berth_view::{Context, Decider, Decision, Delta, Readiness, Transition, View};

use super::link::add_taint;
use crate::listed;
use crate::machine::Machine;

/// How long budgets may hold the pods of a silent node. They count as unhealthy already, and cannot come back.
const DEAD_NODE_SECONDS: i64 = 30;
/// A node that says it is not ready may still run its pods, so it is dead only when their default toleration has run out.
const UNREADY_SECONDS: i64 = 300;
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
        let awaited = |hold: &Hold| !matches!(hold, Hold::ComesBack { .. } | Hold::DeadNode { .. });
        let waiting: Vec<_> = self.0.report().waiting.iter().filter(|(_, hold)| awaited(hold)).collect();
        let is_empty = is_closed && waiting.is_empty();
        let since = Time::of(&find_condition(&current["status"], "Ready")["lastTransitionTime"]);
        let after = |time: Option<Time>, seconds| time.unwrap_or(node.created).end_of_second().plus_seconds(seconds);
        let death = match view.node(name).map(|node| node.readiness) {
            Some(Readiness::Unknown) => Some(("is silent", after(since, DEAD_NODE_SECONDS))),
            Some(Readiness::NotReady) if !is_empty => Some(("stays unready", after(since, UNREADY_SECONDS))),
            _ => None,
        };
        if let Some((how, dead_at)) = death {
            let end = dead_at.max(after(machine.deletion, DEAD_NODE_SECONDS));
            if now >= end || is_empty {
                return Progress::Done("NodeUnreachable", format!("node {name} {how}, so its pods go with its host"));
            }
            decision.wake_by(end);
        } else if is_empty {
            return Progress::Done("Drained", format!("node {name} is drained"));
        }
        match context.refusal.filter(|it| !it.has_cause("DisruptionBudget") && !decision.steps.is_empty()) {
            Some(refusal) => {
                Progress::Waiting("DrainError", format!("node {name} cannot be drained: {}", refusal.message))
            }
            None if !is_closed => Progress::Waiting("Draining", format!("node {name} is being cordoned")),
            None => {
                let holds = waiting.iter().map(|(pod, hold)| format!("pod {}/{} {hold}", pod.namespace, pod.name));
                // A Machine's drain has no flags to point to.
                Progress::Waiting("Draining", listed(holds).replace(" (see --surge)", ""))
            }
        }
    }
}

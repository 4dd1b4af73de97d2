//! The next step for one pod, and what it waits for.

use berth_api::{Action, DeleteOptions, JsonExt, Key, Time, Write};
use berth_view::{Context, Decision, Phase, Pod, Policy, Readiness, View};
use serde_json::json;

use crate::{Drain, Exemption, Hold};

/// How long after the grace period a node may take to kill a pod and say so, before it is called late.
const KILL_SECONDS: i64 = 3;
const KUBECTL_RETRY_MILLIS: u64 = 5000;

impl Drain {
    pub(crate) fn move_pod(&mut self, key: &Key, context: &Context) -> Decision {
        let mut decision = Decision::default();
        let is_movable = self.report().waiting.get(key).is_some_and(|hold| !hold.is_final());
        let Some(pod) = context.view.pod(key).filter(|_| is_movable) else { return decision };
        if let Some(time) = pod.deletion.zip(self.options.abandon_after_seconds).map(|(end, s)| end.plus_seconds(s)) {
            if context.now >= time {
                self.roster.exempt(key, Exemption::Abandoned);
                return decision;
            }
            decision.wake_by(time);
        }
        let hold = match pod.deletion {
            Some(until) => shutting_down(pod, until, context, &mut decision),
            None if self.may_disturb(context.now) => self.remove(pod, context, &mut decision),
            None => return decision,
        };
        self.roster.report.waiting.insert(key.clone(), hold);
        decision
    }

    fn remove(&mut self, pod: &Pod, context: &Context, decision: &mut Decision) -> Hold {
        let refused = context.refusal.filter(|refusal| !refusal.has_cause("DisruptionBudget"));
        let refused = refused.map(|refusal| Hold::Refused { answer: refusal.message.clone() });
        let budget = budget_hold(context.view, pod).filter(|_| !self.options.disable_eviction);
        let budget = self.until_retry(pod, budget, context, decision);
        let hold = self.surge_hold(context.view, pod, decision).or(budget).unwrap_or_else(|| {
            decision.write(self.removal(pod));
            Hold::Evicting
        });
        if decision.steps.is_empty() {
            return hold;
        }
        self.roster.note_removal(pod);
        refused.unwrap_or(hold)
    }

    /// kubectl does not watch budgets, so one that has held a pod holds it until the next try.
    fn until_retry(
        &mut self,
        pod: &Pod,
        hold: Option<Hold>,
        context: &Context,
        decision: &mut Decision,
    ) -> Option<Hold> {
        if hold.is_some() && context.view.policy != Policy::Berth {
            self.held_since.entry(pod.key.clone()).or_insert(context.now);
        } else if let Some(since) = self.held_since.get(&pod.key) {
            let waited_millis = context.now.since(*since).as_millis() as u64;
            let retry = since.plus_millis(waited_millis.next_multiple_of(KUBECTL_RETRY_MILLIS) as i64);
            if context.now < retry {
                decision.wake_by(retry);
                return self.report().waiting.get(&pod.key).cloned();
            }
            self.held_since.remove(&pod.key);
        }
        hold
    }

    fn removal(&self, pod: &Pod) -> Write {
        let grace_period_seconds = self.options.grace_seconds;
        if self.options.disable_eviction {
            return Write::delete_with(pod, DeleteOptions { grace_period_seconds, ..DeleteOptions::of(pod) });
        }
        let mut eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.key.name, "namespace": pod.key.namespace},
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        });
        eviction["deleteOptions"].set("gracePeriodSeconds", grace_period_seconds);
        Write { key: pod.key.clone(), subresource: "eviction", action: Action::Create(eviction) }
    }
}

/// Why the server would refuse an eviction now. The server still has the last word.
fn budget_hold(view: &View, pod: &Pod) -> Option<Hold> {
    let budgets: Vec<_> = view.budgets_of(pod).collect();
    match budgets[..] {
        _ if pod.phase == Phase::Pending || pod.is_finished() => None,
        [] => None,
        [budget] => (budget.charges_for(pod) && budget.allowed() <= 0).then(|| Hold::Budget {
            budget: budget.object.key.name.clone(),
            healthy: budget.status.current_healthy,
            needed: budget.status.desired_healthy,
            expected: budget.status.expected_pods,
        }),
        _ => Some(Hold::OverlappingBudgets { budgets: budgets.iter().map(|it| it.object.key.name.clone()).collect() }),
    }
}

fn shutting_down(pod: &Pod, until: Time, context: &Context, decision: &mut Decision) -> Hold {
    let node = pod.node.clone().unwrap_or_default();
    // The node ends the grace period when it has stopped the containers.
    let is_stopped = pod.is_finished() || pod.value()["metadata"]["deletionGracePeriodSeconds"].int() == 0;
    let late_from = until.plus_seconds(KILL_SECONDS);
    if is_stopped && !pod.finalizers.is_empty() {
        Hold::Finalizers { finalizers: pod.finalizers.to_vec() }
    } else if context.view.node(&node).is_none_or(|node| node.readiness == Readiness::Unknown) {
        Hold::DeadNode { node }
    } else if is_stopped && context.now < late_from {
        decision.wake_by(late_from);
        Hold::Evicting
    } else if context.now < late_from {
        decision.wake_by(late_from);
        Hold::GracePeriod { until }
    } else if pod.finalizers.is_empty() {
        Hold::Overdue { node, since: until }
    } else {
        Hold::Finalizers { finalizers: pod.finalizers.to_vec() }
    }
}

//! A Deployment's status, which `kubectl rollout status` reads.

use berth_api::{Condition, JsonExt, Time, find_condition};
use berth_view::{Context, Decision};
use serde_json::Value;

use super::Rollout;

const PROGRESSING: &str = "Progressing";
const FAILURE: &str = "ReplicaFailure";

impl Rollout<'_> {
    pub(super) fn is_complete(&self) -> bool {
        self.old.iter().all(|set| set.size == 0 && set.pods == 0)
            && self.new.as_ref().is_some_and(|new| [new.size, new.pods, new.available] == [self.replicas; 3])
    }

    pub(super) fn report(&self, status: &mut Value, context: &Context, decision: &mut Decision) {
        let total = |field: &str| self.sets().map(|set| set.value["status"][field].int()).sum::<i64>();
        for field in ["replicas", "readyReplicas", "availableReplicas"] {
            status.set_count(field, total(field));
        }
        let available = total("availableReplicas");
        status.set_count("updatedReplicas", self.new.as_ref().map_or(0, |new| new.pods));
        status.set_count("unavailableReplicas", (self.sets().map(|set| set.size).sum::<i64>() - available).max(0));
        status.set_count("observedGeneration", self.object.generation);

        let availability = if available >= self.replicas - self.max_unavailable {
            Condition::new("Available", true, "MinimumReplicasAvailable", "Deployment has minimum availability.")
        } else {
            Condition::new(
                "Available",
                false,
                "MinimumReplicasUnavailable",
                "Deployment does not have minimum availability.",
            )
        };
        set(status, &availability, false, context.now);
        self.report_progress(status, context.now, decision);

        let of_sets =
            self.sets().map(|set| find_condition(&set.value["status"], FAILURE)).filter(|it| !it.is_null()).last();
        let of_own = context
            .refusal
            .filter(|_| self.new.is_none())
            .map(|refusal| ("ReplicaSetCreateError", refusal.message.as_str()));
        match of_own.or(of_sets.map(|failure| (failure["reason"].text(), failure["message"].text()))) {
            Some((reason, message)) => set(status, &Condition::new(FAILURE, true, reason, message), false, context.now),
            None => Condition::remove_from(status, FAILURE),
        }
    }

    fn report_progress(&self, status: &mut Value, now: Time, decision: &mut Decision) {
        let before = &self.value["status"];
        let last = find_condition(before, PROGRESSING);
        let subject = match &self.new {
            Some(new) => format!("ReplicaSet {:?}", new.object.key.name),
            None => format!("Deployment {:?}", self.object.key.name),
        };
        let grew = |field: &str| status[field].int() > before[field].int();
        let old_pods = |status: &Value| status["replicas"].int() - status["updatedReplicas"].int();
        let moved = ["updatedReplicas", "readyReplicas", "availableReplicas"].into_iter().any(grew)
            || old_pods(status) < old_pods(before)
            || (grew("observedGeneration") && !decision.steps.is_empty());
        // A finished rollout stays finished when its pods fail later.
        let stays_finished = last["reason"] == "NewReplicaSetAvailable" && self.new.is_some() && old_pods(status) == 0;
        let deadline = Time::of(&last["lastUpdateTime"]).unwrap_or(now).end_of_second();
        let deadline = deadline.plus_seconds(self.value["spec"]["progressDeadlineSeconds"].int());

        let (holds, reason, words) = match last["reason"].text() {
            _ if self.is_paused() => (None, "DeploymentPaused", "is paused."),
            _ if self.is_complete() || stays_finished => {
                (Some(true), "NewReplicaSetAvailable", "has successfully progressed.")
            }
            "ReplicaSetUpdated" | "ProgressDeadlineExceeded" if !moved && now >= deadline => {
                (Some(false), "ProgressDeadlineExceeded", "has timed out progressing.")
            }
            "ProgressDeadlineExceeded" if !moved => return,
            _ => {
                decision.wake_by(deadline.max(now.plus_seconds(1)));
                (Some(true), "ReplicaSetUpdated", "is progressing.")
            }
        };
        let condition = Condition { kind: PROGRESSING, holds, reason, message: &format!("{subject} {words}") };
        set(status, &condition, moved && reason == "ReplicaSetUpdated", now);
    }
}

/// `lastUpdateTime` moves when the reason changes, or when `refresh` says so.
fn set(status: &mut Value, condition: &Condition, refresh: bool, now: Time) {
    let refresh = refresh || find_condition(status, condition.kind)["reason"] != condition.reason;
    let written = condition.set_in(status, now);
    if refresh {
        written.set("lastUpdateTime", now);
    }
}

//! A Job's status, which `kubectl wait` reads.

use berth_api::{Condition, JsonExt, Notice, Time};
use serde_json::{Value, json};

use super::Job;
use super::policy::Verdict;
use super::tally::Tally;
use super::tracking::is_tracked;

/// The reason of an Event is a constant. Another writer of the status may have given any.
const FAILURE_REASONS: [&str; 5] =
    ["BackoffLimitExceeded", "DeadlineExceeded", "FailedIndexes", "MaxFailedIndexesExceeded", "PodFailurePolicy"];

impl Job<'_> {
    /// The new status, and the Event for the turn that it takes, if any.
    pub(super) fn report(&self, tally: &Tally, verdict: Option<&Verdict>) -> (Value, Option<Notice>) {
        let mut status = self.counts(tally);
        if !self.is_suspended() {
            status.or_set("startTime", self.now);
        }
        let notice = match verdict {
            Some(verdict) => self.conclude(verdict, &mut status),
            None => self.follow_suspension(&mut status),
        };
        (status, notice)
    }

    fn counts(&self, tally: &Tally) -> Value {
        let (mut status, mut uncounted) = (self.status.clone(), json!({}));
        for (name, counter) in [("succeeded", &tally.succeeded), ("failed", &tally.failed)] {
            status.set_count(name, counter.counted);
            counter.listed.iter().for_each(|uid| uncounted.push_to(name, *uid));
        }
        status.set("uncountedTerminatedPods", uncounted);
        status.set_count("active", self.active().count() as i64);
        status.set("ready", self.active().filter(|pod| pod.is_healthy()).count());
        status.set("terminating", self.terminating().count());
        status.set("completedIndexes", Some(tally.completed_indexes.to_string()).filter(|list| !list.is_empty()));
        status.set("failedIndexes", self.spec.get("backoffLimitPerIndex").map(|_| tally.failed_indexes.to_string()));
        status
    }

    fn follow_suspension(&self, status: &mut Value) -> Option<Notice> {
        let (event, reason, message) = match (self.holds("Suspended"), self.is_suspended()) {
            (false, true) => ("Suspended", "JobSuspended", "Job suspended"),
            (true, false) => {
                status.set("startTime", self.now);
                ("Resumed", "JobResumed", "Job resumed")
            }
            _ => return None,
        };
        self.set(status, &Condition::new("Suspended", self.is_suspended(), reason, message));
        Some(Notice::normal(self.object, event, message))
    }

    /// Announces the verdict at once, and the end when every pod has stopped and is counted.
    fn conclude(&self, verdict: &Verdict, status: &mut Value) -> Option<Notice> {
        let Verdict { is_success, reason, message } = verdict;
        let (herald, end) = if *is_success { ("SuccessCriteriaMet", "Complete") } else { ("FailureTarget", "Failed") };
        if !self.holds(herald) {
            self.set(status, &Condition::new(herald, true, reason, message));
        }
        if self.pods.iter().any(|pod| !pod.is_finished() || is_tracked(pod)) {
            return None;
        }
        self.set(status, &Condition::new(end, true, reason, message));
        status.or_set("startTime", self.now);
        if *is_success {
            status.set("completionTime", Time::of(&status["startTime"]).unwrap_or_default().max(self.now));
            return Some(Notice::normal(self.object, "Completed", "Job completed"));
        }
        let reason = FAILURE_REASONS.into_iter().find(|known| known == reason).unwrap_or("Failed");
        Some(Notice::warning(self.object, reason, message))
    }

    fn set(&self, status: &mut Value, condition: &Condition) {
        condition.set_in(status, self.now).set("lastProbeTime", self.now);
    }
}

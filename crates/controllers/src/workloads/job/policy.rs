//! What a failed pod means for its Job, and when the Job has succeeded or failed.

use berth_api::{JsonExt, Time, find_condition};
use berth_view::Pod;
use serde_json::Value;

use super::Job;
use super::indexes::Indexes;
use super::tally::Tally;

#[derive(PartialEq)]
pub enum Action {
    Count,
    Ignore,
    FailIndex,
    FailJob(String),
}

/// How the Job will end, once its pods have stopped.
#[derive(Clone)]
pub struct Verdict {
    pub is_success: bool,
    pub reason: String,
    pub message: String,
}

impl Verdict {
    fn new(is_success: bool, reason: &str, message: &str) -> Self {
        Self { is_success, reason: reason.into(), message: message.into() }
    }

    pub fn stored(status: &Value) -> Option<Self> {
        [(true, "SuccessCriteriaMet"), (false, "FailureTarget")].into_iter().find_map(|(is_success, kind)| {
            let it = find_condition(status, kind);
            (it["status"] == "True").then(|| Self::new(is_success, it["reason"].text(), it["message"].text()))
        })
    }
}

pub fn container_statuses(pod: &Value) -> impl Iterator<Item = &Value> {
    ["containerStatuses", "initContainerStatuses"].into_iter().flat_map(|list| pod["status"][list].items())
}

impl Job<'_> {
    /// What the first rule of the pod failure policy that matches says.
    pub(super) fn action_on(&self, pod: &Value) -> Action {
        for (number, rule) in self.spec["podFailurePolicy"]["rules"].items().iter().enumerate() {
            let Some(cause) = match_exit_code(&rule["onExitCodes"], pod).or_else(|| match_condition(rule, pod)) else {
                continue;
            };
            return match rule["action"].text() {
                "Ignore" => Action::Ignore,
                "FailIndex" => Action::FailIndex,
                "FailJob" => Action::FailJob(format!("{cause} matching FailJob rule at index {number}")),
                _ => Action::Count,
            };
        }
        Action::Count
    }

    /// The clock stands still while the Job is suspended, and starts again when it resumes.
    pub(super) fn deadline(&self) -> Option<Time> {
        let started =
            Time::of(&self.status["startTime"]).filter(|_| !self.is_suspended() && !self.holds("Suspended"))?;
        Some(started.end_of_second().plus_seconds(self.spec["activeDeadlineSeconds"].as_i64()?))
    }

    pub(super) fn judge(&self, tally: &Tally) -> Option<Verdict> {
        let failure = self.failure(tally).map(|(reason, message)| Verdict::new(false, reason, message));
        failure.or_else(|| self.success(tally))
    }

    fn failure<'t>(&self, tally: &'t Tally) -> Option<(&'static str, &'t str)> {
        let (limit, failed_indexes) = (self.spec["backoffLimit"].int(), tally.failed_indexes.count());
        Some(if let Some(why) = &tally.fatal {
            ("PodFailurePolicy", why)
        } else if tally.failed.total() > limit || self.restarts() >= limit.max(1) {
            ("BackoffLimitExceeded", "Job has reached the specified backoff limit")
        } else if self.deadline().is_some_and(|deadline| self.now >= deadline) {
            ("DeadlineExceeded", "Job was active longer than specified deadline")
        } else if self.spec["maxFailedIndexes"].as_i64().is_some_and(|most| failed_indexes > most) {
            ("MaxFailedIndexesExceeded", "Job has exceeded the specified maximal number of failed indexes")
        } else if failed_indexes > 0 && failed_indexes + tally.succeeded.total() >= self.spec["completions"].int() {
            ("FailedIndexes", "Job has failed indexes")
        } else {
            return None;
        })
    }

    /// With `restartPolicy: OnFailure` a pod never fails, so its restarts count instead.
    fn restarts(&self) -> i64 {
        let spec = &self.spec["template"]["spec"];
        let of_pod = |pod: &Pod| match spec["initContainers"] {
            Value::Null => pod.restarts,
            _ => container_statuses(&pod.content()).map(|container| container["restartCount"].int()).sum(),
        };
        self.active().filter(|_| spec["restartPolicy"] == "OnFailure").map(of_pod).sum()
    }

    fn success(&self, tally: &Tally) -> Option<Verdict> {
        let (completions, completed) = (&self.spec["completions"], &tally.completed_indexes);
        let is_met = |rule: &Value| match rule.get("succeededIndexes") {
            Some(list) => {
                let listed = Indexes::parse(list, completions.int());
                listed.count_shared_with(completed) >= rule["succeededCount"].as_i64().unwrap_or(listed.count()).max(1)
            }
            None => completed.count() >= rule["succeededCount"].int().max(1),
        };
        if let Some(number) = self.spec["successPolicy"]["rules"].items().iter().position(is_met) {
            return Some(Verdict::new(true, "SuccessPolicy", &format!("Matched rules at index {number}")));
        }
        let is_done = tally.succeeded.total() >= completions.as_i64().unwrap_or(1) && self.active().next().is_none();
        is_done.then(|| Verdict::new(true, "CompletionsReached", "Reached expected number of succeeded pods"))
    }
}

fn full_name(pod: &Value) -> String {
    format!("{}/{}", pod["metadata"]["namespace"].text(), pod["metadata"]["name"].text())
}

fn match_exit_code(codes: &Value, pod: &Value) -> Option<String> {
    container_statuses(pod).filter(|_| !codes.is_null()).find_map(|container| {
        let (name, code) = (&container["name"], &container["state"]["terminated"]["exitCode"]);
        let matches = code.int() != 0
            && codes.get("containerName").is_none_or(|wanted| wanted == name)
            && codes["values"].items().contains(code) == (codes["operator"] == "In");
        matches.then(|| format!("Container {} for pod {} failed with exit code {code}", name.text(), full_name(pod)))
    })
}

fn match_condition(rule: &Value, pod: &Value) -> Option<String> {
    let holds = |it: &&Value| find_condition(&pod["status"], it["type"].text())["status"] == it["status"];
    let pattern = rule["onPodConditions"].items().iter().find(holds)?;
    Some(format!("Pod {} has condition {}", full_name(pod), pattern["type"].text()))
}

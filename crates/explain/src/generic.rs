//! Kinds that have no rules of their own. They are judged by the conventions of `status`, and by what they own.

use berth_api::resource::{API_SERVICES, PODS, SERVICES};
use berth_api::{JsonExt, Key, Time};
use serde_json::Value;

use crate::inquiry::{Inquiry, Report, Subject};
use crate::words::{self, clip, mentions};
use crate::{Cause, Finding, Verdict};

/// How the types of conditions end, by what True means.
const BAD_ENDINGS: [&str; 12] = [
    "degraded",
    "failed",
    "failing",
    "failure",
    "stalled",
    "error",
    "errors",
    "denied",
    "invalid",
    "unhealthy",
    "unavailable",
    "notready",
];
const GOOD_ENDINGS: [&str; 14] = [
    "ready",
    "available",
    "healthy",
    "established",
    "accepted",
    "synced",
    "succeeded",
    "success",
    "reconciled",
    "programmed",
    "resolvedrefs",
    "admitted",
    "valid",
    "allowed",
];
const BAD_PHASES: [&str; 7] = ["fail", "error", "degraded", "lost", "invalid", "unhealthy", "notready"];
const BUSY_PHASES: [&str; 7] =
    ["pending", "creating", "provisioning", "progressing", "initializing", "installing", "waiting"];
/// How long a Warning counts for an object that shows no status.
const WARNING_SECONDS: i64 = 600;

fn is_bad(condition: &Value) -> bool {
    let kind = condition["type"].text();
    // "NoErrors" is good when it holds.
    if kind.strip_prefix("No").is_some_and(|rest| rest.starts_with(char::is_uppercase)) {
        return false;
    }
    let kind = kind.to_lowercase();
    // That there is nothing newer is no fault.
    if ["updateavailable", "updatesavailable", "upgradeavailable"].iter().any(|ending| kind.ends_with(ending)) {
        return false;
    }
    match BAD_ENDINGS.iter().any(|ending| kind.ends_with(ending)) {
        true => condition["status"] == "True",
        false => GOOD_ENDINGS.iter().any(|ending| kind.ends_with(ending)) && condition["status"] != "True",
    }
}

impl Inquiry<'_> {
    pub fn any_kind(&mut self, subject: &Subject) -> Report {
        let own = self.own_complaint(subject);
        let mut below = self.parts(subject);
        if own.is_some() && subject.key.resource == API_SERVICES {
            let service = &subject.spec()["service"];
            let key = Key::new(SERVICES, service["namespace"].text(), service["name"].text());
            below.extend(service.is_object().then(|| self.backend(&key, "spec.service")).into_iter().flatten());
        }
        match own {
            Some(own) if below.is_empty() => Report::new("is not ready", [own]),
            Some(own) => Report::new(format!("reports that {}", own.reason), below),
            None if below.is_empty() => self.without_complaint(subject),
            None => Report::new("has a part that is not ready", below),
        }
    }

    /// What holds up the objects that it owns.
    fn parts(&mut self, subject: &Subject) -> Vec<Finding> {
        let view = self.view;
        let others = view.dependents(&subject.uid).filter(|object| object.key.resource != PODS);
        let mut findings = self.blockers(others.map(|object| &object.key));
        findings.extend(self.among(self.pods_of(subject).filter(|pod| !pod.is_finished())));
        findings
    }

    /// What its status says is wrong.
    pub fn own_complaint(&mut self, subject: &Subject) -> Option<Finding> {
        let status = subject.status();
        // Gateways and Routes have conditions for each parent.
        let nested = ["parents", "ingress", "listeners"].into_iter().flat_map(|list| status[list].items());
        let conditions = nested.chain([status]).flat_map(|part| part["conditions"].items());
        let mut bad: Vec<_> = conditions.filter(|condition| is_bad(condition)).collect();
        if subject.when("Ready", "True").is_some() {
            bad.retain(|condition| condition["status"] == "True");
        }
        bad.sort_by_key(|condition| (condition["status"] == "Unknown", condition["message"].text().is_empty()));
        let mut phases =
            [&status["phase"], &status["state"], &status["health"]["status"]].into_iter().map(JsonExt::text);
        let phase = phases.find(|phase| mentions(phase, &BAD_PHASES) || mentions(phase, &BUSY_PHASES));
        let finding = match (bad.split_first(), phase) {
            (Some((first, others)), _) => Finding::new(Cause::ConditionFailing, words::condition(first))
                .citing(others.iter().take(3).map(|condition| words::condition(condition))),
            (None, Some(phase)) => {
                let is_busy = !mentions(phase, &BAD_PHASES);
                let cause = if is_busy { Cause::InProgress } else { Cause::ConditionFailing };
                Finding::new(cause, format!("its status is {}", clip(phase)))
                    .waiting_if(is_busy && self.is_recent(subject.created))
                    .citing(["reason", "message", "errorMessage", "error"].map(|field| status[field].text()))
            }
            (None, None) => return self.unobserved(subject),
        };
        let warning = self.events.of(subject).warning().map(|event| event.line());
        Some(
            finding
                .citing(warning)
                .fix_by("Its controller knows more; see what it recorded.", subject.reference.kubectl("describe")),
        )
    }

    /// The finding for an object whose controller has not seen its spec.
    pub fn unobserved(&self, subject: &Subject) -> Option<Finding> {
        let seen = subject.status()["observedGeneration"].as_i64().filter(|seen| *seen < subject.generation)?;
        let reason = format!("its controller has seen generation {seen}, and it is at {}", subject.generation);
        Some(self.silent_controller(reason, subject.created).likely_if(true))
    }

    pub fn silent_controller(&self, reason: impl Into<String>, since: Time) -> Finding {
        Finding::new(Cause::ControllerSilent, reason)
            .waiting_if(self.is_recent(since))
            .fix("If this lasts, check that its controller runs, and read the controller's log.")
    }

    fn without_complaint(&mut self, subject: &Subject) -> Report {
        let conditions = subject.status()["conditions"].items().iter();
        let holding: Vec<_> = conditions.filter(|it| it["status"] == "True").map(|it| it["type"].text()).collect();
        if !holding.is_empty() {
            return Report::healthy(format!("reports {}", words::list(holding)));
        }
        let history = self.events.of(subject);
        if let Some(event) = history.warning().filter(|event| self.now < event.time.plus_seconds(WARNING_SECONDS)) {
            return Report::new(
                "has a recent warning",
                [Finding::new(Cause::WarningEvents, clip(&event.line())).warning()],
            );
        }
        let kind = self.view.kinds.by_resource(&subject.key.resource);
        let expects_status = kind.is_some_and(|kind| kind.custom.is_some() && kind.subresources.contains(&"status"));
        if expects_status && subject.status().entries().next().is_none() {
            let finding =
                Finding::new(Cause::NoStatus, "no controller has written its status").verdict(Verdict::Unknown);
            return Report::new(
                "cannot be judged",
                [finding.fix("If it should have one, check that its operator runs.")],
            );
        }
        Report::healthy("reports nothing wrong")
    }
}

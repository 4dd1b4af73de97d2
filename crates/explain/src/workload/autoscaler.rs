//! HorizontalPodAutoscalers.

use berth_api::JsonExt;

use crate::inquiry::{Inquiry, Report, Subject};
use crate::words::{self, count, mentions};
use crate::{Cause, Finding};

impl Inquiry<'_> {
    pub fn autoscaler(&mut self, subject: &Subject) -> Report {
        let target = self.referent(subject, &subject.spec()["scaleTargetRef"]);
        if let Some(key) = target.as_ref().filter(|key| self.lacks(key)) {
            return Report::new("cannot scale", [self.missing(Cause::TargetMissing, key, "spec.scaleTargetRef")]);
        }
        let mut findings = self.blockers(&target);
        if let Some(failure) = subject.when("AbleToScale", "False") {
            findings.push(
                Finding::new(Cause::TargetMissing, words::condition(failure)).fix("Correct spec.scaleTargetRef."),
            );
        } else if let Some(failure) = subject.when("ScalingActive", "False") {
            let said = failure["message"].text();
            let finding = if failure["reason"] == "ScalingDisabled" {
                Finding::new(Cause::ScaledToZero, "its target is scaled to zero")
                    .warning()
                    .fix("Scale the target to 1 or more.")
            } else if mentions(said, &["missing request", "no request"]) {
                Finding::new(Cause::MetricsUnavailable, "utilization is a share of requests, and its pods have none")
                    .fix("Set resources.requests in every container of the target.")
            } else {
                Finding::new(Cause::MetricsUnavailable, "it cannot read its metric")
                    .fix("Check that the metrics API is served, and knows that metric.")
            };
            findings.push(finding.citing([said]));
        } else if subject.when("ScalingLimited", "True").is_some_and(|limit| limit["reason"] == "TooManyReplicas") {
            let reason = format!("it wants more than its maximum of {}", subject.spec()["maxReplicas"]);
            findings.push(Finding::new(Cause::ScalingLimited, reason).warning().fix("Raise spec.maxReplicas."));
        }
        match findings.is_empty() {
            true => Report::healthy(format!(
                "holds its target at {}",
                count(subject.status()["currentReplicas"].int(), "replica")
            )),
            false => Report::new("cannot follow the load", findings),
        }
    }
}

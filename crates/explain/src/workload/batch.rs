//! Jobs and CronJobs.

use berth_api::resource::{JOBS, PODS};
use berth_api::{JsonExt, Time};
use berth_view::Phase;
use serde_json::json;

use crate::inquiry::{Inquiry, Report, Subject};
use crate::words::{self, clip, count};
use crate::{Cause, Finding};

impl Inquiry<'_> {
    pub fn job(&mut self, subject: &Subject) -> Report {
        if subject.when("Complete", "True").or(subject.when("SuccessCriteriaMet", "True")).is_some() {
            return Report::healthy("has completed");
        } else if let Some(failure) = subject.when("Failed", "True").or(subject.when("FailureTarget", "True")) {
            return self.failed_job(subject, failure);
        } else if subject.spec()["suspend"].flag() {
            return Report::new("runs no pods", [suspended(subject)]);
        }
        let (spec, status) = (subject.spec(), subject.status());
        let active: Vec<_> = self.pods_of(subject).filter(|pod| !pod.is_finished()).collect();
        let remaining =
            spec["completions"].as_i64().map_or(i64::MAX, |all| all.saturating_sub(status["succeeded"].int()));
        let lacking = spec["parallelism"].as_i64().unwrap_or(1).min(remaining).saturating_sub(active.len() as i64);
        let refusals = if lacking > 0 { self.refusal(subject, lacking) } else { Vec::new() };
        if !refusals.is_empty() {
            return Report::new("cannot create pods", refusals);
        }
        let mut findings = self.among(active.iter().copied());
        if findings.iter().all(|finding| finding.cause == Cause::Starting) && !active.iter().any(|pod| pod.is_healthy())
        {
            findings.splice(..0, self.last_failure(subject));
        }
        if findings.is_empty() && active.is_empty() {
            findings.push(match spec["parallelism"] == 0 {
                true => Finding::new(Cause::ScaledToZero, "its parallelism is 0").fix("Raise spec.parallelism."),
                false => self.unexplained(subject, &[], &[PODS]),
            });
        }
        Report::new(
            if findings.is_empty() {
                format!("is running {}", count(active.len(), "pod"))
            } else {
                "has not completed".into()
            },
            findings,
        )
    }

    fn failed_job(&mut self, subject: &Subject, failure: &serde_json::Value) -> Report {
        if failure["reason"] == "DeadlineExceeded" {
            let reason = format!("it did not finish within {}s", subject.spec()["activeDeadlineSeconds"]);
            let finding = Finding::new(Cause::DeadlineExceeded, reason)
                .citing(self.events.of(subject).latest(&["FailedCreate"]).map(|event| event.line()))
                .fix("Make it again with a higher spec.activeDeadlineSeconds.");
            return Report::new("has failed", [finding]);
        }
        let mut findings = self.last_failure(subject);
        if findings.is_empty() {
            let finding = Finding::new(Cause::JobFailed, words::condition(failure));
            findings.push(finding.fix("Its pods are gone. With restartPolicy Never they stay, with their logs."));
        }
        Report::new(format!("has failed ({})", failure["reason"].text()), findings)
    }

    fn last_failure(&mut self, job: &Subject) -> Vec<Finding> {
        let failed = self
            .pods_of(job)
            .filter(|pod| pod.phase == Phase::Failed && !pod.is_deleting())
            .max_by_key(|pod| pod.created);
        failed.map(|pod| self.follow(&pod.key)).unwrap_or_default()
    }

    pub fn cron_job(&mut self, subject: &Subject) -> Report {
        if subject.spec()["suspend"].flag() {
            return Report::new("starts no Jobs", [suspended(subject)]);
        }
        let latest =
            self.view.dependents(&subject.uid).filter(|it| it.key.resource == JOBS).max_by_key(|job| job.created);
        let findings = self.blockers(latest.map(|job| &job.key));
        if !findings.is_empty() {
            return Report::new("has trouble with its latest Job", findings);
        }
        let last_run = Time::of(&subject.status()["lastScheduleTime"]);
        let history = self.events.of(subject);
        let reasons = [
            "FailedCreate",
            "MissSchedule",
            "TooManyMissedTimes",
            "UnparseableSchedule",
            "UnknownTimeZone",
            "JobAlreadyActive",
        ];
        let Some(event) =
            history.latest(&reasons).filter(|event| last_run.is_none_or(|run| event.time >= run.plus_seconds(30)))
        else {
            return Report::healthy(
                last_run.map_or("has not been due yet".into(), |time| format!("last ran {} ago", self.age(time))),
            );
        };
        let findings = match event.reason.as_str() {
            "FailedCreate" => self.interpret(subject, &event.message, 1),
            _ => vec![
                Finding::new(Cause::ScheduleMissed, clip(&event.message))
                    .fix("Check its schedule, concurrencyPolicy and startingDeadlineSeconds."),
            ],
        };
        Report::new("has missed a run", findings)
    }
}

fn suspended(subject: &Subject) -> Finding {
    Finding::new(Cause::Suspended, "it is suspended")
        .warning()
        .fix_by("Resume it.", subject.reference.merge(json!({"spec": {"suspend": false}})))
}

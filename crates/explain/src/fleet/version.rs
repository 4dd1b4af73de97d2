//! The ClusterVersion, and OpenShift's ClusterOperators behind it.

use berth_api::resource::{DAEMON_SETS, DEPLOYMENTS, MACHINE_CONFIG_POOLS};
use berth_api::{JsonExt, Key};

use super::CLUSTER_OPERATORS;
use crate::inquiry::{Inquiry, Report, Subject};
use crate::words::{self, clip};
use crate::{Cause, Finding, Verdict};

impl Inquiry<'_> {
    pub fn cluster_version(&mut self, subject: &Subject) -> Report {
        if let Some(refusal) = subject.when("ReleaseAccepted", "False") {
            let finding = Finding::new(Cause::ReleaseRejected, words::condition(refusal))
                .fix("Correct or remove spec.desiredUpdate.");
            return Report::new("does not accept its release", [finding]);
        }
        let (view, status) = (self.view, subject.status());
        let (failing, progressing) = (subject.when("Failing", "True"), subject.when("Progressing", "True"));
        let version =
            status["desired"]["version"].as_str().or(status["history"][0]["version"].as_str()).unwrap_or("its release");
        let Some(said) = failing.or(progressing).or(subject.when("Available", "False")) else {
            return Report::healthy(format!("is at {version}"));
        };
        let awaited = status["waitingOn"]
            .items()
            .iter()
            .map(|it| Key::new(it["resource"].text(), it["namespace"].text(), it["name"].text()));
        let mut keys: Vec<_> = awaited.collect();
        // Those that it names come first.
        let mut operators: Vec<_> = view.list(CLUSTER_OPERATORS, "").map(|operator| operator.key.clone()).collect();
        operators.sort_by_key(|key| !said["message"].text().contains(key.name.as_str()));
        keys.extend(operators);
        let mut findings = self.blockers(&keys);
        if findings.is_empty() {
            findings = self.blockers(view.list(MACHINE_CONFIG_POOLS, "").map(|pool| &pool.key));
        }
        let is_explained = findings.iter().any(|finding| finding.verdict == Verdict::Broken);
        match failing {
            Some(failing) if !is_explained => {
                findings.push(
                    Finding::new(Cause::ConditionFailing, words::condition(failing))
                        .fix("Correct what the message names."),
                );
            }
            _ if findings.is_empty() => {
                findings.push(Finding::new(Cause::InProgress, clip(said["message"].text())).waiting_if(true))
            }
            _ => findings = findings.into_iter().map(|finding| finding.citing([words::condition(said)])).collect(),
        }
        Report::new(
            if progressing.is_some() {
                format!("has not reached {version}")
            } else {
                format!("is failing at {version}")
            },
            findings,
        )
    }

    pub fn cluster_operator(&mut self, subject: &Subject) -> Report {
        let bad = subject.when("Available", "False").or(subject.when("Degraded", "True"));
        let Some(said) = bad.or(subject.when("Progressing", "True")) else { return Report::healthy("is available") };
        let view = self.view;
        let related = subject.status()["relatedObjects"].items().iter().filter(|it| it["resource"] == "namespaces");
        let workloads = related
            .flat_map(|it| [DEPLOYMENTS, DAEMON_SETS].map(|resource| view.list(resource, it["name"].text())))
            .flatten();
        let pools = view.list(MACHINE_CONFIG_POOLS, "").filter(|_| subject.key.name == "machine-config");
        let behind = self.blockers(pools.chain(workloads).map(|object| &object.key));
        let mut findings: Vec<_> = behind.into_iter().map(|finding| finding.citing([words::condition(said)])).collect();
        if findings.is_empty() {
            let cause = if bad.is_some() { Cause::ConditionFailing } else { Cause::InProgress };
            findings.push(
                Finding::new(cause, words::condition(said)).waiting_if(bad.is_none()).fix("Read the operator's log."),
            );
        }
        let state = match said["type"].text() {
            "Available" => "is not available",
            "Degraded" => "is degraded",
            _ => "is still updating",
        };
        Report::new(state, findings)
    }
}

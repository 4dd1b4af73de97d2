//! Pods that are terminating, or have failed.

use berth_api::JsonExt;
use berth_view::Pod;

use super::Case;
use crate::inquiry::{Inquiry, Report, Subject};
use crate::words::{self, between, clip, list, mentions, span};
use crate::{Cause, Finding};

/// How long after the grace period a node may take to report the end.
const REPORT_SECONDS: i64 = 10;

impl Inquiry<'_> {
    pub(super) fn terminating(&mut self, subject: &Subject, pod: &Pod) -> Report {
        let (until, grace) =
            (pod.deletion.unwrap_or(self.now), subject.value["metadata"]["deletionGracePeriodSeconds"].as_i64());
        // The node ends the grace period when it has stopped the containers.
        let node =
            pod.node.as_deref().filter(|_| grace != Some(0) && (!pod.is_finished() || pod.finalizers.is_empty()));
        let mut findings = match node.map(|node| (node, self.node_outage(node))) {
            None => self.deletion(subject).findings,
            Some((_, Some(outage))) => vec![outage],
            Some(_) if self.now < until.plus_seconds(REPORT_SECONDS) => {
                vec![self.in_grace(subject, grace.unwrap_or(0))]
            }
            Some(_) if !pod.finalizers.is_empty() && running(subject).is_empty() => self.deletion(subject).findings,
            Some((node, None)) => {
                let reason = format!("node {node} should have stopped it {} ago", self.age(until));
                let finding = Finding::new(Cause::StopOverdue, reason)
                    .citing(
                        self.events
                            .of(subject)
                            .latest(&["FailedKillPod", "FailedPreStopHook"])
                            .map(|event| event.line()),
                    )
                    .fix("Read the agent's log on that node: a process or a mount may hang.");
                [finding]
                    .into_iter()
                    .chain((0..pod.finalizers.len()).flat_map(|index| self.finalizer(subject, index)))
                    .collect()
            }
        };
        if let Some(disruption) = subject.when("DisruptionTarget", "True") {
            findings = findings.into_iter().map(|finding| finding.citing([words::condition(disruption)])).collect();
        }
        Report::new("is terminating", findings)
    }

    fn in_grace(&self, subject: &Subject, grace: i64) -> Finding {
        let left = span(subject.deletion.unwrap_or(self.now).since(self.now));
        let running = running(subject);
        let has_hook = subject.spec()["containers"].items().iter().any(|it| it["lifecycle"]["preStop"].is_object());
        let asked = if has_hook { "its preStop hook or SIGTERM" } else { "SIGTERM" };
        Finding::new(Cause::GracePeriod, format!("its grace period of {grace}s has {left} left"))
            .waiting_if(true)
            .citing((!running.is_empty()).then(|| format!("container {} has not exited on {asked}", list(running))))
            .citing(
                (!subject.finalizers.is_empty())
                    .then(|| format!("then it waits for the finalizer {}", list(&subject.finalizers))),
            )
            .fix(format!("Make it exit on SIGTERM, or lower {}.", self.field(subject, "terminationGracePeriodSeconds")))
            .fix_by("End it now.", format!("{} --grace-period=1", subject.reference.kubectl("delete")))
    }

    pub(super) fn failed(&mut self, case: &Case) -> Report {
        let (subject, status) = (case.subject, case.subject.status());
        let (said, disruption) = (status["message"].text(), subject.when("DisruptionTarget", "True"));
        let finding = match status["reason"].text() {
            "Evicted" => return self.evicted(case, said),
            "DeadlineExceeded" => Finding::new(
                Cause::DeadlineExceeded,
                format!("it ran for longer than {}s", subject.spec()["activeDeadlineSeconds"]),
            )
            .fix(format!("Raise {}.", self.field(subject, "activeDeadlineSeconds"))),
            "Terminated" | "Shutdown" | "NodeShutdown" | "NodeLost" | "Preempting" => ousted(subject, clip(said)),
            "" => match disruption {
                Some(disruption) => ousted(subject, words::condition(disruption)),
                None => return Report::new("has failed", self.failed_containers(case)),
            },
            reason => {
                let fix = match reason.starts_with("OutOf") {
                    true => format!(
                        "Lower its requests. If {} is set, leave it out so that the scheduler picks a node.",
                        self.field(subject, "nodeName")
                    ),
                    false => {
                        "Correct what the node names, or let the scheduler pick another node, and create the pod again."
                            .into()
                    }
                };
                let reason = format!("node {} refused it ({reason})", case.pod.node.as_deref().unwrap_or_default());
                Finding::new(Cause::NodeRejected, reason).citing([said]).fix(fix)
            }
        };
        Report::new("has failed", [finding])
    }

    fn failed_containers(&mut self, case: &Case) -> Vec<Finding> {
        let ended = case.containers.iter().map(|container| (container, &container.status["state"]["terminated"]));
        let failed = ended.filter(|(_, end)| end["exitCode"].int() != 0);
        let mut findings: Vec<_> = failed.map(|(container, end)| self.exit(case, container, end)).collect();
        if findings.is_empty() {
            let finding = Finding::new(Cause::ConditionFailing, "no container records why");
            findings.push(finding.citing(case.history.warning().map(|event| event.line())));
        }
        findings
    }

    fn evicted(&mut self, case: &Case, said: &str) -> Report {
        let field = |path: &str| self.field(case.subject, path);
        let finding = match between(said, "low on resource: ", ".") {
            _ if mentions(said, &["emptydir"]) => {
                Finding::new(Cause::Evicted, "it outgrew the size limit of an emptyDir volume")
                    .fix(format!("Raise {}, or write less there.", field("volumes[*].emptyDir.sizeLimit")))
            }
            Some(resource) => Finding::new(
                Cause::Evicted,
                format!("node {} ran low on {resource}", case.pod.node.as_deref().unwrap_or_default()),
            )
            .fix(format!(
                "Set {} to what it really uses: pods above their requests go first.",
                field("containers[*].resources.requests")
            )),
            None if mentions(said, &["ephemeral"]) => {
                Finding::new(Cause::Evicted, "it wrote more to disk than its limit")
                    .fix(format!("Raise {}.", field("containers[*].resources.limits.ephemeral-storage")))
            }
            None => Finding::new(Cause::Evicted, "its node was under pressure").fix("Relieve the node."),
        };
        let pressure = case
            .pod
            .node
            .as_ref()
            .and_then(|node| self.node_ailment(node))
            .filter(|it| it.cause == Cause::NodePressure);
        let finding = finding.citing([said]).citing(pressure.map(|it| format!("on the node, still, {}", it.reason)));
        // A controller has replaced it.
        Report::new(
            "was evicted",
            [if case.pod.controller().is_some_and(|it| it.kind != "Job") { finding.warning() } else { finding }],
        )
    }
}

fn running<'s>(pod: &'s Subject) -> Vec<&'s str> {
    let statuses =
        ["containerStatuses", "initContainerStatuses"].into_iter().flat_map(|list| pod.status()[list].items());
    statuses.filter(|it| it["state"]["running"].is_object()).map(|it| it["name"].text()).collect()
}

fn ousted(subject: &Subject, reason: String) -> Finding {
    Finding::new(Cause::Evicted, reason)
        .fix_by("It will not run again; remove its record.", subject.reference.kubectl("delete"))
}

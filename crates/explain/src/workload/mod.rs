//! Workloads that keep pods running.

mod autoscaler;
mod batch;
mod deployment;
mod spread;

use std::sync::Arc;

use berth_api::resource::*;
use berth_api::{JsonExt, Key, Object};
use berth_view::Pod;
use serde_json::json;

use crate::inquiry::{Inquiry, Report, Subject};
use crate::placement::near_labels;
use crate::words::{self, count};
use crate::{Cause, Finding};

fn replicas(subject: &Subject) -> i64 {
    subject.spec()["replicas"].as_i64().unwrap_or(1)
}

fn share(ready: i64, wanted: i64, what: &str) -> String {
    if wanted == 0 && ready == 0 {
        "is scaled to zero".into()
    } else {
        format!("has {ready} of {} {what}", count(wanted, "pod"))
    }
}

impl<'a> Inquiry<'a> {
    pub fn replica_set(&mut self, subject: &Subject) -> Report {
        self.keeper(subject, replicas(subject), subject.status()["readyReplicas"].int())
    }

    pub fn stateful_set(&mut self, subject: &Subject) -> Report {
        let (wanted, status) = (replicas(subject), subject.status());
        let mut report = self.keeper(subject, wanted, status["readyReplicas"].int());
        let (pods, target) = (self.pods_of(subject), status["updateRevision"].text());
        let outdated: Vec<_> = pods
            .filter(|pod| {
                pod.labels.get("controller-revision-hash").is_some_and(|hash| !target.is_empty() && hash != target)
            })
            .collect();
        // It replaces no pod while one is unready, even if the new template would cure that one.
        for finding in &mut report.findings {
            let stale = finding.chain.first().filter(|link| {
                outdated.iter().any(|pod| pod.key == link.object.key() && !pod.is_healthy() && !pod.is_deleting())
            });
            let fix = stale.map(|link| crate::Fix {
                text: "The pod is of an older revision; have it made from the current one.".into(),
                command: Some(link.object.kubectl("delete")),
            });
            finding.fixes.splice(..0, fix);
        }
        if report.findings.is_empty() && !outdated.is_empty() {
            report.findings.push(held_update(subject, outdated.len() as i64));
        }
        report
    }

    pub fn daemon_set(&mut self, subject: &Subject) -> Report {
        let status = subject.status();
        let wanted = status["desiredNumberScheduled"].int();
        if wanted == 0 && status["observedGeneration"].int() > 0 {
            let finding = match self.knows(NODES, "") {
                true => self.no_daemons(subject).warning(),
                false => Self::not_captured("the nodes, to hold against its selector and tolerations"),
            };
            return Report::new("runs on no node", [finding]);
        }
        let mut report = self.keeper(subject, wanted, status["numberReady"].int());
        let outdated = wanted.saturating_sub(status["updatedNumberScheduled"].int());
        if report.findings.is_empty() && outdated > 0 && status["observedGeneration"].int() > 0 {
            report.findings.push(held_update(subject, outdated));
        }
        report
    }

    fn no_daemons(&self, subject: &Subject) -> Finding {
        let (spec, view) = (&subject.spec()["template"]["spec"], self.view);
        let nodes = view.list(NODES, "").filter_map(|object| view.node(&object.key.name));
        match nodes.map(|node| (crate::placement::unmet_rules(spec, node), node)).min_by_key(|(unmet, _)| unmet.len()) {
            None => Finding::new(Cause::NoNodes, "the cluster has no nodes"),
            Some((unmet, node)) if unmet.is_empty() => {
                Finding::new(Cause::UntoleratedTaint, "it tolerates none of the nodes that it selects")
                    .citing([format!("node {} has {}", node.name, words::list(&node.taints))])
                    .fix(format!("Add to {}.", self.field(subject, "tolerations")))
            }
            Some((unmet, _)) => near_labels(view, &unmet)
                .fix(format!("Label the nodes, or correct {}.", self.field(subject, "nodeSelector"))),
        }
    }

    /// A workload that makes its pods itself.
    fn keeper(&mut self, subject: &Subject, wanted: i64, ready: i64) -> Report {
        let pods: Vec<_> = self.pods_of(subject).filter(|pod| !pod.is_finished() || pod.is_deleting()).collect();
        let mut findings = self.among(pods.iter().copied().filter(|pod| ready < wanted || !pod.is_deleting()));
        let state = share(ready, wanted, "ready");
        if ready >= wanted {
            findings.extend(self.unobserved(subject));
            return self.settled(state, findings, if subject.key.resource == DAEMON_SETS { &[] } else { &pods });
        }
        let refusals = self.shortfall(subject, wanted);
        if !refusals.is_empty() {
            return Report::new(format!("{state}, and cannot create more"), refusals.into_iter().chain(findings));
        }
        if findings.is_empty() {
            findings.push(self.unexplained(subject, &pods, &[PODS]));
        }
        Report::new(state, findings)
    }

    /// Why it has fewer pods than it wants, if the server refused them or its node keeps failing them.
    fn shortfall(&mut self, subject: &Subject, wanted: i64) -> Vec<Finding> {
        let lacking = wanted.saturating_sub(self.pods_of(subject).filter(|pod| pod.is_active()).count() as i64);
        if lacking <= 0 {
            return Vec::new();
        }
        let refusals = self.refusal(subject, lacking);
        let failed = self.pods_of(subject).filter(|pod| pod.is_finished()).max_by_key(|pod| pod.created);
        match failed.filter(|pod| refusals.is_empty() && self.is_recent(pod.created)) {
            Some(pod) => self.follow(&pod.key),
            None => refusals,
        }
    }

    fn settled(&mut self, state: String, mut findings: Vec<Finding>, pods: &[&'a Arc<Pod>]) -> Report {
        if findings.is_empty() {
            findings.extend(self.unevenness(pods));
        }
        Report::new(state, findings)
    }

    /// It is short, and none of its pods is to blame.
    fn unexplained(&mut self, subject: &Subject, pods: &[&Arc<Pod>], parts: &[&str]) -> Finding {
        if let Some(resource) = parts.iter().find(|resource| !self.knows(resource, &subject.key.namespace)) {
            return Self::not_captured(&format!("its {resource}"));
        }
        let last_step = pods.iter().map(|pod| pod.ready_since.unwrap_or(pod.created)).max().unwrap_or(subject.created);
        let settling = subject.spec()["minReadySeconds"].int();
        if !pods.is_empty() && self.now < last_step.plus_seconds(settling) {
            return Finding::new(
                Cause::InProgress,
                format!("a pod counts only when it has been ready for {settling}s"),
            )
            .waiting_if(true)
            .fix("Wait, or lower spec.minReadySeconds.");
        }
        self.knows(EVENTS, &subject.key.namespace);
        let is_short = (pods.len() as i64) < replicas(subject);
        if let Some(finding) = is_short.then(|| self.quota_in_the_way(subject)).flatten() {
            return finding;
        }
        let warning = self.events.of(subject).warning().map(|event| event.line());
        self.silent_controller("its controller has not taken the next step", last_step).citing(warning)
    }

    /// The object that a reference with `apiVersion`, `kind` and `name` means.
    fn referent(&self, from: &Object, reference: &serde_json::Value) -> Option<Key> {
        let kind = self.view.kinds.by_kind(reference["apiVersion"].text(), reference["kind"].text())?;
        Some(from.key.sibling(&kind.storage, reference["name"].text()))
    }
}

fn held_update(subject: &Subject, outdated: i64) -> Finding {
    let (strategy, pods) = (&subject.spec()["updateStrategy"], count(outdated, "pod"));
    let partition = strategy["rollingUpdate"]["partition"].int();
    if strategy["type"] == "OnDelete" {
        Finding::new(Cause::UpdateHeld, format!("the strategy OnDelete leaves {pods} on an older revision"))
            .warning()
            .fix("Delete those pods.")
    } else if partition > 0 {
        let release = subject.reference.merge(json!({"spec": {"updateStrategy": {"rollingUpdate": {"partition": 0}}}}));
        Finding::new(Cause::UpdateHeld, format!("its partition of {partition} leaves {pods} on an older revision"))
            .warning()
            .fix_by("Update them all.", release)
    } else {
        Finding::new(Cause::InProgress, format!("it has yet to update {pods}")).waiting_if(true)
    }
}

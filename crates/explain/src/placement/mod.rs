//! Pods that have no node.

mod bench;
mod change;
mod naming;
mod obstacle;
mod recorded;
mod remedy;

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use berth_api::resource::*;
use berth_api::{JsonExt, Key};
use berth_view::Pod;
use berth_view::storage::{Claim, Class};
use serde_json::{Value, json};
use smol_str::SmolStr;

pub use bench::{Bench, Trial};
pub use naming::near_labels;
pub use remedy::unmet_rules;

use crate::inquiry::{Inquiry, Report, Subject};
use crate::words::list;
use crate::{Cause, Finding, Verdict};

/// Bounds the time of one question. A trial looks at every node.
const MAX_TRIALS: usize = 400;

/// What one question has learnt about the nodes.
#[derive(Default)]
pub struct Memory {
    trials: usize,
    /// By resource, then by node.
    free: BTreeMap<SmolStr, BTreeMap<SmolStr, i64>>,
}

impl Inquiry<'_> {
    pub fn pending(&mut self, subject: &Subject, pod: &Pod) -> Report {
        if pod.gated {
            let gates = list(subject.spec()["schedulingGates"].items().iter().map(|gate| gate["name"].text()));
            let finding = Finding::new(Cause::SchedulingGated, format!("it has the scheduling gate {gates}"))
                .fix("Check the controller that should remove the gate.")
                .fix_by("Let it through.", subject.reference.merge(json!({"spec": {"schedulingGates": null}})));
            return Report::new("is pending", [finding]);
        }
        let scheduler = pod.shape.scheduler.as_str();
        if !["", "default-scheduler"].contains(&scheduler) {
            self.unknowns.insert(format!("The rules of the scheduler {scheduler} are not known."));
            if subject.condition("PodScheduled").is_null() {
                let finding = Finding::new(
                    Cause::OtherScheduler,
                    format!("the scheduler that it asks for, {scheduler}, has not looked at it"),
                )
                .fix(format!("Start that scheduler, or remove {}.", self.field(pod, "schedulerName")));
                return Report::new("is pending", [finding]);
            }
        }
        let mut findings = self.claim_faults(pod);
        if findings.is_empty() {
            findings = self.preemption(pod).unwrap_or_else(|| self.without_node(subject, pod));
        }
        Report::new("is pending", findings)
    }

    /// What is wrong with the pod's claims, wherever it goes.
    pub fn claim_faults(&mut self, pod: &Pod) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (key, is_ephemeral) in pod.shape.claims(&pod.key) {
            let Some(claim) = self.view.get(&key).map(Claim::of) else {
                if self.lacks(&key) {
                    let finding = match is_ephemeral {
                        true => Finding::at(Cause::ClaimMissing, self.refer(&key), "has not been made")
                            .waiting_if(self.is_recent(pod.created)),
                        false => self.missing(
                            Cause::ClaimMissing,
                            &key,
                            &self.field(pod, "volumes[*].persistentVolumeClaim.claimName"),
                        ),
                    };
                    findings
                        .push(finding.citing(self.events.of(pod).latest(&["FailedBinding"]).map(|event| event.line())));
                }
                continue;
            };
            if claim.is_deleting() {
                let finding = Finding::at(Cause::ClaimMissing, self.refer(&key), "is being deleted");
                findings.push(finding.fix("Once it has gone, create it again."));
            } else {
                // A claim that waits for this very pod has nothing to add.
                let waits =
                    Class::of(&claim, self.view).is_some_and(|class| class.waits_for_consumer()) && pod.node.is_none();
                let own = self.blockers([&key]).into_iter();
                findings.extend(own.filter(|it| {
                    it.verdict != Verdict::Unknown
                        && !(waits && it.chain.iter().any(|link| link.object.resource == PODS))
                }));
            }
        }
        findings
    }

    fn preemption(&mut self, pod: &Pod) -> Option<Vec<Finding>> {
        let node = pod.nominated.as_ref()?;
        let victims: Vec<_> =
            self.view.pods_on(node).filter(|it| it.is_deleting() && it.shape.priority < pod.shape.priority).collect();
        let stuck: Vec<_> =
            self.among(victims.iter().copied()).into_iter().filter(|it| it.verdict == Verdict::Broken).collect();
        let last = victims.iter().filter_map(|victim| victim.deletion).max()?;
        let finding =
            Finding::new(Cause::Preempting, format!("pods of lower priority are leaving node {node} to make room"))
                .waiting_if(true)
                .citing([format!(
                    "it waits for {}, for at most {}",
                    list(victims.iter().map(|victim| victim.key.full_name())),
                    crate::words::span(last.since(self.now))
                )]);
        Some(if stuck.is_empty() { vec![finding] } else { stuck })
    }

    fn without_node(&mut self, subject: &Subject, pod: &Pod) -> Vec<Finding> {
        if !self.knows(NODES, "") {
            return vec![self.as_recorded(subject, None)];
        }
        if !self.snapshot.is_whole(PODS) {
            self.unknowns.insert(
                "Only some namespaces' pods were captured, so nodes may have less room than they seem to.".into(),
            );
        }
        let mut value = subject.value.clone();
        if pod.shape.has_claims() && !self.knows_storage(&pod.key) {
            value["spec"].unset("volumes");
        }
        match self.trial(&value) {
            Trial::Fits(node) => vec![self.as_recorded(subject, Some(&node))],
            Trial::Void => vec![self.as_recorded(subject, None)],
            Trial::Rejected(rejections) => {
                if self.is_upstream() && self.events.of(subject).latest(&["TriggeredScaleUp"]).is_some() {
                    self.unknowns.insert(
                        "An autoscaler is adding a node for a pending pod; when it will be ready is not known.".into(),
                    );
                } else if self.is_upstream() {
                    self.unknowns
                        .insert("Whether an autoscaler or a scheduler plugin would change this is not known.".into());
                }
                vec![self.obstacle(pod, &value, &rejections)]
            }
        }
    }

    fn knows_storage(&mut self, pod: &Key) -> bool {
        self.knows(PERSISTENT_VOLUME_CLAIMS, &pod.namespace) && self.knows(PERSISTENT_VOLUMES, "")
    }

    pub fn trial(&mut self, pod: &Value) -> Trial {
        self.placement.trials += 1;
        if self.placement.trials > MAX_TRIALS {
            self.unknowns
                .insert("Too many pods needed the scheduler; ask about one workload for its full answer.".into());
            return Trial::Void;
        }
        let bench = self.explainer.bench.get_or_init(|| Mutex::new(Bench::new(self.explainer)));
        bench.lock().unwrap_or_else(PoisonError::into_inner).try_pod(pod, self.now)
    }

    /// What a node has not promised to its pods.
    fn free(&mut self, node: &SmolStr, resource: &SmolStr) -> i64 {
        let view = self.view;
        *self.placement.free.entry(resource.clone()).or_default().entry(node.clone()).or_insert_with(|| {
            let requests =
                view.pods_on(node).filter(|pod| !pod.is_finished()).map(|pod| pod.shape.requests.get(resource));
            requests.fold(view.node(node).map_or(0, |node| node.allocatable.get(resource)), i64::saturating_sub).max(0)
        })
    }
}

//! Deployments and their rollouts.

use berth_api::resource::{PODS, REPLICA_SETS};
use berth_api::{JsonExt, Selector};
use berth_view::{Pod, revision_in};
use serde::Deserialize;
use serde_json::json;

use super::{replicas, share};
use crate::inquiry::{Inquiry, Report, Subject};
use crate::words::count;
use crate::{Cause, Finding, Fix, Verdict};

/// What an old pod may be keeping from a new one.
const CONTESTED: [Cause; 5] = [
    Cause::InsufficientResources,
    Cause::HostPortTaken,
    Cause::PodAntiAffinity,
    Cause::ClaimInUse,
    Cause::QuotaExceeded,
];

impl Inquiry<'_> {
    pub fn deployment(&mut self, subject: &Subject) -> Report {
        let (wanted, status) = (replicas(subject), subject.status());
        let (available, updated) = (status["availableReplicas"].int(), status["updatedReplicas"].int());
        let sets: Vec<_> = self.view.dependents(&subject.uid).filter(|it| it.key.resource == REPLICA_SETS).collect();
        let mut pods: Vec<_> = sets.iter().flat_map(|set| self.pods_of(set)).collect();
        // `kubectl get deployments,pods` leaves out the link between them.
        if sets.is_empty()
            && !self.snapshot.knows_in(REPLICA_SETS, &subject.key.namespace)
            && let Ok(selector) = Selector::deserialize(&subject.spec()["selector"])
        {
            let view = self.view;
            let selected = view.pods_matching(&subject.key.namespace, &selector).filter_map(|pod| view.pod(&pod.key));
            pods.extend(selected.filter(|pod| pod.controller().is_some_and(|owner| owner.kind == "ReplicaSet")));
        }
        pods.retain(|pod| !pod.is_finished());
        let is_rolling = status["replicas"].int() > updated;
        let is_done = !is_rolling && available >= wanted;
        let sets: Vec<_> = sets.iter().filter_map(|set| self.subject(&set.key)).collect();
        let newest = sets.iter().max_by_key(|set| revision_in(&set.value));
        // What ails an older template says nothing of the rollout that replaces it, once that has pods to ask.
        let successor = newest.filter(|set| is_rolling && replicas(set) > 0).map(|set| &set.uid);
        let matters = |pod: &Pod| match pod.is_deleting() {
            true => !is_done,
            false => successor.is_none_or(|uid| pod.controller().is_some_and(|owner| owner.uid == *uid)),
        };
        let mut findings = self.among(pods.iter().copied().filter(|pod| matters(pod)));
        if is_done {
            findings.extend(self.unobserved(subject));
            return self.settled(share(available, wanted, "available"), findings, &pods);
        }
        for set in sets.iter().filter(|set| successor.is_none_or(|uid| set.uid == *uid)) {
            let refusals = self.shortfall(set, replicas(set)).into_iter();
            findings.splice(..0, refusals.map(|finding| finding.under(set.reference.clone(), "cannot create pods")));
        }
        if findings.is_empty() && successor.is_some() {
            findings = self.among(pods.iter().copied());
        }
        if subject.spec()["paused"].flag() && (is_rolling || updated < wanted) {
            let finding = Finding::new(Cause::Paused, "it is paused")
                .fix_by("Resume it.", subject.reference.kubectl("rollout resume"));
            findings.push(if available >= wanted { finding.warning() } else { finding });
        }
        let progress = subject.condition("Progressing");
        let is_stalled = progress["reason"] == "ProgressDeadlineExceeded";
        if findings.is_empty() {
            let failure =
                subject.when("ReplicaFailure", "True").or(subject.when("Progressing", "False").filter(|_| !is_stalled));
            findings = match failure {
                Some(failure) => {
                    self.interpret(subject, failure["message"].text(), wanted.saturating_sub(status["replicas"].int()))
                }
                None => vec![self.unexplained(subject, &pods, &[REPLICA_SETS, PODS])],
            };
        }
        if !is_rolling {
            return Report::new(share(available, wanted, "available"), findings);
        }
        findings.iter_mut().for_each(|finding| advise_on_rollout(subject, finding));
        let new = newest.map_or(updated, |set| set.status()["availableReplicas"].int()).min(updated);
        let verb = if is_stalled { "has stalled in its rollout" } else { "has not finished its rollout" };
        let old = count(available.saturating_sub(new).max(0), "old pod");
        Report::new(format!("{verb}, with {new} of {} and {old} available", count(wanted, "new pod")), findings)
    }
}

fn advise_on_rollout(deployment: &Subject, finding: &mut Finding) {
    if finding.verdict != Verdict::Broken {
        return;
    }
    if CONTESTED.contains(&finding.cause) && deployment.status()["availableReplicas"].int() >= replicas(deployment) {
        let strategy = json!({"spec": {"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}}});
        let text = "If an old pod is what is in the way, let one go before a new one comes.".into();
        finding.fixes.push(Fix { text, command: Some(deployment.reference.merge(strategy)) });
    }
    if revision_in(&deployment.value) > 1 {
        let command = Some(deployment.reference.kubectl("rollout undo"));
        finding.fixes.push(Fix { text: "Go back to the revision before.".into(), command });
    }
}

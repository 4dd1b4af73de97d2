//! Many pods at once: healthy ones are skipped, and of those that are alike only one is examined.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::{Effect, Object, Time};
use berth_view::{Phase, Pod, Readiness};
use serde::Deserialize;
use smol_str::SmolStr;

use super::exit::LOOP_SECONDS;
use crate::Finding;
use crate::inquiry::Inquiry;
use crate::words::count;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Symptoms<'a> {
    /// Its controller, or the pod itself if it has none or has volumes of its own.
    family: &'a SmolStr,
    troubled_node: Option<&'a SmolStr>,
    phase: Phase,
    stage: [bool; 5],
    reasons: Vec<SmolStr>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Document {
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    reason: SmolStr,
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    state: State,
    last_state: State,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct State {
    waiting: Detail,
    terminated: Detail,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Detail {
    reason: SmolStr,
    finished_at: Option<Time>,
}

impl<'a> Inquiry<'a> {
    pub fn pods_of(&self, owner: &Object) -> impl Iterator<Item = &'a Arc<Pod>> + use<'a> {
        let view = self.view;
        view.dependents(&owner.uid).filter_map(|object| view.pod(&object.key))
    }

    /// What is wrong with any of these pods.
    pub fn among<'p>(&mut self, pods: impl IntoIterator<Item = &'p Arc<Pod>>) -> Vec<Finding> {
        let mut groups = BTreeMap::<Symptoms, (&Pod, usize)>::new();
        for pod in pods {
            let Some(symptoms) = self.symptoms(pod) else { continue };
            let (oldest, number) = groups.entry(symptoms).or_insert((pod, 0));
            *number += 1;
            if pod.created < oldest.created {
                *oldest = pod;
            }
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by_key(|(pod, number)| (std::cmp::Reverse(*number), &pod.key));
        let mut findings = Vec::new();
        for (pod, number) in groups {
            let others = (number > 1).then(|| format!("the same goes for {}", count(number - 1, "other pod")));
            findings.extend(self.follow(&pod.key).into_iter().map(|finding| finding.citing(&others)));
        }
        findings
    }

    /// `None` for a pod that is plainly healthy.
    fn symptoms<'p>(&self, pod: &'p Pod) -> Option<Symptoms<'p>> {
        let is_troubled = |name: &&SmolStr| match self.view.node(name) {
            Some(node) => {
                node.readiness != Readiness::Ready || node.taints.iter().any(|it| it.effect == Effect::NoExecute)
            }
            None => true,
        };
        let troubled_node = pod.node.as_ref().filter(is_troubled);
        let seems_well = pod.is_healthy() && troubled_node.is_none();
        if (seems_well && pod.restarts == 0) || (pod.phase == Phase::Succeeded && !pod.is_deleting()) {
            return None;
        }
        let Document { status } = pod.node.as_ref().and_then(|_| pod.decode().ok()).unwrap_or_default();
        let containers = || status.init_container_statuses.iter().chain(&status.container_statuses);
        let last_exit = containers().filter_map(|container| container.last_state.terminated.finished_at).max();
        if seems_well && last_exit.is_none_or(|time| time.plus_seconds(LOOP_SECONDS) < self.now) {
            return None;
        }
        let details = containers().flat_map(|it| [&it.state.waiting, &it.state.terminated, &it.last_state.terminated]);
        let is_overdue = pod.deletion.is_some_and(|time| time < self.now);
        Some(Symptoms {
            family: pod.shape.workload.as_ref().filter(|_| !pod.shape.has_claims()).unwrap_or(&pod.uid),
            troubled_node,
            phase: pod.phase,
            stage: [
                pod.node.is_some(),
                pod.nominated.is_some(),
                pod.ready_since.is_some(),
                pod.is_deleting(),
                is_overdue,
            ],
            reasons: details.map(|detail| detail.reason.clone()).chain([status.reason.clone()]).collect(),
        })
    }
}

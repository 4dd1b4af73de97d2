//! Which workloads end up short of ready pods, and why.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_api::resource::{CONFIG_MAPS, JOBS, NODES, SECRETS};
use berth_api::{JsonExt, Key};
use berth_view::Pod;

use crate::Blocker;
use crate::reading::{is_undecided, ready_among, touched, unschedulable};
use crate::stage::Stage;
use crate::workload::{Workload, is_fixture};

const SERVER_LABELS: [&str; 2] = ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];

/// Each workload must get back the ready pods that it had.
pub fn from_loss(stage: &Stage) -> Vec<Blocker> {
    let base = &stage.base;
    let lost = base.lost.iter().flat_map(|node| base.view.pods_on(node));
    let (owned, bare): (Vec<_>, Vec<_>) =
        lost.filter(|pod| pod.is_active() && !is_fixture(pod)).partition(|pod| pod.controller().is_some());
    let bare = bare.into_iter().map(|pod| Blocker {
        object: pod.key.full_name(),
        node: pod.node.clone(),
        reason: "Unmanaged".into(),
        message: "has no controller to replace it".into(),
        certain: true,
        ..Blocker::default()
    });
    let workloads: BTreeSet<_> = owned.into_iter().filter_map(|pod| Workload::of(&base.view, pod)).collect();
    let short = workloads.iter().filter_map(|workload| {
        let had = ready_among(&workload.pods(&base.view)).min(workload.size(stage.view()).unwrap_or(i64::MAX));
        (ready_among(&workload.pods(stage.view())) < had).then(|| shortfall(stage, workload, had))
    });
    short.chain(bare).chain(lost_quorum(stage)).collect()
}

/// Not certain, since etcd and the servers may run elsewhere too.
fn lost_quorum(stage: &Stage) -> Option<Blocker> {
    let nodes = stage.base.view.list(NODES, "");
    let servers: Vec<_> = nodes.filter(|node| SERVER_LABELS.iter().any(|key| node.labels.get(key).is_some())).collect();
    let left = servers.iter().filter(|node| stage.base.is_up(&node.key.name)).count();
    (left * 2 <= servers.len() && servers.iter().any(|node| stage.base.lost.contains(&node.key.name))).then(|| {
        Blocker {
            object: "the control plane".into(),
            reason: "ControlPlane".into(),
            message: format!("keeps {left} of its {} nodes; without a majority nothing is replaced", servers.len()),
            ..Blocker::default()
        }
    })
}

/// Each workload among `applied` that the change stirs must get all its pods ready, as `kubectl rollout status` asks.
pub fn from_change(stage: &Stage, applied: &BTreeSet<Key>) -> Vec<Blocker> {
    let view = stage.view();
    let short = touched(stage).into_iter().filter(|workload| applied.contains(&workload.key)).filter_map(|workload| {
        let pods = workload.pods(view);
        let wanted = workload.size(view).unwrap_or(0);
        let is_stuck =
            pods.iter().any(|pod| pod.is_active() && !pod.is_healthy() && stage.base.captured(pod).is_none());
        (ready_among(&pods) < wanted || is_stuck || refusal(stage, &workload).is_some())
            .then(|| shortfall(stage, &workload, wanted))
            .or_else(|| missing_source(stage, &workload))
    });
    short.collect()
}

/// Not certain, since an operator may yet make it.
fn missing_source(stage: &Stage, workload: &Workload) -> Option<Blocker> {
    let pod = workload.pods(stage.view()).into_iter().find(|pod| stage.base.captured(pod).is_none())?;
    let spec = pod.content().unset("spec");
    let mut sources = Vec::new();
    for volume in spec["volumes"].items() {
        sources.extend([(CONFIG_MAPS, &volume["configMap"]), (SECRETS, &volume["secret"])]);
    }
    for container in spec["initContainers"].items().iter().chain(spec["containers"].items()) {
        for from in container["envFrom"].items() {
            sources.extend([(CONFIG_MAPS, &from["configMapRef"]), (SECRETS, &from["secretRef"])]);
        }
        for from in container["env"].items().iter().map(|variable| &variable["valueFrom"]) {
            sources.extend([(CONFIG_MAPS, &from["configMapKeyRef"]), (SECRETS, &from["secretKeyRef"])]);
        }
    }
    let needed = sources.into_iter().filter(|(_, source)| !source["optional"].flag());
    let mut keys = needed.filter_map(|(resource, it)| {
        Some(pod.key.sibling(resource, it["name"].as_str().or(it["secretName"].as_str())?))
    });
    let key = keys
        .find(|key| stage.view().get(key).is_none() && stage.base.snapshot.knows_in(&key.resource, &key.namespace))?;
    let kind = if key.resource == SECRETS { "Secret" } else { "ConfigMap" };
    Some(Blocker {
        object: workload.name(),
        reason: "Missing".into(),
        message: format!("cannot start a pod until something makes {kind} {}", key.full_name()),
        ..Blocker::default()
    })
}

fn refusal<'a>(stage: &'a Stage, workload: &Workload) -> Option<&'a String> {
    let mut refusals = stage.refusals.values();
    refusals.find(|(pod, owner, _)| Workload::behind(stage.view(), pod, owner) == *workload).map(|(_, _, why)| why)
}

fn shortfall(stage: &Stage, workload: &Workload, wanted: i64) -> Blocker {
    let (base, pods) = (&stage.base, workload.pods(stage.view()));
    let find = |test: &dyn Fn(&Pod) -> bool| pods.iter().copied().find(|pod| !pod.is_finished() && test(pod));
    let node_of = |pod: &Arc<Pod>| pod.node.clone().unwrap_or_default();
    let is_cut_off = |pod: &Pod| pod.node.as_ref().is_some_and(|node| !base.is_up(node));
    let waits_for_removal = workload.kind == "StatefulSet" || [JOBS, ""].contains(&workload.key.resource.as_str());
    let (mut certain, mut node) = (!workload.key.resource.is_empty(), None);
    let (reason, why) = if let Some(why) = refusal(stage, workload) {
        ("Refused", format!("its next pod is refused: {why}"))
    } else if let Some(pod) = find(&|pod| pod.is_deleting() && is_cut_off(pod) && waits_for_removal) {
        node = pod.node.clone();
        let cure = "delete the Node or taint it node.kubernetes.io/out-of-service:NoExecute";
        ("DeadNode", format!("{} is not replaced while {} might still run it; {cure}", pod.key.name, node_of(pod)))
    } else if let Some(pod) = find(&|pod| pod.is_active() && pod.node.is_none()) {
        let doubt = is_undecided(stage, pod);
        certain &= doubt.is_none();
        ("Unschedulable", format!("{} stays Pending: {}", pod.key.name, doubt.unwrap_or_else(|| unschedulable(pod))))
    } else if let Some(pod) = find(&|pod| pod.is_active() && is_cut_off(pod)) {
        node = pod.node.clone();
        let why = "it tolerates a dead node, or too many nodes are down for evictions";
        ("NotEvicted", format!("{} stays on {}: {why}", pod.key.name, node_of(pod)))
    } else if let Some(pod) = find(&|pod| pod.is_active() && !pod.is_healthy()) {
        ("Unready", format!("{} does not become ready, since its like are unready now", pod.key.name))
    } else if let Some(pod) = find(&|pod| pod.is_deleting()) {
        ("Terminating", format!("{} does not go", pod.key.name))
    } else {
        ("NotReplaced", "its controller makes no more".into())
    };
    let ready = ready_among(&pods);
    // A Job's running pods end some time, which makes room for its others.
    certain &= workload.key.resource != JOBS || ready == 0;
    let state = if ready < wanted { format!("is left with {ready} of {wanted} pods ready") } else { "stalls".into() };
    let message = format!("{state}; {why}");
    Blocker { object: workload.name(), node, reason: reason.into(), by: Vec::new(), message, certain }
}

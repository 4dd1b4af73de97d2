//! The data that does not follow a pod.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::resource::{NODES, PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES};
use berth_api::{JsonExt, Key};
use berth_view::storage::{Claim, Volume};
use berth_view::{Pod, View};
use serde_json::Value;

use super::pod_changes;
use crate::stage::Stage;
use crate::workload::is_fixture;
use crate::{Blocker, LostData, Operation};

/// Covers the pods that go, and those that would if nothing blocked them.
pub fn of(stage: &Stage, operation: &Operation, blockers: &[Blocker]) -> Vec<LostData> {
    let base = &stage.base;
    let deleted = pod_changes(stage).filter(|it| it.object.is_deleting()).filter_map(|it| base.captured(&it.object));
    let held: BTreeSet<_> = blockers.iter().map(|blocker| &blocker.object).collect();
    let hosts: BTreeSet<_> = blockers.iter().filter_map(|blocker| blocker.node.as_ref()).chain(&base.lost).collect();
    let residents = hosts.into_iter().flat_map(|node| base.view.pods_on(node)).filter(|pod| !is_fixture(pod));
    let doomed = residents.filter(|pod| {
        held.contains(&pod.key.full_name()) || pod.node.as_ref().is_some_and(|node| base.lost.contains(node))
    });
    let pods: BTreeMap<_, _> = deleted.chain(doomed).filter(|it| it.is_active()).map(|pod| (&pod.key, pod)).collect();
    let loses_node = matches!(operation, Operation::Drain(_) | Operation::ZoneLoss(_));
    let mut found = Vec::new();
    for (pod, node) in pods.into_values().filter_map(|pod| Some((pod, pod.node.as_ref()?))) {
        for volume in pod.content()["spec"]["volumes"].items() {
            let (kind, message) = if volume["emptyDir"].is_object() {
                ("emptyDir", "is deleted with the pod".into())
            } else if volume["ephemeral"].is_object() {
                ("ephemeral", "is deleted with the pod".into())
            } else if let Some(path) = volume["hostPath"]["path"].as_str().filter(|_| loses_node) {
                ("hostPath", format!("stays behind in {path} on {node}"))
            } else if let Some(name) = local_volume(&base.view, pod, volume).filter(|_| loses_node) {
                ("local", format!("stays behind in PersistentVolume {name} on {node}"))
            } else {
                continue;
            };
            let volume = volume["name"].text().into();
            found.push(LostData { pod: pod.key.full_name(), volume, kind, node: node.clone(), message });
        }
    }
    found
}

/// The name of the PersistentVolume behind `volume`, if only the pod's own node has it.
fn local_volume(view: &View, pod: &Pod, volume: &Value) -> Option<String> {
    let claim = pod.key.sibling(PERSISTENT_VOLUME_CLAIMS, volume["persistentVolumeClaim"]["claimName"].as_str()?);
    let name = Claim::of(view.get(&claim)?).volume_name()?.to_owned();
    let volume = Volume::of(view.get(&Key::new(PERSISTENT_VOLUMES, "", name.as_str()))?);
    let mut others = view.list(NODES, "").filter(|node| Some(&node.key.name) != pod.node.as_ref());
    (volume.spec()["hostPath"].is_object() || !others.any(|node| volume.reaches(&node.key.name, &node.labels)))
        .then_some(name)
}

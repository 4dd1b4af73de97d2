//! Stands in for the admission that a forecast cannot run, by what it did to older pods.

use berth_api::resource::{DAEMON_SETS, DEPLOYMENTS, PODS, REPLICA_SETS, STATEFUL_SETS};
use berth_api::{Action, Draft, JsonExt, Meta, Owner, Patch, Status, Write, schema};
use berth_store::Commit;
use futures_util::FutureExt;
use serde::Deserialize;
use serde_json::Value;

use super::Stage;
use crate::gaps::{self, REVISION_LABEL};

/// What webhooks and OpenShift's admission commonly change.
const MUTATED: [&str; 5] = ["containers", "initContainers", "securityContext", "nodeSelector", "tolerations"];

impl Stage {
    /// Stores a workload's status, a ReplicaSet or a pod's labels as they are; `None` for any other write. The registry
    /// would also respell the spec as Kubernetes 1.34 does, which sets off a rollout or is a forbidden edit.
    pub(super) fn commit_verbatim(&self, write: &Write) -> Option<Result<(), Status>> {
        let value = match (write.key.resource.as_str(), write.subresource, &write.action) {
            (DEPLOYMENTS | REPLICA_SETS | STATEFUL_SETS | DAEMON_SETS, "status", Action::Update(value)) => {
                value.clone()
            }
            (REPLICA_SETS, "", Action::Update(value)) => {
                let (set, mut value) = (self.view().get(&write.key).filter(|set| !set.is_deleting())?, value.clone());
                let is_respecified = set.content()["spec"] != value["spec"];
                value["metadata"].set("generation", set.generation + i64::from(is_respecified));
                value
            }
            (PODS, "", Action::Patch(patch @ Patch::Merge(fields))) if fields["metadata"]["labels"].is_object() => {
                let mut pod = self.view().get(&write.key)?.content();
                patch.apply(&mut pod, schema::custom()).ok()?;
                pod
            }
            _ => return None,
        };
        let expected = Some(value["metadata"]["resourceVersion"].text().parse().ok()?);
        let commit = Commit { draft: Draft::new(&write.key.resource, &value).ok()?, expected, remove: false };
        Some(
            self.registry
                .store()
                .commit(commit)
                .now_or_never()?
                .map(drop)
                .map_err(|why| Status::conflict(&write.key, why)),
        )
    }

    /// Returns the controller of the pod or ReplicaSet that `write` creates, if it creates one.
    pub(super) fn before_admission(&mut self, write: &mut Write) -> Option<Owner> {
        if let (REPLICA_SETS, Action::Create(set)) = (write.key.resource.as_str(), &write.action) {
            return Meta::deserialize(&set["metadata"]).ok()?.controller().cloned();
        }
        let (PODS, "", Action::Create(pod)) = (write.key.resource.as_str(), write.subresource, &mut write.action)
        else {
            return None;
        };
        let (base, meta) = (self.base.clone(), Meta::deserialize(&pod["metadata"]).ok()?);
        let owner = meta.controller()?;
        let mut elders = base.view.dependents(&owner.uid).filter(|it| it.key.resource == PODS);
        let twin = elders.find(|it| it.labels.get(REVISION_LABEL) == meta.labels.get(REVISION_LABEL));
        let twin = twin.map(|twin| twin.content().unset("spec")).unwrap_or_default();
        if base.has_mutators && !twin.is_null() {
            imitate(&mut pod["spec"], &twin);
        }
        for (key, value) in gaps::prerequisites(&base.snapshot, self.view(), &write.key, &pod["spec"], &twin) {
            let commit = Commit { draft: Draft::new(&key.resource, &value).ok()?, expected: None, remove: false };
            self.registry.store().commit(commit).now_or_never();
        }
        Some(owner.clone())
    }
}

fn imitate(spec: &mut Value, twin: &Value) {
    MUTATED.into_iter().for_each(|field| spec.set(field, twin[field].clone()));
    for volume in twin["volumes"].items() {
        if spec["volumes"].items().iter().all(|own| own["name"] != volume["name"]) {
            spec.push_to("volumes", volume.clone());
        }
    }
}

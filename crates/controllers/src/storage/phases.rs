//! Gives each volume its phase, and reclaims it once its claim is gone.

use berth_api::resource::{PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES};
use berth_api::{DeleteOptions, Key, Notice, Write};
use berth_view::storage::annotation::{BOUND_BY_CONTROLLER, PROVISIONED_BY};
use berth_view::storage::{Claim, DATA_FINALIZER, Stock, Volume};
use berth_view::{Context, Decider, Decision, Delta, View};
use serde_json::json;

#[derive(Default)]
pub struct VolumePhases {
    stock: Stock,
}

impl Decider for VolumePhases {
    fn name(&self) -> &'static str {
        super::VOLUME_CONTROLLER
    }

    fn observe(&mut self, view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let key = delta.key();
        if key.resource == PERSISTENT_VOLUMES {
            self.stock.observe(&delta.change);
            due.push(key.clone());
        } else if key.resource == PERSISTENT_VOLUME_CLAIMS {
            due.extend(self.stock.naming(key).cloned());
        } else if delta.node.before.is_some() && delta.change.removed {
            due.extend(view.list(PERSISTENT_VOLUMES, "").filter(|it| it.is_deleting()).map(|it| it.key.clone()));
        }
    }

    fn decide(&mut self, key: &Key, Context { view, .. }: &mut Context) -> Decision {
        let Some(volume) = view.get(key).map(Volume::of) else { return Decision::default() };
        if let Some(write) = abandon_data(&volume, view) {
            return write.into();
        }
        let Some(claim) = volume.claim().filter(|_| !volume.claim_uid().is_empty()) else {
            return enter(&volume, "Available", None);
        };
        let Some(claim) = view.get(&claim).filter(|claim| claim.uid == volume.claim_uid()).map(Claim::of) else {
            return reclaim(&volume);
        };
        match claim.volume_name() {
            None => Decision::default(),
            Some(name) if name == key.name => enter(&volume, "Bound", None),
            // The claim took another volume while this one was being made for it, or given to it.
            Some(_) if volume.annotation(PROVISIONED_BY).is_some() && volume.reclaim_policy() == "Delete" => {
                reclaim(&volume)
            }
            Some(_) if volume.annotation(BOUND_BY_CONTROLLER).is_some() => {
                let patch =
                    json!({"metadata": {"annotations": {BOUND_BY_CONTROLLER: null}}, "spec": {"claimRef": null}});
                Write::amend(&volume, patch).into()
            }
            Some(_) => Write::amend(&volume, json!({"spec": {"claimRef": {"uid": null}}})).into(),
        }
    }
}

fn enter(volume: &Volume, phase: &str, message: Option<&str>) -> Decision {
    if volume.phase() == phase {
        return Decision::default();
    }
    Write::amend(volume, json!({"status": {"phase": phase, "message": message}})).through("status").into()
}

fn reclaim(volume: &Volume) -> Decision {
    let has_deleter = volume.annotation(PROVISIONED_BY).is_some_and(|name| !name.starts_with("kubernetes.io/"))
        || volume.spec()["csi"].is_object();
    let (reason, cause) = match volume.reclaim_policy() {
        "Recycle" => ("VolumeFailedRecycle", "berth does not recycle volumes"),
        "Delete" if !has_deleter => ("VolumeFailedDelete", "no provisioner made this volume, so none can delete it"),
        // Only as it was seen, since its policy may be changing to Retain.
        "Delete" if volume.home().is_some() && volume.phase() == "Released" && !volume.is_deleting() => {
            return Write::delete_with(volume, DeleteOptions::of_unchanged(volume)).into();
        }
        // An external provisioner takes this as its cue.
        _ => return enter(volume, "Released", None),
    };
    let message = format!("{cause}; remove its data yourself, or set spec.persistentVolumeReclaimPolicy to Retain");
    let mut decision = enter(volume, "Failed", Some(&message));
    decision.steps.iter_mut().for_each(|step| step.notice = Some(Notice::warning(&volume.object, reason, &message)));
    decision
}

/// A node that has left the cluster will never say that it has dealt with the data.
fn abandon_data(volume: &Volume, view: &View) -> Option<Write> {
    let others: Vec<_> = volume.finalizers.iter().filter(|name| *name != DATA_FINALIZER).collect();
    let is_stuck = volume.is_deleting() && volume.phase() != "Bound" && others.len() < volume.finalizers.len();
    (is_stuck && view.node(volume.home()?).is_none())
        .then(|| Write::amend(volume, json!({"metadata": {"finalizers": others}})))
}

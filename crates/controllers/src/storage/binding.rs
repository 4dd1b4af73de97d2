//! Binds each claim to a volume, or asks its class's provisioner for one.
//!
//! A binding is three writes, of which the first decides: the volume names the claim, the claim names the volume, and
//! the claim's phase follows the volume's.

use berth_api::resource::{PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, STORAGE_CLASSES};
use berth_api::{JsonExt, Key, Notice, Write};
use berth_view::storage::annotation::{BETA_PROVISIONER, BIND_COMPLETED, BOUND_BY_CONTROLLER, PROVISIONER};
use berth_view::storage::{Claim, Class, Stock, Volume};
use berth_view::{Context, Decider, Decision, Delta, View};
use serde_json::json;

use super::default_class::default_class;
use super::unsettled::{Unsettled, waiting};

#[derive(Default)]
pub struct Binder {
    stock: Stock,
    unsettled: Unsettled,
}

impl Decider for Binder {
    fn name(&self) -> &'static str {
        super::VOLUME_CONTROLLER
    }

    fn observe(&mut self, _view: &View, delta: &Delta, due: &mut Vec<Key>) {
        match delta.key().resource.as_str() {
            PERSISTENT_VOLUME_CLAIMS => due.push(delta.key().clone()),
            STORAGE_CLASSES => due.extend(self.unsettled.keys()),
            PERSISTENT_VOLUMES => {
                for claim in self.stock.observe(&delta.change) {
                    match claim {
                        Some(claim) => due.push(claim),
                        None => due.extend(self.unsettled.keys()),
                    }
                }
            }
            _ => {}
        }
    }

    fn decide(&mut self, key: &Key, Context { view, .. }: &mut Context) -> Decision {
        let claim = view.get(key).map(Claim::of);
        let decision = claim.map(|claim| {
            let Some(name) = claim.volume_name() else { return self.find_volume(&claim, view) };
            let volume = view.get(&Key::new(PERSISTENT_VOLUMES, "", name)).map(Volume::of);
            if claim.was_bound() { keep_bound(&claim, volume) } else { take_named(&claim, name, volume) }
        });
        self.unsettled.note(key, decision.unwrap_or_default())
    }

    fn failed(&mut self, key: &Key, due: &mut Vec<Key>) {
        if self.stock.withdraw(key) {
            due.extend(self.unsettled.keys());
        }
    }
}

impl Binder {
    fn find_volume(&mut self, claim: &Claim, view: &View) -> Decision {
        if claim.is_deleting() {
            return Decision::default();
        }
        if let Some(volume) = self.stock.kept_for(claim, view) {
            return bind(claim, &volume);
        }
        let class = Class::of(claim, view);
        // Then the choice is the scheduler's.
        let waits_for_consumer = class.as_ref().is_some_and(Class::waits_for_consumer);
        if !waits_for_consumer && let Some(volume) = self.stock.offers(claim).first() {
            self.stock.promise(&volume.key, &claim.key);
            return bind(claim, volume);
        }
        let wait = |reason, message: &str| waiting(Notice::normal(&claim.object, reason, message));
        match (claim.class_name(), class, default_class(view)) {
            (None, _, Some(class)) => Write::amend(claim, json!({"spec": {"storageClassName": class.key.name}})).into(),
            (None | Some(""), ..) => {
                wait("FailedBinding", "no persistent volumes available for this claim and no storage class is set")
            }
            (Some(name), None, _) => {
                let why = format!(
                    "storageclass.storage.k8s.io {name:?} not found; create it, or change spec.storageClassName"
                );
                waiting(Notice::warning(&claim.object, "ProvisioningFailed", why))
            }
            _ if waits_for_consumer && claim.selected_node().is_none() => {
                wait("WaitForFirstConsumer", "waiting for first consumer to be created before binding")
            }
            (_, Some(class), _) => ask_provisioner(claim, &class),
        }
    }
}

fn ask_provisioner(claim: &Claim, class: &Class) -> Decision {
    let Some(provisioner) = class.provisioner() else {
        let why = "no persistent volume suits this claim, and its class has no provisioner; create a volume";
        return waiting(Notice::warning(&claim.object, "ProvisioningFailed", why));
    };
    if claim.annotation(PROVISIONER) != Some(provisioner) {
        let annotations = json!({PROVISIONER: provisioner, BETA_PROVISIONER: provisioner});
        return Write::amend(claim, json!({"metadata": {"annotations": annotations}})).into();
    }
    let (reason, message) = match class.is_built_in() {
        true => ("Provisioning", format!("Waiting for a volume to be created by {provisioner}")),
        false => (
            "ExternalProvisioning",
            format!(
                "Waiting for a volume to be created either by the external provisioner '{provisioner}' or manually by \
                 the system administrator"
            ),
        ),
    };
    waiting(Notice::normal(&claim.object, reason, message))
}

/// For a claim whose author chose the volume.
fn take_named(claim: &Claim, name: &str, volume: Option<Volume>) -> Decision {
    let (reason, why) = match &volume {
        None => ("FailedBinding", "it does not exist"),
        Some(volume) if volume.is_kept_for(claim) => return bind(claim, volume),
        Some(volume) if volume.claim().is_some() => ("FailedBinding", "it is already bound to a different claim"),
        Some(volume) if !volume.has_class_of(claim) => ("VolumeMismatch", "storageClassName does not match"),
        Some(volume) => match volume.shortfall(claim) {
            Some(why) => ("VolumeMismatch", why),
            None => return bind(claim, volume),
        },
    };
    waiting(Notice::warning(&claim.object, reason, format!("Cannot bind to requested volume {name:?}: {why}")))
}

fn keep_bound(claim: &Claim, volume: Option<Volume>) -> Decision {
    let (reason, message) = match &volume {
        Some(volume) if volume.claim().is_none() || volume.is_kept_for(claim) => return bind(claim, volume),
        Some(_) => ("ClaimMisbound", "Two claims are bound to the same volume, this one is bound incorrectly"),
        None => ("ClaimLost", "Bound claim has lost its PersistentVolume. Data on the volume is lost!"),
    };
    let mut decision = waiting(Notice::warning(&claim.object, reason, message));
    if claim.phase() != "Lost" {
        let status = json!({"phase": "Lost", "accessModes": null, "capacity": null});
        decision.write(Write::amend(claim, json!({"status": status})).through("status"));
    }
    decision
}

/// The next write of a binding, if any is left.
fn bind(claim: &Claim, volume: &Volume) -> Decision {
    if volume.claim_uid() != claim.uid {
        return volume.give_to(claim).into();
    }
    if !claim.was_bound() || claim.volume_name().is_none() {
        let mut annotations = json!({BIND_COMPLETED: "yes"});
        annotations.set(BOUND_BY_CONTROLLER, claim.volume_name().is_none().then_some("yes"));
        let patch = json!({"metadata": {"annotations": annotations}, "spec": {"volumeName": volume.key.name}});
        return Write::amend(claim, patch).into();
    }
    let (shown, spec) = (&claim.document["status"], volume.spec());
    let mut status = json!({"phase": "Bound", "accessModes": spec["accessModes"]});
    // From then on, the capacity is for whoever resizes the volume to report.
    if claim.phase() != "Bound" || volume.home().is_some() {
        status.set("capacity", spec["capacity"].clone());
    }
    if claim.phase() != "Bound" {
        status.set("currentVolumeAttributesClassName", spec["volumeAttributesClassName"].clone());
    }
    if volume.phase() != "Bound" || status.entries().all(|(field, value)| shown[field] == *value) {
        return Decision::default();
    }
    Write::amend(claim, json!({"status": status})).through("status").into()
}

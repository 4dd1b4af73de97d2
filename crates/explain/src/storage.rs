//! Claims and volumes.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use berth_api::resource::*;
use berth_api::{JsonExt, Key, Selector};
use berth_view::Pod;
use berth_view::storage::{Claim, Class, Volume};
use serde_json::json;

use crate::inquiry::{Inquiry, Report, Subject};
use crate::words::{self, amount, clip, list};
use crate::{Cause, Finding};

const MAX_VOLUMES_CITED: usize = 3;

/// What one question has learnt about storage.
#[derive(Default)]
pub struct Memory<'a> {
    volumes: OnceCell<Vec<Rc<Volume>>>,
    /// By claim.
    users: OnceCell<BTreeMap<Key, Vec<&'a Arc<Pod>>>>,
}

impl<'a> Inquiry<'a> {
    pub fn claim(&mut self, subject: &Subject) -> Report {
        let claim = Claim::of(subject.object);
        let volume = claim.volume_name().map(|name| Key::new(PERSISTENT_VOLUMES, "", name));
        let Some(volume) = volume else { return self.unbound(subject, &claim) };
        if claim.phase() == "Lost" || self.lacks(&volume) {
            let finding =
                Finding::at(Cause::VolumeMissing, self.refer(&volume), "does not exist, or belongs to another claim");
            return Report::new(
                "has no volume",
                [finding.fix("Create that volume, or delete the claim and make it again.")],
            );
        }
        if claim.phase() == "Bound" {
            return self.bound(subject, &volume);
        }
        let finding = match self.view.get(&volume).and_then(|object| objection(&Volume::of(object), &claim)) {
            Some(why) => Finding::at(Cause::NoMatchingVolume, self.refer(&volume), why)
                .fix("Make the claim again, with another spec.volumeName."),
            None => self.silent_controller("its volume suits it, and has not been bound yet", subject.created),
        };
        Report::new("is not bound", [finding])
    }

    fn bound(&mut self, subject: &Subject, volume: &Key) -> Report {
        let (wanted, has) =
            (Claim::of(subject.object).bytes(), berth_api::Quantity::of(&subject.status()["capacity"]["storage"]));
        let Some(has) = has.filter(|has| has.units() < wanted) else {
            return Report::healthy(format!("is bound to the volume {}", volume.name));
        };
        let history = self.events.of(subject);
        let finding = match history.latest(&["VolumeResizeFailed"]) {
            Some(event) => {
                Finding::new(Cause::ResizeFailed, clip(&event.message)).fix("Correct what the message names.")
            }
            None => Finding::new(Cause::InProgress, "its driver has yet to grow it"),
        };
        let conditions = subject.status()["conditions"].items().iter().map(words::condition);
        Report::new(
            format!("has {has} of the {} that it asks for", amount("storage", wanted)),
            [finding.citing(conditions).warning()],
        )
    }

    fn unbound(&mut self, subject: &Subject, claim: &Claim) -> Report {
        let history = self.events.of(subject);
        let failure = history.latest(&["ProvisioningFailed"]);
        let class_key =
            claim.class_name().filter(|name| !name.is_empty()).map(|name| Key::new(STORAGE_CLASSES, "", name));
        let (class, candidates) = (Class::of(claim, self.view), self.volumes_for(claim));
        let has_offer = candidates.iter().any(|volume| objection(volume, claim).is_none());
        let waits_for_pod = class.as_ref().is_some_and(Class::waits_for_consumer) && claim.selected_node().is_none();
        let refusal = class.as_ref().filter(|class| class.is_built_in()).and_then(|class| class.recipe(claim).err());
        let provisioner = class.as_ref().and_then(Class::provisioner);
        let finding = if let Some(why) = refusal.filter(|_| !has_offer) {
            Finding::new(Cause::ProvisioningFailed, why).fix("Change the field that the message names.")
        } else if waits_for_pod && (has_offer || provisioner.is_some()) {
            return self.awaiting_pod(subject);
        } else if has_offer {
            self.silent_controller("a volume suits it, and has not been bound yet", subject.created)
        } else if let Some(provisioner) = provisioner {
            match failure {
                Some(event) => Finding::new(Cause::ProvisioningFailed, format!("{provisioner} cannot make its volume"))
                    .citing([event.line()])
                    .fix("Correct what the provisioner reports, in the claim or its StorageClass."),
                None => self.silent_provisioner(subject, provisioner),
            }
        } else if let Some(key) = class_key.as_ref().filter(|_| class.is_none() && candidates.is_empty()) {
            match self.lacks(key) || failure.is_some_and(|event| event.message.contains("not found")) {
                true => self
                    .missing(Cause::StorageClassMissing, key, "the claim's spec.storageClassName")
                    .citing(self.classes()),
                false => Self::not_captured("its class").citing(history.find(|_| true).map(|event| event.line())),
            }
        } else {
            self.no_volume(claim, &candidates)
        };
        Report::new("has no volume", [finding])
    }

    fn awaiting_pod(&mut self, subject: &Subject) -> Report {
        let users = self.users_of(&subject.key);
        if users.is_empty() {
            return Report::healthy("gets its volume when a pod first uses it");
        }
        let mut findings = self.among(users.iter().copied().filter(|pod| pod.node.is_none()));
        if let Some(pod) = users.iter().find(|pod| pod.node.is_some()).filter(|_| findings.is_empty()) {
            let finding = Finding::at(
                Cause::NoMatchingVolume,
                self.refer(&pod.key),
                "bypassed the scheduler, which picks the volume's node",
            );
            findings.push(finding.fix(format!("Replace {} with a node selector.", self.field(pod, "nodeName"))));
        }
        Report::new("waits for its pod to be placed", findings)
    }

    fn silent_provisioner(&mut self, subject: &Subject, provisioner: &str) -> Finding {
        let driver = Key::new(CSI_DRIVERS, "", provisioner);
        let is_own = provisioner == berth_view::storage::PROVISIONER;
        let is_unregistered = !is_own && self.lacks(&driver);
        Finding::new(Cause::ProvisionerSilent, format!("the provisioner {provisioner} has not answered"))
            .waiting_if(!is_unregistered && self.is_recent(subject.created))
            .citing(is_unregistered.then_some("no CSIDriver of that name is registered"))
            .fix(format!(
                "Install or repair {provisioner}, or make the claim again with another spec.storageClassName."
            ))
    }

    fn no_volume(&mut self, claim: &Claim, candidates: &[Rc<Volume>]) -> Finding {
        let class = claim.class_name().unwrap_or_default();
        if claim.class_name().is_none() && candidates.is_empty() {
            return Finding::new(Cause::StorageClassMissing, "it names no class, and none is the default")
                .citing(self.classes())
                .fix(
                    "Set spec.storageClassName, or mark a class with storageclass.kubernetes.io/is-default-class=true.",
                );
        }
        let is_seen = self.knows(PERSISTENT_VOLUMES, "");
        let modes = list(claim.spec()["accessModes"].items().iter().map(JsonExt::text));
        let needs = format!("{} and {modes}, in the class {class:?}", amount("storage", claim.bytes()));
        let objections = candidates
            .iter()
            .filter_map(|volume| Some(format!("volume {} {}", volume.key.name, objection(volume, claim)?)));
        let mut finding =
            Finding::new(Cause::NoMatchingVolume, format!("no free volume offers {needs}, and nothing provisions one"))
                .likely_if(!is_seen)
                .citing(objections.take(MAX_VOLUMES_CITED))
                .fix("Create such a PersistentVolume, or make the claim again to suit one that exists.");
        if let Some(volume) =
            candidates.iter().find(|volume| volume.phase() == "Released" && volume.shortfall(claim).is_none())
        {
            let command = self.refer(&volume.key).merge(json!({"spec": {"claimRef": null}}));
            finding = finding.fix_by(format!("Offer {} again, with its old data.", volume.key.name), command);
        }
        finding
    }

    /// The volumes of its class, the free ones first.
    fn volumes_for(&self, claim: &Claim) -> Vec<Rc<Volume>> {
        let all = self
            .storage
            .volumes
            .get_or_init(|| self.view.list(PERSISTENT_VOLUMES, "").map(|it| Rc::new(Volume::of(it))).collect());
        let mut volumes: Vec<_> = all.iter().filter(|volume| volume.has_class_of(claim)).cloned().collect();
        volumes.sort_by_cached_key(|volume| volume.phase() == "Bound");
        volumes
    }

    fn classes(&self) -> Option<String> {
        let names: Vec<_> = self.view.list(STORAGE_CLASSES, "").map(|class| &class.key.name).collect();
        (!names.is_empty()).then(|| format!("the cluster has {}", list(names)))
    }

    pub fn users_of(&self, claim: &Key) -> Vec<&'a Arc<Pod>> {
        let index = || {
            let mut users = BTreeMap::<_, Vec<_>>::new();
            let pods = self.snapshot.all(PODS).iter().filter_map(|object| self.view.pod(&object.key));
            for pod in pods.filter(|pod| !pod.is_finished()) {
                pod.shape.claims(&pod.key).for_each(|(claim, _)| users.entry(claim).or_default().push(pod));
            }
            users
        };
        self.storage.users.get_or_init(index).get(claim).cloned().unwrap_or_default()
    }

    pub fn volume(&mut self, subject: &Subject) -> Report {
        let volume = Volume::of(subject.object);
        let claim = volume.claim().map(|key| key.full_name()).unwrap_or_default();
        let finding = Finding::new(
            Cause::VolumeReleased,
            format!("its claim {claim} is gone, and its policy is {}", volume.reclaim_policy()),
        )
        .citing([subject.status()["message"].text()])
        .citing(self.events.of(subject).warning().map(|event| event.line()))
        .fix_by("Offer it again, with its old data.", subject.reference.merge(json!({"spec": {"claimRef": null}})))
        .fix("Delete it, and the storage behind it.");
        match volume.phase() {
            "Bound" => Report::healthy(format!("is bound to the claim {claim}")),
            "Released" => Report::new("cannot be claimed", [finding.warning()]),
            "Failed" => Report::new("could not be reclaimed", [finding]),
            _ => Report::healthy("is free"),
        }
    }
}

/// Why the claim cannot have this volume.
fn objection(volume: &Volume, claim: &Claim) -> Option<String> {
    let selector =
        claim.spec().get("selector").and_then(|value| serde_json::from_value::<Selector>(value.clone()).ok());
    if let Some(holder) = volume.claim().filter(|_| !volume.is_kept_for(claim)) {
        Some(format!(
            "is {} for the claim {}",
            if volume.phase() == "Released" { "still kept" } else { "taken" },
            holder.full_name()
        ))
    } else if let Some(fault) = volume.shortfall(claim) {
        let modes = list(volume.spec()["accessModes"].items().iter().map(JsonExt::text));
        Some(format!("has {} and {modes}: {fault}", amount("storage", volume.bytes)))
    } else if !volume.has_class_of(claim) {
        Some("has another class".into())
    } else {
        selector.filter(|it| !it.matches(&volume.labels)).map(|it| format!("lacks the labels {}", words::selector(&it)))
    }
}

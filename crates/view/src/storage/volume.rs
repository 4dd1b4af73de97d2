//! A PersistentVolume, decoded.

use std::ops::Deref;
use std::sync::Arc;

use berth_api::resource::PERSISTENT_VOLUME_CLAIMS;
use berth_api::{JsonExt, Key, Labels, Object, Quantity, Selector, Write, ZONE_LABEL, quota};
use serde::Deserialize;
use serde_json::{Value, json};
use smol_str::SmolStr;

use super::annotation::BOUND_BY_CONTROLLER;
use super::{Claim, PROVISIONER};
use crate::NodeTerm;

/// Each with its older name.
const PLACE_LABELS: [[&str; 2]; 2] = [
    [ZONE_LABEL, "failure-domain.beta.kubernetes.io/zone"],
    ["topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/region"],
];

pub struct Volume {
    pub object: Arc<Object>,
    pub document: Value,
    pub bytes: i64,
    /// One of them must match.
    nodes: Option<Vec<NodeTerm>>,
}

impl Volume {
    pub fn of(object: &Arc<Object>) -> Self {
        let document = object.content();
        let bytes = Quantity::of(&document["spec"]["capacity"]["storage"]).map_or(0, Quantity::units);
        let nodes = Vec::deserialize(&document["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"]).ok();
        Self { object: object.clone(), document, bytes, nodes }
    }

    pub fn spec(&self) -> &Value {
        &self.document["spec"]
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.document["metadata"]["annotations"][name].as_str()
    }

    pub fn phase(&self) -> &str {
        self.document["status"]["phase"].text()
    }

    pub fn reclaim_policy(&self) -> &str {
        self.spec()["persistentVolumeReclaimPolicy"].text()
    }

    /// The node of a built-in volume.
    pub fn home(&self) -> Option<&str> {
        let source = &self.spec()["csi"];
        source["volumeAttributes"]["node"].as_str().filter(|_| source["driver"] == PROVISIONER)
    }

    /// The claim that it is bound to, or kept for.
    pub fn claim(&self) -> Option<Key> {
        let reference = self.spec().get("claimRef")?;
        Some(Key::new(PERSISTENT_VOLUME_CLAIMS, reference["namespace"].text(), reference["name"].text()))
    }

    /// Empty until it is bound.
    pub fn claim_uid(&self) -> &str {
        self.spec()["claimRef"]["uid"].text()
    }

    pub fn is_kept_for(&self, claim: &Object) -> bool {
        self.claim().as_ref() == Some(&claim.key) && ["", claim.uid.as_str()].contains(&self.claim_uid())
    }

    /// What keeps it from holding the claim's data, whatever its class.
    pub fn shortfall(&self, claim: &Claim) -> Option<&'static str> {
        let (offered, wanted) = (self.spec(), claim.spec());
        let has_mode = |mode| offered["accessModes"].items().contains(mode);
        let faults = [
            (self.is_deleting(), "the volume is being deleted"),
            (self.bytes < claim.bytes(), "requested PV is too small"),
            (offered["volumeMode"] != wanted["volumeMode"], "incompatible volumeMode"),
            (!wanted["accessModes"].items().iter().all(has_mode), "incompatible accessMode"),
            (
                offered["volumeAttributesClassName"].text() != wanted["volumeAttributesClassName"].text(),
                "volumeAttributesClassName does not match",
            ),
        ];
        faults.into_iter().find_map(|(applies, fault)| applies.then_some(fault))
    }

    pub fn has_class_of(&self, claim: &Claim) -> bool {
        quota::storage_class(&self.document).unwrap_or_default() == claim.class_name().unwrap_or_default()
    }

    pub(super) fn is_selected_by(&self, claim: &Claim) -> bool {
        let selector = claim.spec().get("selector").map(Selector::deserialize);
        selector.is_none_or(|selector| selector.is_ok_and(|selector| selector.matches(&self.labels)))
    }

    /// Whether its node affinity allows the node.
    pub fn reaches(&self, node: &SmolStr, labels: &Labels) -> bool {
        self.nodes.as_ref().is_none_or(|terms| terms.iter().any(|term| term.accepts(node, labels)))
    }

    /// Whether its zone and region labels allow a node. One that has no such label is in every zone.
    pub fn is_in_zone_of(&self, node: &Labels) -> bool {
        let is_placed = PLACE_LABELS.as_flattened().iter().any(|name| node.get(name).is_some());
        let allows = |names: &[&str; 2]| {
            let place = names.iter().find_map(|name| node.get(name));
            let mut lists = names.iter().filter_map(|name| self.labels.get(name));
            lists.all(|list| list.split("__").any(|listed| place.is_some_and(|place| place == listed)))
        };
        !is_placed || PLACE_LABELS.iter().all(allows)
    }

    /// The first write of a binding, and the one that decides between rivals.
    pub fn give_to(&self, claim: &Object) -> Write {
        let mut patch = json!({"spec": {"claimRef": Self::reference_to(claim)}});
        if self.claim().is_none() {
            patch.set("metadata", json!({"annotations": {BOUND_BY_CONTROLLER: "yes"}}));
        }
        Write::amend(self, patch)
    }

    pub fn reference_to(claim: &Object) -> Value {
        json!({
            "apiVersion": "v1", "kind": "PersistentVolumeClaim", "namespace": claim.key.namespace,
            "name": claim.key.name, "uid": claim.uid, "resourceVersion": claim.revision.to_string(),
        })
    }
}

impl Deref for Volume {
    type Target = Object;

    fn deref(&self) -> &Object {
        &self.object
    }
}

//! PersistentVolumeClaim.

use berth_api::{JsonExt, Time};
use serde_json::Value;

use super::{CLASS_ANNOTATION, attributes_class, class_of, modes, state};
use crate::strategy::Strategy;
use crate::strategy::cluster::checks::*;
use crate::table::{Column, text_or};
use crate::validate::{Field, Problems, claim_spec, claim_spec_defaults};

const RESIZE_STATES: [&str; 5] = [
    "ControllerResizeInProgress",
    "ControllerResizeInfeasible",
    "NodeResizeInProgress",
    "NodeResizeInfeasible",
    "NodeResizePending",
];

pub struct Claim;

impl Strategy for Claim {
    fn default(&self, claim: &mut Value) {
        claim_spec_defaults(&mut claim["spec"]);
        round_amounts(&mut claim["status"], &["capacity", "allocatedResources"]);
    }

    fn prepare(&self, claim: &mut Value, old: Option<&Value>, _now: Time) {
        claim["status"].or_set("phase", "Pending");
        let spec = &mut claim["spec"];
        // Sources in other namespaces are off, as they are in Kubernetes.
        if spec.pointer("/dataSourceRef/namespace").is_some_and(|namespace| namespace != "") {
            spec.unset("dataSourceRef");
        }
        let source = spec.get("dataSource").map(|source| (source["apiGroup"].text(), source["kind"].text()));
        let is_known =
            matches!(source, Some(("", "PersistentVolumeClaim") | ("snapshot.storage.k8s.io", "VolumeSnapshot")));
        if !is_known && spec.get("dataSourceRef").is_none() && old.is_none_or(|old| old["spec"]["dataSource"].is_null())
        {
            spec.unset("dataSource");
        }
        spec.or_set("dataSourceRef", spec["dataSource"].clone());
        let mut local = spec["dataSourceRef"].clone();
        local.unset("namespace");
        spec.or_set("dataSource", local);
    }

    fn validate(&self, claim: &Field, problems: &mut Problems) {
        claim_spec(&claim.at("spec"), problems);
        super::warn_of_class_annotation(claim, problems);
        for list in ["spec.resources.requests", "spec.resources.limits"] {
            super::warn_of_fraction(&claim.at(list).entry("storage"), problems);
        }
    }

    fn validate_update(&self, claim: &Field, old: &Value, problems: &mut Problems) {
        let (spec, earlier) = (claim.at("spec"), &old["spec"]);
        let annotations = claim.at("metadata.annotations");
        let annotation = annotations.child(CLASS_ANNOTATION, &annotations.value[CLASS_ANNOTATION]);
        let old_annotation = &old["metadata"]["annotations"][CLASS_ANNOTATION];
        let gains_class = earlier["storageClassName"].is_null()
            && !spec["storageClassName"].is_null()
            && (old_annotation.is_null() || spec["storageClassName"] == *old_annotation);
        if annotation.text() != old_annotation.text() && !(gains_class && annotation.is_null()) {
            problems.invalid(&annotation, "field is immutable");
        }
        let is_bound = old["status"]["phase"] == "Bound";
        let may_change = |name: &str| match name {
            "volumeName" => earlier[name].is_null(),
            "storageClassName" => gains_class,
            "volumeAttributesClassName" => is_bound,
            "resources" => amounts(&spec, is_bound) == amounts(earlier, is_bound),
            _ => false,
        };
        let mut names = spec.entries().chain(earlier.entries()).map(|(name, _)| name);
        if let Some(name) = names.find(|name| spec[name] != earlier[name] && !may_change(name)) {
            let why = "only the size and the attributes class can change, once the claim is bound";
            problems.forbidden(&spec, format_args!("spec is immutable after creation, but {name} differs; {why}"));
        }
        let size = |spec: &Value| nanos(&spec["resources"]["requests"]["storage"]).unwrap_or(0);
        if size(&spec) < size(earlier) && size(&spec) <= nanos(&old["status"]["capacity"]["storage"]).unwrap_or(0) {
            problems.forbidden(&spec.at("resources.requests.storage"), "cannot be less than status.capacity");
        }
        frozen(&Field::root(spec.value), earlier, &["volumeMode"], problems);
        let (class, in_effect) =
            (spec.at("volumeAttributesClassName"), &old["status"]["currentVolumeAttributesClassName"]);
        if class.text().is_empty() && *class != earlier["volumeAttributesClassName"] && !in_effect.is_null() {
            problems.forbidden(&class, "cannot be removed once it has taken effect");
        }
    }

    fn validate_status(&self, claim: &Field, _old: &Value, problems: &mut Problems) {
        for list in [claim.at("status.capacity"), claim.at("status.allocatedResources")] {
            list.each_entry().for_each(|(_, amount)| non_negative_amount(&amount, problems));
        }
        let states = claim.at("status.allocatedResourceStatuses");
        states.each_entry().for_each(|(_, state)| problems.one_of(&states.holding(state.value), &RESIZE_STATES));
    }

    fn returns_deleted_object(&self) -> bool {
        true
    }

    fn columns(&self) -> &[Column] {
        const {
            &[
                Column::NAME,
                Column::new("Status", |claim, _| state(claim)),
                Column::new("Volume", |claim, _| claim["spec"]["volumeName"].text().into()),
                Column::new("Capacity", |it, _| if_matched(it, text_or(&it["status"]["capacity"]["storage"], "0"))),
                Column::new("Access Modes", |claim, _| if_matched(claim, modes(&claim["status"]))),
                Column::new("StorageClass", |claim, _| class_of(claim).into()),
                Column::new("VolumeAttributesClass", |claim, _| attributes_class(claim)),
                Column::AGE,
                Column::wide("VolumeMode", |claim, _| text_or(&claim["spec"]["volumeMode"], "<unset>")),
            ]
        }
    }
}

/// The amounts that may not change, however they are spelled.
fn amounts(spec: &Value, can_resize: bool) -> Vec<(&str, &String, Option<i128>)> {
    let of_list = |list| spec["resources"][list].entries().map(move |(name, amount)| (list, name, nanos(amount)));
    let all = ["requests", "limits"].into_iter().flat_map(of_list);
    all.filter(|(list, name, _)| !(can_resize && *list == "requests" && *name == "storage")).collect()
}

fn if_matched(claim: &Value, cell: Value) -> Value {
    if claim["spec"]["volumeName"].is_null() { "".into() } else { cell }
}

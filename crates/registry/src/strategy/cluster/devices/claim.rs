//! ResourceClaim and ResourceClaimTemplate.

use berth_api::{JsonExt, check_name};
use serde_json::Value;

use super::{MAX_ITEMS, bounded, configuration, pool_name, requests};
use crate::strategy::Strategy;
use crate::strategy::cluster::checks::*;
use crate::table::Column;
use crate::validate::{Field, Problems, labels_and_annotations};

pub struct Claim;

impl Strategy for Claim {
    fn default(&self, claim: &mut Value) {
        requests::default(&mut claim["spec"]);
    }

    fn validate(&self, claim: &Field, problems: &mut Problems) {
        requests::check(&claim.at("spec"), problems);
    }

    fn validate_update(&self, claim: &Field, old: &Value, problems: &mut Problems) {
        frozen(claim, old, &["spec"], problems);
    }

    fn validate_status(&self, claim: &Field, old: &Value, problems: &mut Problems) {
        let (status, allocation) = (claim.at("status"), claim.at("status.allocation"));
        distinct(status.each("reservedFor"), |consumer| consumer["uid"].to_string(), problems);
        for consumer in bounded(&status, "reservedFor", 256, problems) {
            for name in ["resource", "name", "uid"] {
                problems.required(&consumer.at(name));
            }
        }
        let is_closed = !claim["metadata"]["deletionTimestamp"].is_null();
        let is_new = |consumer: &Value| !old["status"]["reservedFor"].items().contains(consumer);
        if allocation.is_null() {
            absent(&status.at("reservedFor"), "needs `allocation` to be set", problems);
        } else if is_closed && status["reservedFor"].items().iter().any(is_new) {
            problems.forbidden(&status.at("reservedFor"), "cannot grow while the claim is being deleted");
        }
        match old["status"].get("allocation") {
            Some(earlier) if !allocation.is_null() => problems.immutable(&allocation, earlier),
            _ => check_allocation(&allocation.at("devices"), &claim["spec"], problems),
        }
        let identity = |device: &Value| format!("{}{}{}", device["driver"], device["pool"], device["device"]);
        let allocated: Vec<_> = allocation["devices"]["results"].items().iter().map(identity).collect();
        distinct(status.each("devices"), identity, problems);
        for device in status.each("devices") {
            if !allocated.contains(&identity(&device)) {
                problems.invalid(&device, "must be a device that is allocated to the claim");
            }
            conditions(&device, problems);
        }
    }

    fn returns_deleted_object(&self) -> bool {
        true
    }

    fn columns(&self) -> &[Column] {
        const { &[Column::NAME, Column::new("State", |claim, _| state(claim)), Column::AGE] }
    }
}

fn check_allocation(devices: &Field, spec: &Value, problems: &mut Problems) {
    let known = requests::names(spec);
    for result in bounded(devices, "results", MAX_ITEMS, problems) {
        requests::reference(&result.at("request"), &known, problems);
        driver_name(&result.at("driver"), problems);
        pool_name(&result.at("pool"), problems);
        problems.required_text(&result.at("device"), check_name);
    }
    for each in bounded(devices, "config", 2 * MAX_ITEMS, problems) {
        problems.required_one_of(&each.at("source"), &["FromClaim", "FromClass"]);
        configuration(&each, problems);
    }
}

fn state(claim: &Value) -> Value {
    let marks = [
        ("deleted", &claim["metadata"]["deletionTimestamp"]),
        ("allocated", &claim["status"]["allocation"]),
        ("reserved", &claim["status"]["reservedFor"]),
    ];
    listed(&marks.iter().filter(|(_, field)| !field.is_null()).map(|(word, _)| word).collect::<Vec<_>>(), "pending")
}

pub struct Template;

impl Strategy for Template {
    fn default(&self, template: &mut Value) {
        requests::default(&mut template["spec"]["spec"]);
    }

    fn validate(&self, template: &Field, problems: &mut Problems) {
        labels_and_annotations(&template.at("spec.metadata"), problems);
        requests::check(&template.at("spec.spec"), problems);
    }

    fn validate_update(&self, template: &Field, old: &Value, problems: &mut Problems) {
        frozen(template, old, &["spec"], problems);
    }

    fn returns_deleted_object(&self) -> bool {
        true
    }
}

//! CSIDriver, CSINode and CSIStorageCapacity.

use berth_api::{JsonExt, Time, check_label_key, check_subdomain};
use serde_json::Value;

use crate::strategy::Strategy;
use crate::strategy::cluster::checks::*;
use crate::table::Column;
use crate::validate::{Field, Problems, label_selector};

pub struct Driver;

impl Strategy for Driver {
    fn default(&self, driver: &mut Value) {
        let spec = &mut driver["spec"];
        spec.or_set("attachRequired", true);
        for flag in ["podInfoOnMount", "storageCapacity", "requiresRepublish", "seLinuxMount"] {
            spec.or_set(flag, false);
        }
        spec.or_set("fsGroupPolicy", "ReadWriteOnceWithFSType");
        spec.or_set("volumeLifecycleModes", vec!["Persistent"]);
    }

    fn prepare(&self, driver: &mut Value, old: Option<&Value>, _now: Time) {
        // Off by default in Kubernetes.
        driver["spec"].unset("nodeAllocatableUpdatePeriodSeconds");
        // Its generation is absent until the spec first changes.
        if let Some(old) = old.filter(|old| old["spec"] != driver["spec"]) {
            driver["metadata"].set("generation", old["metadata"]["generation"].int().saturating_add(1));
        }
    }

    fn validate(&self, driver: &Field, problems: &mut Problems) {
        let spec = driver.at("spec");
        problems.one_of(&spec.at("fsGroupPolicy"), &["File", "None", "ReadWriteOnceWithFSType"]);
        for value in spec["volumeLifecycleModes"].items() {
            problems.one_of(&Field { value, ..spec.at("volumeLifecycleModes") }, &["Persistent", "Ephemeral"]);
        }
        problems.unique(spec.each("tokenRequests").map(|request| request.at("audience")));
        spec.each("tokenRequests").for_each(|it| problems.within(&it.at("expirationSeconds"), 600..=1 << 32));
    }

    fn validate_update(&self, driver: &Field, old: &Value, problems: &mut Problems) {
        // Kubernetes misspells this path.
        let attach = Field { value: &driver.value["spec"]["attachRequired"], ..driver.at("spec.attachedRequired") };
        problems.immutable(&attach, &old["spec"]["attachRequired"]);
        frozen(driver, old, &["spec.volumeLifecycleModes"], problems);
    }

    fn returns_deleted_object(&self) -> bool {
        true
    }

    fn columns(&self) -> &[Column] {
        const {
            &[
                Column::NAME,
                Column::new("AttachRequired", |driver, _| driver["spec"]["attachRequired"].flag().into()),
                Column::new("PodInfoOnMount", |driver, _| driver["spec"]["podInfoOnMount"].flag().into()),
                Column::new("StorageCapacity", |driver, _| driver["spec"]["storageCapacity"].flag().into()),
                Column::new("TokenRequests", |driver, _| {
                    let audiences = driver["spec"]["tokenRequests"].items().iter().map(|it| it["audience"].text());
                    listed(&audiences.collect::<Vec<_>>(), "<unset>")
                }),
                Column::new("RequiresRepublish", |driver, _| driver["spec"]["requiresRepublish"].flag().into()),
                Column::new("Modes", |driver, _| listed(&texts(&driver["spec"]["volumeLifecycleModes"]), "<none>")),
                Column::AGE,
            ]
        }
    }
}

pub struct DriverNode;

impl Strategy for DriverNode {
    fn validate(&self, node: &Field, problems: &mut Problems) {
        problems.unique(node.each("spec.drivers").map(|driver| driver.at("name")));
        for driver in node.each("spec.drivers") {
            driver_name(&driver.at("name"), problems);
            problems.required(&driver.at("nodeID"));
            if driver["nodeID"].text().len() > 256 {
                problems.invalid(&driver.at("nodeID"), "must be no more than 256 characters");
            }
            problems.non_negative(&driver.at("allocatable.count"));
            let keys = || driver["topologyKeys"].items().iter().map(|value| Field { value, path: driver.path.clone() });
            keys().for_each(|key| problems.text(&key, check_label_key));
            problems.unique(keys());
        }
    }

    fn validate_update(&self, node: &Field, old: &Value, problems: &mut Problems) {
        for driver in node["spec"]["drivers"].items() {
            let earlier = old["spec"]["drivers"].items().iter().find(|earlier| earlier["name"] == driver["name"]);
            if earlier.is_some_and(|earlier| earlier != driver) {
                problems.invalid_value(&node.at("spec.drivers"), driver, "field is immutable");
            }
        }
    }

    fn returns_deleted_object(&self) -> bool {
        true
    }

    fn columns(&self) -> &[Column] {
        const { &[Column::NAME, Column::new("Drivers", |node, _| node["spec"]["drivers"].items().len().into()), Column::AGE] }
    }
}

pub struct Capacity;

impl Strategy for Capacity {
    fn validate(&self, capacity: &Field, problems: &mut Problems) {
        label_selector(&capacity.at("nodeTopology"), problems);
        problems.text(&capacity.at("storageClassName"), check_subdomain);
        non_negative_amount(&capacity.at("capacity"), problems);
    }

    fn validate_update(&self, capacity: &Field, old: &Value, problems: &mut Problems) {
        frozen(capacity, old, &["nodeTopology", "storageClassName"], problems);
    }

    fn columns(&self) -> &[Column] {
        &[Column::NAME, CREATED_AT]
    }
}

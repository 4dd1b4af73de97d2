//! Deployment, ReplicaSet and ReplicationController.

use berth_api::{JsonExt, Propagation};
use serde_json::Value;

use super::advise_on_name;
use super::disabled::{self, Dropped};
use super::template::{self, CONTAINERS, IMAGES, SELECTOR};
use crate::strategy::Strategy;
use crate::table::Column;
use crate::validate::{Field, Problems};

pub const READY: Column = Column::new("Ready", |it, _| {
    format!("{}/{}", it["status"]["readyReplicas"].int(), it["spec"]["replicas"].int()).into()
});
pub const PARTS_OF_REPLICAS: &[(&str, &str)] = &[
    ("availableReplicas", "readyReplicas"),
    ("availableReplicas", "replicas"),
    ("currentReplicas", "replicas"),
    ("fullyLabeledReplicas", "replicas"),
    ("readyReplicas", "replicas"),
    ("updatedReplicas", "replicas"),
];
const REPLICA_COLUMNS: &[Column] = &[
    Column::NAME,
    Column::new("Desired", |it, _| it["spec"]["replicas"].int().into()),
    Column::new("Current", |it, _| it["status"]["replicas"].int().into()),
    Column::new("Ready", |it, _| it["status"]["readyReplicas"].int().into()),
    Column::AGE,
    CONTAINERS,
    IMAGES,
    SELECTOR,
];

pub struct ReplicaSet;

impl Strategy for ReplicaSet {
    fn default(&self, set: &mut Value) {
        set["spec"].or_set("replicas", 1);
        template::default(&mut set["spec"]);
    }

    fn drop_disabled(&self, set: &mut Value) -> Dropped {
        &disabled::pod_spec(set, "/spec/template/spec") | &disabled::field(set, &["/status"], "terminatingReplicas")
    }

    fn validate(&self, set: &Field, problems: &mut Problems) {
        problems.all_non_negative(&set.at("spec"), &["replicas", "minReadySeconds"]);
        template::check_long_running(set, problems);
        advise_on_name(set, problems);
    }

    fn validate_update(&self, set: &Field, old: &Value, problems: &mut Problems) {
        problems.immutable(&set.at("spec.selector"), &old["spec"]["selector"]);
        template::advise_once(set, old, problems);
    }

    fn validate_status(&self, set: &Field, old: &Value, problems: &mut Problems) {
        template::check_counts(set, old, PARTS_OF_REPLICAS, problems);
    }

    fn has_generation(&self) -> bool {
        true
    }

    fn columns(&self) -> &'static [Column] {
        REPLICA_COLUMNS
    }
}

pub struct ReplicationController;

impl Strategy for ReplicationController {
    fn default(&self, controller: &mut Value) {
        let labels = controller.pointer("/spec/template/metadata/labels").cloned();
        controller["spec"].or_set("selector", labels.clone());
        controller["metadata"].or_set("labels", labels);
        ReplicaSet.default(controller);
    }

    fn drop_disabled(&self, controller: &mut Value) -> Dropped {
        ReplicaSet.drop_disabled(controller)
    }

    fn validate(&self, controller: &Field, problems: &mut Problems) {
        let spec = controller.at("spec");
        problems.all_non_negative(&spec, &["replicas", "minReadySeconds"]);
        let has_selector = problems.required(&spec.at("selector"));
        if problems.required(&spec.at("template")) {
            template::check_always_restarted(&spec, problems);
            if has_selector {
                template::check_selected(controller, problems);
            }
        }
        advise_on_name(controller, problems);
    }

    fn validate_update(&self, controller: &Field, old: &Value, problems: &mut Problems) {
        template::advise_once(controller, old, problems);
    }

    fn validate_status(&self, controller: &Field, old: &Value, problems: &mut Problems) {
        ReplicaSet.validate_status(controller, old, problems);
    }

    fn has_generation(&self) -> bool {
        true
    }

    fn default_propagation(&self) -> Propagation {
        Propagation::Orphan
    }

    fn columns(&self) -> &'static [Column] {
        REPLICA_COLUMNS
    }
}

pub struct Deployment;

impl Strategy for Deployment {
    fn default(&self, deployment: &mut Value) {
        ReplicaSet.default(deployment);
        let spec = &mut deployment["spec"];
        spec.or_set("revisionHistoryLimit", 10);
        spec.or_set("progressDeadlineSeconds", 600);
        let strategy = &mut spec["strategy"];
        strategy.or_set("type", "RollingUpdate");
        if strategy["type"] == "RollingUpdate" {
            strategy["rollingUpdate"].or_set("maxSurge", "25%");
            strategy["rollingUpdate"].or_set("maxUnavailable", "25%");
        }
    }

    fn drop_disabled(&self, deployment: &mut Value) -> Dropped {
        ReplicaSet.drop_disabled(deployment)
    }

    fn validate(&self, deployment: &Field, problems: &mut Problems) {
        ReplicaSet.validate(deployment, problems);
        let spec = deployment.at("spec");
        problems.non_negative(&spec.at("revisionHistoryLimit"));
        if spec["progressDeadlineSeconds"].int() <= spec["minReadySeconds"].int() {
            problems.invalid(&spec.at("progressDeadlineSeconds"), "must be greater than minReadySeconds");
        }
        problems.one_of(&spec.child("strategy", &spec["strategy"]["type"]), &["Recreate", "RollingUpdate"]);
        let Some(rolling) = spec.present("strategy.rollingUpdate") else { return };
        if spec["strategy"]["type"] == "Recreate" {
            return problems.forbidden(&rolling, "may not be specified when strategy type is Recreate");
        }
        let (surge, unavailable) = (rolling.at("maxSurge"), rolling.at("maxUnavailable"));
        problems.count_or_percent(&surge, i64::MAX);
        problems.count_or_percent(&unavailable, 100);
        if (surge.scaled(100, true), unavailable.scaled(100, true)) == (Some(0), Some(0)) {
            problems.invalid(&unavailable, "may not be 0 when maxSurge is 0");
        }
    }

    fn validate_update(&self, deployment: &Field, old: &Value, problems: &mut Problems) {
        ReplicaSet.validate_update(deployment, old, problems);
    }

    fn validate_status(&self, deployment: &Field, old: &Value, problems: &mut Problems) {
        ReplicaSet.validate_status(deployment, old, problems);
    }

    fn has_generation(&self) -> bool {
        true
    }

    /// Annotations count because they are copied to the ReplicaSet.
    fn is_new_generation(&self, new: &Value, old: &Value, subresource: &str) -> bool {
        new["spec"] != old["spec"]
            || (subresource.is_empty() && new["metadata"]["annotations"] != old["metadata"]["annotations"])
    }

    fn columns(&self) -> &'static [Column] {
        const {
            &[
                Column::NAME,
                READY,
                Column::new("Up-to-date", |it, _| it["status"]["updatedReplicas"].int().into()),
                Column::new("Available", |it, _| it["status"]["availableReplicas"].int().into()),
                Column::AGE,
                CONTAINERS,
                IMAGES,
                SELECTOR,
            ]
        }
    }
}

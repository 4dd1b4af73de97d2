//! Deployment, ReplicaSet and ReplicationController.

use berth_api::{JsonExt, Labels, Propagation, Selector};
use serde::Deserialize;
use serde_json::Value;

use super::pod_defaults;
use crate::strategy::Strategy;
use crate::table::{Column, joined};
use crate::validate::{self, Field, Problems};

const CONTAINERS: Column =
    Column::wide("Containers", |it, _| joined(&it["spec"]["template"]["spec"]["containers"], "name"));
const IMAGES: Column = Column::wide("Images", |it, _| joined(&it["spec"]["template"]["spec"]["containers"], "image"));
const SELECTOR: Column = Column::wide("Selector", |it, _| selector_text(it).into());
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
        pod_defaults::pod_spec(&mut set["spec"]["template"]["spec"]);
    }

    fn validate(&self, set: &Field, problems: &mut Problems) {
        validate::label_selector(&set.at("spec.selector"), problems);
        validate_replicas(set, problems);
    }

    fn validate_update(&self, set: &Field, old: &Value, problems: &mut Problems) {
        problems.immutable(&set.at("spec.selector"), &old["spec"]["selector"]);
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

    fn validate(&self, controller: &Field, problems: &mut Problems) {
        validate::label_map(&controller.at("spec.selector"), problems);
        validate_replicas(controller, problems);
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

    fn validate(&self, deployment: &Field, problems: &mut Problems) {
        ReplicaSet.validate(deployment, problems);
        let spec = deployment.at("spec");
        problems.non_negative(&spec.at("revisionHistoryLimit"));
        if spec["progressDeadlineSeconds"].int() <= spec["minReadySeconds"].int() {
            problems.invalid(&spec.at("progressDeadlineSeconds"), "must be greater than minReadySeconds");
        }
        problems.one_of(&spec.at("strategy.type"), &["Recreate", "RollingUpdate"]);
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
                Column::new("Ready", |it, _| {
                    format!("{}/{}", it["status"]["readyReplicas"].int(), it["spec"]["replicas"].int()).into()
                }),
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

fn selector(workload: &Value) -> Option<Selector> {
    let selector = &workload["spec"]["selector"];
    if workload["kind"] == "ReplicationController" {
        Labels::deserialize(selector).ok().map(|labels| Selector::exactly(&labels))
    } else {
        Selector::deserialize(selector).ok()
    }
}

pub fn selector_text(workload: &Value) -> String {
    selector(workload).unwrap_or_default().to_string()
}

fn validate_replicas(workload: &Field, problems: &mut Problems) {
    let (spec, template) = (workload.at("spec"), workload.at("spec.template"));
    problems.non_negative(&spec.at("replicas"));
    problems.non_negative(&spec.at("minReadySeconds"));
    let labels = template.at("metadata.labels");
    match selector(workload) {
        None if !problems.required(&spec.at("selector")) => {}
        Some(selector) if selector.0.is_empty() => problems.invalid(&spec.at("selector"), "must not be empty"),
        Some(selector) if !selector.matches(&Labels::deserialize(&*labels).unwrap_or_default()) => {
            problems.invalid(&labels, "`selector` does not match template `labels`");
        }
        _ => {}
    }
    validate::labels_and_annotations(&template.at("metadata"), problems);
    validate::pod_spec(&template.at("spec"), problems);
    if ["Never", "OnFailure"].contains(&template["spec"]["restartPolicy"].text()) {
        problems.one_of(&template.at("spec.restartPolicy"), &["Always"]);
    }
    if let Some(deadline) = template.present("spec.activeDeadlineSeconds") {
        problems.forbidden(&deadline, "is not supported for pods that are always restarted");
    }
}

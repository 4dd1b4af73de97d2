//! StatefulSet.

use berth_api::{JsonExt, check_name};
use serde_json::{Value, json};

use super::disabled::{self, Dropped};
use super::replicas::{PARTS_OF_REPLICAS, READY};
use super::template::{self, CONTAINERS, IMAGES};
use crate::strategy::Strategy;
use crate::table::Column;
use crate::validate::{self, Field, Problems};

const RETENTION: &str = "persistentVolumeClaimRetentionPolicy";
const FIXED: [&str; 4] = ["podManagementPolicy", "selector", "serviceName", "volumeClaimTemplates"];

pub struct StatefulSet;

impl Strategy for StatefulSet {
    fn default(&self, set: &mut Value) {
        let spec = &mut set["spec"];
        template::default(spec);
        spec.or_set("replicas", 1);
        spec.or_set("revisionHistoryLimit", 10);
        spec.or_set("podManagementPolicy", "OrderedReady");
        spec[RETENTION].or_set("whenDeleted", "Retain");
        spec[RETENTION].or_set("whenScaled", "Retain");
        let strategy = &mut spec["updateStrategy"];
        if strategy.get("type").is_none() {
            strategy.set("type", "RollingUpdate");
            strategy.or_set("rollingUpdate", json!({}));
        }
        if strategy["type"] == "RollingUpdate" && strategy.get("rollingUpdate").is_some() {
            strategy["rollingUpdate"].or_set("partition", 0);
        }
        for claim in spec.items_in("volumeClaimTemplates") {
            claim.set("apiVersion", "v1");
            claim.set("kind", "PersistentVolumeClaim");
            claim["status"].or_set("phase", "Pending");
            validate::claim_spec_defaults(&mut claim["spec"]);
        }
    }

    fn drop_disabled(&self, set: &mut Value) -> Dropped {
        &disabled::pod_spec(set, "/spec/template/spec")
            | &disabled::field(set, &["/spec/updateStrategy/rollingUpdate"], "maxUnavailable")
    }

    fn check_name(&self, name: &str) -> Result<(), &'static str> {
        check_name(name)
    }

    fn validate(&self, set: &Field, problems: &mut Problems) {
        let spec = set.at("spec");
        template::check_long_running(set, problems);
        let counts = ["replicas", "minReadySeconds", "ordinals.start", "updateStrategy.rollingUpdate.partition"];
        problems.all_non_negative(&spec, &counts);
        problems.one_of(&spec.at("podManagementPolicy"), &["OrderedReady", "Parallel"]);
        problems.one_of(&spec.child("updateStrategy", &spec["updateStrategy"]["type"]), &["RollingUpdate", "OnDelete"]);
        if spec["updateStrategy"]["type"] == "OnDelete" {
            problems.all_forbidden(&spec, &["updateStrategy.rollingUpdate"], "is only for the type RollingUpdate");
        }
        for occasion in ["whenDeleted", "whenScaled"] {
            problems.one_of(&spec.at(RETENTION).at(occasion), &["Retain", "Delete"]);
        }
        if spec["serviceName"] != "" {
            problems.text(&spec.at("serviceName"), check_name);
        }
        for claim in spec.each("volumeClaimTemplates") {
            problems.required_text(&claim.at("metadata.name"), check_name);
            validate::claim_spec(&claim.at("spec"), problems);
        }
        if spec["revisionHistoryLimit"].int() < 0 {
            problems.warn(&spec.at("revisionHistoryLimit"), "is negative, so every revision is kept");
        }
    }

    fn validate_update(&self, set: &Field, old: &Value, problems: &mut Problems) {
        if let Some(name) = FIXED.into_iter().find(|name| set["spec"][name] != old["spec"][name]) {
            // Operators look for the first words, to learn that they must make the set anew.
            let why = format!(
                "updates to statefulset spec for fields other than 'replicas', 'ordinals', 'template', \
                'updateStrategy', 'revisionHistoryLimit', '{RETENTION}' and 'minReadySeconds' are forbidden, but {name} changed"
            );
            problems.forbidden(&set.at("spec"), why);
        }
        template::advise_once(set, old, problems);
    }

    fn validate_status(&self, set: &Field, old: &Value, problems: &mut Problems) {
        template::check_counts(set, old, PARTS_OF_REPLICAS, problems);
    }

    fn has_generation(&self) -> bool {
        true
    }

    fn columns(&self) -> &[Column] {
        const { &[Column::NAME, READY, Column::AGE, CONTAINERS, IMAGES] }
    }
}

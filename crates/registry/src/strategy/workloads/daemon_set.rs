//! DaemonSet.

use berth_api::{JsonExt, Time};
use serde_json::Value;

use super::disabled::{self, Dropped};
use super::template::{self, CONTAINERS, IMAGES, SELECTOR, labels_text};
use crate::strategy::Strategy;
use crate::table::Column;
use crate::validate::{Field, Problems};

/// Counts the changes to the template.
const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";

const COLUMNS: &[Column] = &[
    Column::NAME,
    Column::new("Desired", |it, _| it["status"]["desiredNumberScheduled"].int().into()),
    Column::new("Current", |it, _| it["status"]["currentNumberScheduled"].int().into()),
    Column::new("Ready", |it, _| it["status"]["numberReady"].int().into()),
    Column::new("Up-to-date", |it, _| it["status"]["updatedNumberScheduled"].int().into()),
    Column::new("Available", |it, _| it["status"]["numberAvailable"].int().into()),
    Column::new("Node Selector", |it, _| labels_text(&it["spec"]["template"]["spec"]["nodeSelector"])),
    Column::AGE,
    CONTAINERS,
    IMAGES,
    SELECTOR,
];

pub struct DaemonSet;

impl Strategy for DaemonSet {
    fn default(&self, set: &mut Value) {
        let spec = &mut set["spec"];
        template::default(spec);
        spec.or_set("revisionHistoryLimit", 10);
        let strategy = &mut spec["updateStrategy"];
        strategy.or_set("type", "RollingUpdate");
        if strategy["type"] == "RollingUpdate" || strategy.get("rollingUpdate").is_some() {
            let unavailable = i32::from(strategy["type"] == "RollingUpdate");
            strategy["rollingUpdate"].or_set("maxUnavailable", unavailable);
            strategy["rollingUpdate"].or_set("maxSurge", 0);
        }
    }

    fn drop_disabled(&self, set: &mut Value) -> Dropped {
        disabled::pod_spec(set, "/spec/template/spec")
    }

    fn prepare(&self, set: &mut Value, old: Option<&Value>, _now: Time) {
        let of =
            |set: &Value| set["metadata"]["annotations"][TEMPLATE_GENERATION].text().parse().unwrap_or(0_i64).max(1);
        let changed = old.is_some_and(|old| old["spec"]["template"] != set["spec"]["template"]);
        let generation = of(old.unwrap_or(set)).saturating_add(changed.into());
        set["metadata"]["annotations"].set(TEMPLATE_GENERATION, generation.to_string());
    }

    fn validate(&self, set: &Field, problems: &mut Problems) {
        template::check_long_running(set, problems);
        problems.all_non_negative(&set.at("spec"), &["minReadySeconds", "revisionHistoryLimit"]);
        let strategy = set.at("spec.updateStrategy");
        problems.one_of(&strategy.holding(&strategy["type"]), &["RollingUpdate", "OnDelete"]);
        if strategy["type"] != "RollingUpdate" {
            return;
        }
        let (surge, unavailable) = (strategy.at("rollingUpdate.maxSurge"), strategy.at("rollingUpdate.maxUnavailable"));
        problems.count_or_percent(&surge, 100);
        problems.count_or_percent(&unavailable, 100);
        match [&surge, &unavailable].map(|amount| amount.scaled(100, true).unwrap_or(0) != 0) {
            [true, true] => problems.invalid(&surge, "may not be set unless maxUnavailable is 0"),
            [false, false] => problems.missing(&unavailable, "cannot be 0 when maxSurge is 0"),
            _ => {}
        }
    }

    fn validate_update(&self, set: &Field, old: &Value, problems: &mut Problems) {
        problems.immutable(&set.at("spec.selector"), &old["spec"]["selector"]);
        template::advise_once(set, old, problems);
    }

    fn validate_status(&self, set: &Field, old: &Value, problems: &mut Problems) {
        template::check_counts(set, old, &[], problems);
    }

    fn has_generation(&self) -> bool {
        true
    }

    fn columns(&self) -> &[Column] {
        COLUMNS
    }
}

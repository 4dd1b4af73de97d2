//! PriorityClass and RuntimeClass.

use berth_api::{JsonExt, check_name};
use serde_json::Value;

use super::checks::*;
use crate::strategy::Strategy;
use crate::table::Column;
use crate::validate::placement::toleration;
use crate::validate::{Field, Problems, label_map};

pub const SYSTEM_PRIORITIES: [(&str, i64); 2] =
    [("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)];
const HIGHEST_USER_PRIORITY: i64 = 1_000_000_000;

pub struct PriorityClass;

impl Strategy for PriorityClass {
    fn default(&self, class: &mut Value) {
        class.or_set("preemptionPolicy", "PreemptLowerPriority");
    }

    fn validate(&self, class: &Field, problems: &mut Problems) {
        let (name, value) = (class.at("metadata.name"), class["value"].int());
        if name.text().starts_with("system-") {
            if !SYSTEM_PRIORITIES.contains(&(name.text(), value)) || class["globalDefault"].flag() {
                problems.forbidden(&name, "names that start with 'system-' are kept for the built-in classes");
            }
        } else if value > HIGHEST_USER_PRIORITY {
            problems.forbidden(&class.at("value"), format_args!("may be at most {HIGHEST_USER_PRIORITY}"));
        }
        problems.required_one_of(&class.at("preemptionPolicy"), &["PreemptLowerPriority", "Never"]);
    }

    fn validate_update(&self, class: &Field, old: &Value, problems: &mut Problems) {
        sealed(class, old, &["value"], problems);
        frozen(class, old, &["preemptionPolicy"], problems);
    }

    fn has_generation(&self) -> bool {
        true
    }

    fn columns(&self) -> &[Column] {
        const {
            &[
                Column::NAME,
                Column::new("Value", |class, _| class["value"].int().into()),
                Column::new("Global-Default", |class, _| class["globalDefault"].flag().into()),
                Column::AGE,
                Column::new("PreemptionPolicy", |class, _| class["preemptionPolicy"].text().into()),
            ]
        }
    }
}

pub struct RuntimeClass;

impl Strategy for RuntimeClass {
    fn validate(&self, class: &Field, problems: &mut Problems) {
        spelled(&class.at("handler"), check_name, problems);
        // Kubernetes checks the overhead as if it were a container's limits.
        let overhead = Field { value: &class["overhead"]["podFixed"], path: "overhead.limits".into() };
        for (name, amount) in overhead.each_entry() {
            check_container_resource(name).unwrap_or_else(|why| problems.invalid_value(&amount, &name.into(), why));
            non_negative_amount(&amount, problems);
        }
        label_map(&class.at("scheduling.nodeSelector"), problems);
        // Kubernetes doubles this part of the path.
        for each in class.each("scheduling.tolerations") {
            toleration(
                &Field { path: each.path.replace(".tolerations", ".tolerations.tolerations"), ..each },
                problems,
            );
        }
        let identity = |it: &Value| format!("{}{}{}{}", it["key"], it["operator"], it["value"], it["effect"]);
        distinct(class.each("scheduling.tolerations"), identity, problems);
    }

    fn validate_update(&self, class: &Field, old: &Value, problems: &mut Problems) {
        frozen(class, old, &["handler"], problems);
    }

    fn creates_on_update(&self) -> bool {
        true
    }

    fn columns(&self) -> &[Column] {
        const { &[Column::NAME, Column::new("Handler", |class, _| class["handler"].text().into()), Column::AGE] }
    }
}

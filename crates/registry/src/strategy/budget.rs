//! PodDisruptionBudget.

use berth_api::JsonExt;
use serde_json::Value;

use super::Strategy;
use crate::table::{Column, text_or};
use crate::validate::{Field, Problems, label_selector};

pub struct Budget;

impl Strategy for Budget {
    fn validate(&self, budget: &Field, problems: &mut Problems) {
        let spec = budget.at("spec");
        if !spec["minAvailable"].is_null() && !spec["maxUnavailable"].is_null() {
            problems.invalid(&spec, "minAvailable and maxUnavailable cannot be both set");
        }
        problems.count_or_percent(&spec.at("minAvailable"), 100);
        problems.count_or_percent(&spec.at("maxUnavailable"), 100);
        problems.one_of(&spec.at("unhealthyPodEvictionPolicy"), &["AlwaysAllow", "IfHealthyBudget"]);
        label_selector(&spec.at("selector"), problems);
    }

    fn validate_status(&self, budget: &Field, _old: &Value, problems: &mut Problems) {
        let status = budget.at("status");
        status.entries().for_each(|(name, _)| problems.non_negative(&status.at(name)));
    }

    fn has_generation(&self) -> bool {
        true
    }

    fn columns(&self) -> &'static [Column] {
        const {
            &[
                Column::NAME,
                Column::new("Min Available", |budget, _| bound(&budget["spec"]["minAvailable"])),
                Column::new("Max Unavailable", |budget, _| bound(&budget["spec"]["maxUnavailable"])),
                Column::new("Allowed Disruptions", |budget, _| budget["status"]["disruptionsAllowed"].int().into()),
                Column::AGE,
            ]
        }
    }
}

fn bound(value: &Value) -> Value {
    if value.is_number() { value.to_string().into() } else { text_or(value, "N/A") }
}

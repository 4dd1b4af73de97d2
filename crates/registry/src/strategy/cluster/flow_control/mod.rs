//! FlowSchema and PriorityLevelConfiguration. They are stored and checked, and steer no requests.

mod level;
mod schema;

use berth_api::JsonExt;
use serde_json::Value;

use crate::validate::{Field, Problems};
pub use level::{PriorityLevel, mandatory_level};
pub use schema::{FlowSchema, mandatory_schema};

pub const MANDATORY: [&str; 2] = ["exempt", "catch-all"];

fn default_zero(parent: &mut Value, field: &str, default: i64) {
    if parent[field].int() == 0 {
        parent.set(field, default);
    }
}

fn check_conditions(object: &Field, problems: &mut Problems) {
    problems.unique(object.each("status.conditions").map(|condition| condition.at("type")));
    for condition in object.each("status.conditions") {
        problems.required(&condition.at("type"));
    }
}

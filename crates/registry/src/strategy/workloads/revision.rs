//! ControllerRevision.

use berth_api::JsonExt;
use serde_json::Value;

use crate::strategy::Strategy;
use crate::table::Column;
use crate::validate::{Field, Problems};

const COLUMNS: &[Column] = &[
    Column::NAME,
    Column::new("Controller", |it, _| controller(it).into()),
    Column::new("Revision", |it, _| it["revision"].int().into()),
    Column::AGE,
];

pub struct ControllerRevision;

impl Strategy for ControllerRevision {
    fn validate(&self, revision: &Field, problems: &mut Problems) {
        let data = revision.at("data");
        if problems.required(&data) && !data.is_object() {
            problems.invalid(&data, "must be an object");
        }
        problems.non_negative(&revision.at("revision"));
    }

    fn validate_update(&self, revision: &Field, old: &Value, problems: &mut Problems) {
        problems.immutable(&revision.at("data"), &old["data"]);
    }

    fn columns(&self) -> &[Column] {
        COLUMNS
    }
}

fn controller(revision: &Value) -> String {
    let owner = revision["metadata"]["ownerReferences"].items().iter().find(|owner| owner["controller"].flag());
    owner.map_or("<none>".into(), |owner| {
        let group = owner["apiVersion"].text().split_once('/').map_or(String::new(), |(group, _)| format!(".{group}"));
        format!("{}{group}/{}", owner["kind"].text().to_lowercase(), owner["name"].text())
    })
}

//! Moving between kubectl's client-side apply, which keeps its record in an annotation, and server-side apply.

use berth_api::JsonExt;
use berth_api::manifest::LAST_APPLIED;
use berth_api::schema::fields::{self, FieldSet, Type};
use serde_json::Value;

const KUBECTL: &str = "kubectl";
const MAX_ANNOTATION_BYTES: usize = 256 << 10;

/// The fields that `manager` may change without a conflict: it applied them from the client, and they are still so.
pub fn inherited(manager: &str, live: &Value, typed: Type) -> FieldSet {
    let record = live["metadata"]["annotations"][LAST_APPLIED].as_str().filter(|_| manager == KUBECTL);
    let Some(record) = record.and_then(|text| serde_json::from_str::<Value>(text).ok()) else {
        return FieldSet::default();
    };
    let (mut fields, since) =
        (fields::applied(&record, typed).unwrap_or_default(), fields::compare(&record, live, typed));
    fields.subtract(&since.written);
    fields.subtract(&since.removed);
    fields
}

/// Keeps the record true where there is one, so that the user can go back to client-side apply.
pub fn refresh(manager: &str, object: &mut Value, applied: &Value) {
    if manager != KUBECTL || object["metadata"]["annotations"][LAST_APPLIED].text().is_empty() {
        return;
    }
    let mut record = applied.clone();
    record.pointer_mut("/metadata/annotations").map(|annotations| annotations.unset(LAST_APPLIED));
    let annotations = &mut object["metadata"]["annotations"];
    annotations.set(LAST_APPLIED, format!("{record}\n"));
    if annotations.entries().map(|(key, value)| key.len() + value.text().len()).sum::<usize>() > MAX_ANNOTATION_BYTES {
        annotations.unset(LAST_APPLIED);
    }
}

//! Volumes, claims, and the kinds that describe storage drivers.

pub mod attachment;
pub mod claim;
pub mod classes;
pub mod drivers;
pub mod volume;

use berth_api::JsonExt;
use serde_json::Value;

use super::checks::{listed, nanos, texts};
use crate::validate::{Field, Problems};

/// What named the class before there was a field for it.
const CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";

fn class_of(object: &Value) -> &str {
    object["metadata"]["annotations"][CLASS_ANNOTATION].as_str().unwrap_or(object["spec"]["storageClassName"].text())
}

fn warn_of_class_annotation(object: &Field, problems: &mut Problems) {
    let annotation = object.at("metadata.annotations").entry(CLASS_ANNOTATION);
    if !annotation.is_null() {
        problems.warn(&annotation, "deprecated; use spec.storageClassName");
    }
}

fn warn_of_fraction(size: &Field, problems: &mut Problems) {
    if nanos(size).is_some_and(|nanos| nanos % 1_000_000_000 != 0) {
        problems.warn(size, format_args!("{} is not a whole number of bytes", size.value));
    }
}

fn attributes_class(object: &Value) -> Value {
    object["spec"]["volumeAttributesClassName"].as_str().unwrap_or("<unset>").into()
}

fn state(object: &Value) -> Value {
    if object["metadata"]["deletionTimestamp"].is_null() { object["status"]["phase"].text() } else { "Terminating" }
        .into()
}

fn modes(holder: &Value) -> Value {
    let all =
        [("ReadWriteOnce", "RWO"), ("ReadOnlyMany", "ROX"), ("ReadWriteMany", "RWX"), ("ReadWriteOncePod", "RWOP")];
    let given = texts(&holder["accessModes"]);
    listed(&all.iter().filter(|(mode, _)| given.contains(mode)).map(|(_, short)| short).collect::<Vec<_>>(), "")
}

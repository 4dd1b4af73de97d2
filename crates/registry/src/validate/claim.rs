//! The spec of a PersistentVolumeClaim, which pods and StatefulSets also hold templates of.

use berth_api::{JsonExt, check_name, check_subdomain};
use serde_json::Value;

use super::{Field, Problems, label_selector, millis, round_to_millis};

pub fn claim_spec_defaults(spec: &mut Value) {
    spec.or_set("volumeMode", "Filesystem");
    spec.get_mut("resources").into_iter().for_each(round_to_millis);
}

pub fn claim_spec(spec: &Field, problems: &mut Problems) {
    access_modes(&spec.at("accessModes"), problems);
    label_selector(&spec.at("selector"), problems);
    let storage = spec.child("resources[storage]", &spec.value["resources"]["requests"]["storage"]);
    if problems.required(&storage) && millis(&storage) <= 0 {
        problems.invalid(&storage, "must be greater than zero");
    }
    for class in ["storageClassName", "volumeAttributesClassName"].iter().filter(|name| spec[name] != "") {
        problems.text(&spec.at(class), check_subdomain);
    }
    problems.one_of(&spec.at("volumeMode"), &["Block", "Filesystem"]);
    for source in ["dataSource", "dataSourceRef"].iter().filter_map(|name| spec.present(name)) {
        data_source(&source, problems);
    }
    let (source, reference) = (&spec["dataSource"], &spec["dataSourceRef"]);
    let differ = ["apiGroup", "kind", "name"].iter().any(|field| source[field] != reference[field]);
    if !source.is_null() && !reference["namespace"].text().is_empty() {
        problems.invalid_value(spec, source, "dataSource may not be specified when dataSourceRef has a namespace");
    } else if !source.is_null() && !reference.is_null() && differ {
        problems.invalid_value(spec, source, "dataSource must match dataSourceRef");
    }
}

pub fn access_modes(modes: &Field, problems: &mut Problems) {
    const SHARED: [&str; 3] = ["ReadOnlyMany", "ReadWriteMany", "ReadWriteOnce"];
    problems.required(modes);
    for mode in modes.items() {
        problems.one_of(&modes.holding(mode), &[SHARED[0], SHARED[1], SHARED[2], "ReadWriteOncePod"]);
    }
    let has = |wanted: &str| modes.items().iter().any(|mode| mode == wanted);
    if has("ReadWriteOncePod") && SHARED.into_iter().any(has) {
        problems.forbidden(modes, "may not use ReadWriteOncePod with other access modes");
    }
}

fn data_source(source: &Field, problems: &mut Problems) {
    problems.all_required(source, &["name", "kind"]);
    if !source["apiGroup"].text().is_empty() {
        problems.text(&source.at("apiGroup"), check_subdomain);
    } else if source["kind"] != "PersistentVolumeClaim" {
        problems.invalid_value(source, &source["kind"], "must be PersistentVolumeClaim when there is no apiGroup");
    }
    if source["namespace"] != "" {
        problems.text(&source.at("namespace"), check_name);
    }
}

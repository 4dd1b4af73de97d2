//! ResourceSlice.

use berth_api::{JsonExt, Time, check_name, check_subdomain};
use serde_json::Value;

use super::{MAX_ITEMS, attribute_name, bounded, drop_fields, pool_name};
use crate::strategy::Strategy;
use crate::strategy::cluster::checks::*;
use crate::table::Column;
use crate::validate::placement::node_selector;
use crate::validate::{Field, Problems};

const DROPPED_FROM_DEVICE: [&str; 9] = [
    "allNodes",
    "allowMultipleAllocations",
    "bindingConditions",
    "bindingFailureConditions",
    "bindsToNode",
    "consumesCounters",
    "nodeName",
    "nodeSelector",
    "taints",
];

pub struct Slice;

impl Strategy for Slice {
    fn prepare(&self, slice: &mut Value, _old: Option<&Value>, _now: Time) {
        drop_fields(&mut slice["spec"], &["perDeviceNodeSelection", "sharedCounters"]);
        for device in slice["spec"].items_in("devices") {
            drop_fields(device, &DROPPED_FROM_DEVICE);
            let capacities = device.get_mut("capacity").and_then(Value::as_object_mut).into_iter().flatten();
            capacities.for_each(|(_, capacity)| drop_fields(capacity, &["requestPolicy"]));
        }
    }

    fn validate(&self, slice: &Field, problems: &mut Problems) {
        let spec = slice.at("spec");
        driver_name(&spec.at("driver"), problems);
        pool_name(&spec.at("pool.name"), problems);
        problems.non_negative(&spec.at("pool.generation"));
        problems.within(&spec.at("pool.resourceSliceCount"), 1..=i64::MAX);
        reach(&spec, problems);
        problems.unique(spec.each("devices").map(|device| device.at("name")));
        bounded(&spec, "devices", 128, problems).for_each(|each| device(&each, problems));
    }

    fn validate_update(&self, slice: &Field, old: &Value, problems: &mut Problems) {
        frozen(slice, old, &["spec.driver", "spec.nodeName", "spec.pool.name"], problems);
    }

    fn has_generation(&self) -> bool {
        true
    }

    fn returns_deleted_object(&self) -> bool {
        true
    }

    fn columns(&self) -> &[Column] {
        const {
            &[
                Column::NAME,
                Column::new("Node", |slice, _| slice["spec"]["nodeName"].text().into()),
                Column::new("Driver", |slice, _| slice["spec"]["driver"].text().into()),
                Column::new("Pool", |slice, _| slice["spec"]["pool"]["name"].text().into()),
                Column::AGE,
            ]
        }
    }
}

/// Which nodes can use the devices.
fn reach(spec: &Field, problems: &mut Problems) {
    problems.text(&spec.at("nodeName"), check_subdomain);
    if let Some(selector) = spec.present("nodeSelector") {
        node_selector(&selector, problems);
        if selector["nodeSelectorTerms"].items().len() != 1 {
            problems.invalid(&selector.at("nodeSelectorTerms"), "must have exactly one term");
        }
    }
    if spec["allNodes"] == false {
        problems.invalid(&spec.at("allNodes"), "must be left out or true");
    }
    let choices = [!spec["nodeName"].text().is_empty(), !spec["nodeSelector"].is_null(), spec["allNodes"].flag()];
    match choices.iter().filter(|chosen| **chosen).count() {
        0 => problems.missing(spec, "needs `nodeName`, `nodeSelector` or `allNodes`"),
        1 => {}
        _ => problems.invalid(spec, "may have only one of `nodeName`, `nodeSelector` and `allNodes`"),
    }
}

fn device(device: &Field, problems: &mut Problems) {
    problems.required_text(&device.at("name"), check_name);
    let (attributes, capacity) = (device.at("attributes"), device.at("capacity"));
    if attributes.entries().count() + capacity.entries().count() > MAX_ITEMS {
        problems.invalid(device, format_args!("may have at most {MAX_ITEMS} attributes and capacities"));
    }
    for (name, entry) in attributes.each_entry().chain(capacity.each_entry()) {
        attribute_name(name).unwrap_or_else(|why| problems.invalid_value(&entry, &name.into(), why));
    }
    for (_, attribute) in attributes.each_entry() {
        match attribute.entries().count() {
            0 => problems.missing(&attribute, "needs a value"),
            1 => {}
            _ => problems.invalid(&attribute, "may have only one value"),
        }
        at_most_length(&attribute.at("string"), 64, problems);
        at_most_length(&attribute.at("version"), 64, problems);
        problems.text(&attribute.at("version"), semantic_version);
    }
}

fn semantic_version(text: &str) -> Syntax {
    let (release, labels) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let is_number = |part: &str| part.parse::<u64>().is_ok_and(|number| number.to_string() == part);
    let is_label = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    let fits = release.split('.').count() == 3
        && release.split('.').all(is_number)
        && labels.get(1..).is_none_or(|labels| labels.split(['.', '+']).all(is_label));
    rule(fits, "must be a semantic version, such as 1.2.3")
}

//! LimitRange.

use std::collections::BTreeSet;

use berth_api::{JsonExt, check_label_key};
use serde_json::Value;

use super::checks::*;
use super::quota::{UNIT, quota_resource};
use crate::strategy::Strategy;
use crate::table::Column;
use crate::validate::{Field, Problems};

const BOUNDS: [&str; 5] = ["max", "min", "default", "defaultRequest", "maxLimitRequestRatio"];

pub struct LimitRange;

impl Strategy for LimitRange {
    fn default(&self, range: &mut Value) {
        for item in range["spec"].items_in("limits") {
            if item["type"] == "Container" {
                for (from, to) in [("max", "default"), ("default", "defaultRequest"), ("min", "defaultRequest")] {
                    item[from].clone().entries().for_each(|(name, amount)| item[to].or_set(name, amount.clone()));
                }
            }
            round_amounts(item, &BOUNDS);
        }
    }

    fn validate(&self, range: &Field, problems: &mut Problems) {
        problems.unique(range.each("spec.limits").map(|item| item.at("type")));
        range.each("spec.limits").for_each(|item| limit(&item, problems));
    }

    fn creates_on_update(&self) -> bool {
        true
    }

    fn columns(&self) -> &[Column] {
        &[Column::NAME, CREATED_AT]
    }
}

fn limit(item: &Field, problems: &mut Problems) {
    let kind = item["type"].text();
    spelled(
        &item.at("type"),
        |kind| match kind {
            "Pod" | "Container" | "PersistentVolumeClaim" => Ok(()),
            _ if kind.contains('/') => check_label_key(kind),
            _ => Err("must be Pod, Container or PersistentVolumeClaim, or have a domain as its prefix"),
        },
        problems,
    );
    if kind == "Pod" {
        absent(&item.at("default"), "may not be specified when `type` is 'Pod'", problems);
        absent(&item.at("defaultRequest"), "may not be specified when `type` is 'Pod'", problems);
    }
    if kind == "PersistentVolumeClaim" && item["min"]["storage"].is_null() && item["max"]["storage"].is_null() {
        problems.missing(&item.at("limits"), "needs a minimum or a maximum for storage");
    }
    let mut names = BTreeSet::new();
    for bound in BOUNDS.into_iter().filter(|bound| kind != "Pod" || !bound.starts_with("default")) {
        for (name, amount) in item.at(bound).each_entry() {
            names.insert(name);
            let checked = match kind {
                "Pod" | "Container" => check_container_resource(name),
                _ if name == "storage" => Ok(()),
                _ => quota_resource(name),
            };
            checked.unwrap_or_else(|why| problems.invalid_value(&amount, &name.into(), why));
        }
    }
    names.into_iter().for_each(|name| bounds_agree(item, name, problems));
}

fn bounds_agree(item: &Field, name: &str, problems: &mut Problems) {
    let is_unused = |bound: &str| item["type"] == "Pod" && bound.starts_with("default");
    let amount = |bound: &str| nanos(&item[bound][name]).filter(|_| !is_unused(bound));
    // The lower bound, the upper one, and the one to blame.
    let pairs = [
        ("min", "max", "min"),
        ("min", "defaultRequest", "defaultRequest"),
        ("defaultRequest", "max", "defaultRequest"),
        ("defaultRequest", "default", "defaultRequest"),
        ("min", "default", "default"),
        ("default", "max", "default"),
    ];
    for (low, high, blamed) in pairs {
        if amount(low).zip(amount(high)).is_some_and(|(low, high)| low > high) {
            let why = format!("{low} {} is greater than {high} {}", item[low][name].text(), item[high][name].text());
            problems.invalid(&item.at(blamed).entry(name), why);
        }
    }
    if let Some(ratio) = amount("maxLimitRequestRatio") {
        let widest = amount("max").zip(amount("min")).map_or(f64::INFINITY, |(max, min)| max as f64 / min as f64);
        if ratio < UNIT || ratio as f64 / UNIT as f64 > widest {
            problems.invalid(&item.at("maxLimitRequestRatio").entry(name), "must be between 1 and max/min");
        }
    }
    let is_exclusive = is_extended_resource(name) || name.starts_with("hugepages-");
    if is_exclusive && amount("default").zip(amount("defaultRequest")).is_some_and(|(one, other)| one != other) {
        problems.invalid(&item.at("defaultRequest").entry(name), "must equal the default limit of this resource");
    }
}

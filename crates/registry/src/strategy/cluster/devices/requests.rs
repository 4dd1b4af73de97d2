//! The spec of a ResourceClaim, which a template holds too.

use std::collections::BTreeSet;

use berth_api::{JsonExt, check_label_key, check_label_value, check_name, check_subdomain};
use serde_json::Value;

use super::{MAX_ITEMS, attribute_name, bounded, configuration, drop_fields, selectors};
use crate::strategy::cluster::checks::*;
use crate::validate::{Field, Problems};

pub fn default(spec: &mut Value) {
    let fill_in = |request: &mut Value| {
        drop_fields(request, &["capacity"]);
        request.items_in("tolerations").iter_mut().for_each(|toleration| toleration.or_set("operator", "Equal"));
        request.or_set("allocationMode", "ExactCount");
        if request["allocationMode"] == "ExactCount" {
            request.or_set("count", 1);
        }
    };
    for request in spec["devices"].items_in("requests") {
        request.get_mut("exactly").map(fill_in);
        request.items_in("firstAvailable").iter_mut().for_each(fill_in);
    }
    spec["devices"].items_in("constraints").iter_mut().for_each(|it| drop_fields(it, &["distinctAttribute"]));
}

pub fn check(spec: &Field, problems: &mut Problems) {
    let (devices, known) = (spec.at("devices"), names(spec));
    problems.unique(devices.each("requests").map(|request| request.at("name")));
    for request in bounded(&devices, "requests", MAX_ITEMS, problems) {
        problems.required_text(&request.at("name"), check_name);
        match (request.present("exactly"), request["firstAvailable"].is_null()) {
            (Some(exactly), true) => wish(&exactly, problems),
            (None, true) => problems.missing(&request, "needs `exactly` or `firstAvailable`"),
            (Some(_), false) => problems.invalid(&request, "may have only one of `exactly` and `firstAvailable`"),
            (None, false) => {
                problems.unique(request.each("firstAvailable").map(|option| option.at("name")));
                for option in bounded(&request, "firstAvailable", 8, problems) {
                    problems.required_text(&option.at("name"), check_name);
                    wish(&option, problems);
                }
            }
        }
    }
    for constraint in bounded(&devices, "constraints", MAX_ITEMS, problems) {
        references(&constraint, &known, problems);
        problems.required_text(&constraint.at("matchAttribute"), |name| {
            attribute_name(name)?;
            name.contains('/').then_some(()).ok_or("must include a domain")
        });
    }
    for each in bounded(&devices, "config", MAX_ITEMS, problems) {
        references(&each, &known, problems);
        configuration(&each, problems);
    }
}

/// The names that other fields can refer to: `request` and `request/option`.
pub fn names(spec: &Value) -> BTreeSet<String> {
    let of_request = |request: &Value| {
        let name = request["name"].text();
        let options = request["firstAvailable"].items().iter().map(|it| format!("{name}/{}", it["name"].text()));
        options.chain([name.to_owned()]).collect::<Vec<_>>()
    };
    spec["devices"]["requests"].items().iter().flat_map(of_request).collect()
}

pub fn reference(name: &Field, known: &BTreeSet<String>, problems: &mut Problems) {
    if !known.contains(name.text()) {
        problems.invalid(name, "must be the name of a request in the claim, or request/option");
    }
}

fn references(parent: &Field, known: &BTreeSet<String>, problems: &mut Problems) {
    problems.unique(parent.each("requests"));
    bounded(parent, "requests", MAX_ITEMS, problems).for_each(|name| reference(&name, known, problems));
}

fn wish(request: &Field, problems: &mut Problems) {
    problems.required_text(&request.at("deviceClassName"), check_subdomain);
    selectors(request, problems);
    for toleration in request.each("tolerations") {
        problems.text(&toleration.at("key"), check_label_key);
        problems.text(&toleration.at("value"), check_label_value);
        problems.one_of(&toleration.at("operator"), &["Equal", "Exists"]);
        problems.one_of(&toleration.at("effect"), &["NoExecute", "NoSchedule"]);
        if let Some(value) = toleration.present("value").filter(|_| toleration["operator"] == "Exists") {
            problems.invalid(&value, "must be empty when operator is Exists");
        }
    }
    among(&request.at("allocationMode"), &["All", "ExactCount"], problems);
    match (request["allocationMode"].text(), request.present("count")) {
        ("All", Some(count)) => problems.invalid(&count, "must not be set when allocationMode is All"),
        ("ExactCount", Some(count)) => problems.within(&count, 1..=i64::MAX),
        _ => {}
    }
}

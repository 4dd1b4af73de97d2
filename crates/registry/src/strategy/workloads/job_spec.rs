//! The spec that Jobs and the templates of CronJobs share.

use std::collections::BTreeSet;

use berth_api::{JsonExt, check_label_key, check_subdomain};
use serde_json::Value;

use super::template;
use crate::validate::{self, Field, Problems};

const COUNTS: [&str; 7] = [
    "activeDeadlineSeconds",
    "backoffLimit",
    "backoffLimitPerIndex",
    "completions",
    "maxFailedIndexes",
    "parallelism",
    "ttlSecondsAfterFinished",
];
const MAX_RULES: usize = 20;
/// These two keep the lists of indexes in the status small.
const MANY_INDEXES: i64 = 100_000;
const FEW_INDEXES: i64 = 10_000;

pub fn default(spec: &mut Value) {
    template::default(spec);
    for rule in spec.get_mut("podFailurePolicy").into_iter().flat_map(|policy| policy.items_in("rules")) {
        for pattern in rule.items_in("onPodConditions").iter_mut().filter(|it| it["status"].text().is_empty()) {
            pattern.set("status", "True");
        }
    }
}

pub fn check(spec: &Field, problems: &mut Problems) {
    problems.all_non_negative(spec, &COUNTS);
    problems.one_of(&spec.at("completionMode"), &["NonIndexed", "Indexed"]);
    problems.text(&spec.at("managedBy"), check_manager);
    if !spec["maxFailedIndexes"].is_null() && spec["backoffLimitPerIndex"].is_null() {
        problems.missing(&spec.at("backoffLimitPerIndex"), "is needed with maxFailedIndexes");
    }
    if spec["completionMode"] == "Indexed" {
        indexed(spec, problems);
    } else {
        let fields = ["backoffLimitPerIndex", "maxFailedIndexes", "successPolicy"];
        problems.all_forbidden(spec, &fields, "requires completionMode Indexed");
    }
    validate::pod_template(&spec.at("template"), &[], problems);
    let (restart, replacement) = (spec.at("template.spec.restartPolicy"), spec.at("podReplacementPolicy"));
    if let Some(policy) = spec.present("podFailurePolicy") {
        problems.one_of(&restart, &["Never"]);
        problems.one_of(&replacement, &["Failed"]);
        problems.at_most_items(&policy.at("rules"), MAX_RULES);
        policy.each("rules").take(MAX_RULES).for_each(|rule| failure_rule(&rule, spec, problems));
    } else {
        problems.one_of(&replacement, &["Failed", "TerminatingOrFailed"]);
        if *restart == "Always" {
            problems.missing(&restart, r#"valid values: "OnFailure", "Never""#);
        }
    }
}

fn check_manager(name: &str) -> Result<(), &'static str> {
    let is_path =
        |path: &str| path.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/-._~%!$&'()*+,;=:".contains(&byte));
    match name.split_once('/') {
        Some((domain, path)) if name.len() <= 63 && !path.is_empty() && is_path(path) => check_subdomain(domain),
        _ => Err("must be a domain and a path, as in example.com/queue, of at most 63 characters"),
    }
}

fn indexed(spec: &Field, problems: &mut Problems) {
    let (completions, failures) = (spec.at("completions"), spec.at("maxFailedIndexes"));
    let is_long = completions.int() > MANY_INDEXES && !spec["backoffLimitPerIndex"].is_null();
    let limit = if is_long { FEW_INDEXES } else { MANY_INDEXES };
    problems.within(&spec.at("parallelism"), 0..=limit);
    if problems.required(&completions) && (!is_long || problems.required(&failures)) {
        problems.within(&failures, 0..=limit.min(completions.int()));
    }
    if completions.int() > MANY_INDEXES && spec["parallelism"].int() > FEW_INDEXES {
        problems.warn(spec, "with this many completions and this parallelism, the status may grow too large to store");
    }
    let Some(policy) = spec.present("successPolicy") else { return };
    problems.required(&policy.at("rules"));
    problems.at_most_items(&policy.at("rules"), MAX_RULES);
    for rule in policy.each("rules") {
        if rule.entries().next().is_none() {
            problems.missing(&rule, "must have succeededCount or succeededIndexes");
        }
        let listed = rule.present("succeededIndexes").map(|indexes| {
            problems.at_most_bytes(&indexes, indexes.text().len(), 64 << 10);
            check_indexes(&indexes, completions.int(), problems)
        });
        problems.within(&rule.at("succeededCount"), 0..=listed.unwrap_or(completions.int()));
    }
}

/// Checks a list such as `0,3-5`, and returns how many indexes it names.
pub fn check_indexes(list: &Field, completions: i64, problems: &mut Problems) -> i64 {
    let (mut next, mut count) = (0, 0);
    for interval in list.text().split(',').filter(|_| !list.text().is_empty()) {
        let bounds: Option<Vec<i64>> = interval.split('-').map(|bound| bound.parse().ok()).collect();
        let (first, last) = match bounds.as_deref() {
            Some(&[only]) => (only, only),
            Some(&[first, last]) if first < last => (first, last),
            _ => (-1, -1),
        };
        if first < next || last >= completions {
            problems.invalid(list, format_args!("must be rising indexes and ranges below {completions}, as in 0,3-5"));
            return 0;
        }
        (next, count) = (last + 1, count + last - first + 1);
    }
    count
}

fn failure_rule(rule: &Field, spec: &Value, problems: &mut Problems) {
    problems.required_one_of(&rule.at("action"), &["Count", "FailIndex", "FailJob", "Ignore"]);
    if rule["action"] == "FailIndex" && spec["backoffLimitPerIndex"].is_null() {
        problems.invalid(&rule.at("action"), "requires backoffLimitPerIndex");
    }
    if rule["onExitCodes"].is_null() == rule["onPodConditions"].is_null() {
        problems.invalid(rule, "must have one of onExitCodes and onPodConditions");
    }
    problems.at_most_items(&rule.at("onPodConditions"), MAX_RULES);
    for pattern in rule.each("onPodConditions") {
        problems.text(&pattern.at("type"), check_label_key);
        problems.one_of(&pattern.at("status"), &["False", "True", "Unknown"]);
    }
    let Some(codes) = rule.present("onExitCodes") else { return };
    problems.required_one_of(&codes.at("operator"), &["In", "NotIn"]);
    let mut containers =
        ["containers", "initContainers"].into_iter().flat_map(|it| spec["template"]["spec"][it].items());
    if let Some(name) = codes.present("containerName").filter(|name| !containers.any(|it| it["name"] == **name)) {
        problems.invalid(&name, "must be the name of a container in the template");
    }
    let (values, mut seen) = (codes.at("values"), BTreeSet::new());
    problems.required(&values);
    problems.at_most_items(&values, 255);
    if !values.items().is_sorted_by_key(JsonExt::int) {
        problems.invalid(&values, "must be ordered");
    }
    for code in codes.each("values") {
        if *code == 0 && codes["operator"] == "In" {
            problems.invalid(&code, "must not be 0 for the In operator");
        } else if !seen.insert(code.int()) {
            problems.duplicate(&code);
        }
    }
}

//! ResourceQuota.

use std::collections::BTreeSet;

use berth_api::{JsonExt, check_label_key};
use serde_json::Value;

use super::checks::*;
use crate::strategy::Strategy;
use crate::table::Column;
use crate::validate::{Field, Problems};

pub const UNIT: i128 = 1_000_000_000;
const COMPUTE: [&str; 6] = ["cpu", "memory", "requests.cpu", "requests.memory", "limits.cpu", "limits.memory"];
const STORAGE: [&str; 4] =
    ["ephemeral-storage", "requests.ephemeral-storage", "limits.ephemeral-storage", "requests.storage"];
const COUNTED: [&str; 9] = [
    "pods",
    "resourcequotas",
    "services",
    "replicationcontrollers",
    "secrets",
    "configmaps",
    "persistentvolumeclaims",
    "services.nodeports",
    "services.loadbalancers",
];
const SCOPES: [&str; 7] = [
    "Terminating",
    "NotTerminating",
    "BestEffort",
    "NotBestEffort",
    "CrossNamespacePodAffinity",
    "PriorityClass",
    "VolumeAttributesClass",
];

fn is_standard(name: &str) -> bool {
    let is_huge_pages = name.strip_prefix("requests.").unwrap_or(name).starts_with("hugepages-");
    COMPUTE.contains(&name) || STORAGE.contains(&name) || COUNTED.contains(&name) || is_huge_pages
}

pub fn quota_resource(name: &str) -> Syntax {
    check_label_key(name)?;
    let known = name.contains('/') || is_standard(name);
    rule(known, "must be a standard resource, or have a prefix such as count/")
}

pub struct ResourceQuota;

impl Strategy for ResourceQuota {
    fn default(&self, quota: &mut Value) {
        round_amounts(&mut quota["spec"], &["hard"]);
        round_amounts(&mut quota["status"], &["hard", "used"]);
    }

    fn validate(&self, quota: &Field, problems: &mut Problems) {
        let (spec, expressions) = (quota.at("spec"), quota.at("spec.scopeSelector.matchExpressions"));
        amounts(&spec.at("hard"), problems);
        for name in ["cpu", "memory", "storage", "ephemeral-storage"] {
            let request = spec.at("hard").entry(&format!("requests.{name}"));
            if nanos(&request).zip(nanos(&spec["hard"][format!("limits.{name}")])).is_some_and(|(low, high)| low > high)
            {
                problems.warn(&request, format_args!("should be less than limits.{name}"));
            }
        }
        let (listed, hard) = (spec.at("scopes"), &spec["hard"]);
        scopes(&texts(&listed), hard, (&listed, &listed), problems);
        let selected: Vec<_> = expressions.items().iter().map(|it| it["scopeName"].text()).collect();
        let at = |name: &str| Field { value: expressions.value, path: format!("{}.{name}", expressions.path) };
        scopes(&selected, hard, (&at("scopeName"), &expressions), problems);
        for expression in expressions.items() {
            let operator = expression["operator"].text();
            if SCOPES[..5].contains(&expression["scopeName"].text()) && operator != "Exists" {
                problems.invalid_value(&at("operator"), &operator.into(), "must be Exists for this scope");
            }
            match (operator, expression["values"].is_null()) {
                ("In" | "NotIn", true) => problems.missing(&at("values"), "In and NotIn need a value"),
                ("Exists" | "DoesNotExist", false) => problems.invalid(&at("values"), "this operator takes no values"),
                ("In" | "NotIn" | "Exists" | "DoesNotExist", _) => {}
                _ => problems.invalid_value(&at("operator"), &operator.into(), "not a valid selector operator"),
            }
        }
    }

    fn validate_update(&self, quota: &Field, old: &Value, problems: &mut Problems) {
        let set = |quota| BTreeSet::from_iter(texts(Field::root(quota).at("spec.scopes").value));
        if set(quota.value) != set(old) {
            problems.invalid(&quota.at("spec.scopes"), "field is immutable");
        }
    }

    fn validate_status(&self, quota: &Field, _old: &Value, problems: &mut Problems) {
        amounts(&quota.at("status.hard"), problems);
        amounts(&quota.at("status.used"), problems);
    }

    fn returns_deleted_object(&self) -> bool {
        true
    }

    fn columns(&self) -> &[Column] {
        const {
            &[
                Column::NAME,
                Column::new("Request", |quota, _| usage(&quota["status"], false)),
                Column::new("Limit", |quota, _| usage(&quota["status"], true)),
                Column::AGE,
            ]
        }
    }
}

fn amounts(list: &Field, problems: &mut Problems) {
    for (name, amount) in list.each_entry() {
        quota_resource(name).unwrap_or_else(|why| problems.invalid_value(&amount, &name.into(), why));
        non_negative_amount(&amount, problems);
        if (COUNTED.contains(&name) || is_extended_resource(name)) && nanos(&amount).is_some_and(|it| it % UNIT != 0) {
            problems.invalid(&amount, "must be an integer");
        }
    }
}

fn scopes(names: &[&str], hard: &Value, (name_field, list): (&Field, &Field), problems: &mut Problems) {
    for scope in BTreeSet::from_iter(names.iter().copied()) {
        let covers = |resource: &str| match scope {
            "BestEffort" => resource == "pods",
            "VolumeAttributesClass" => ["persistentvolumeclaims", "requests.storage"].contains(&resource),
            _ => resource == "pods" || COMPUTE.contains(&resource),
        };
        if !SCOPES.contains(&scope) {
            problems.invalid_value(name_field, &scope.into(), format_args!("must be one of {}", SCOPES.join(", ")));
        } else if let Some((resource, _)) = hard.entries().find(|(name, _)| is_standard(name) && !covers(name)) {
            problems.invalid(list, format_args!("the scope {scope} cannot apply to {resource}"));
        }
    }
    if SCOPES[..4].chunks(2).any(|opposites| opposites.iter().all(|scope| names.contains(scope))) {
        problems.invalid(list, "conflicting scopes");
    }
}

fn usage(status: &Value, limits: bool) -> Value {
    let lines = status["hard"].entries().filter(|(name, _)| name.starts_with("limits.") == limits);
    let line = |(name, hard): (&String, &Value)| {
        format!("{name}: {}/{}", status["used"][name].as_str().unwrap_or("0"), hard.text())
    };
    lines.map(line).collect::<Vec<_>>().join(", ").into()
}

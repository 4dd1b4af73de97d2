//! MutatingWebhookConfiguration and ValidatingWebhookConfiguration, and the matching rules that policies share.

use std::collections::BTreeSet;

use berth_api::{JsonExt, check_label_key, check_subdomain};
use serde_json::{Value, json};

use crate::custom::cel::{Declared, Program};
use crate::custom::client_config;
use crate::strategy::Strategy;
use crate::table::Column;
use crate::validate::{self, Field, Problems};

const MAX_CONDITIONS: usize = 64;
/// What every expression can see.
pub const NAMES: [Declared; 4] = [("object", None), ("oldObject", None), ("request", None), ("authorizer", None)];

pub struct Webhooks {
    pub is_mutating: bool,
}

impl Strategy for Webhooks {
    fn default(&self, configuration: &mut Value) {
        for webhook in configuration.items_in("webhooks") {
            default_matching(webhook);
            webhook.or_set("failurePolicy", "Fail");
            webhook.or_set("timeoutSeconds", 10);
            webhook.or_set("reinvocationPolicy", self.is_mutating.then_some("Never"));
            if let Some(service) = webhook.pointer_mut("/clientConfig/service") {
                service.or_set("port", 443);
            }
        }
    }

    fn validate(&self, configuration: &Field, problems: &mut Problems) {
        problems.unique(configuration.each("webhooks").map(|webhook| webhook.at("name")));
        for webhook in configuration.each("webhooks") {
            problems.required_text(&webhook.at("name"), |name| match check_subdomain(name) {
                Ok(()) if name.split('.').count() < 3 => {
                    Err("should be a domain with at least three segments separated by dots")
                }
                outcome => outcome,
            });
            validate_matching(&webhook, problems);
            validate_conditions(&webhook, &NAMES, problems);
            problems.one_of(&webhook.at("failurePolicy"), &["Fail", "Ignore"]);
            problems.one_of(&webhook.at("reinvocationPolicy"), &["IfNeeded", "Never"]);
            // Neither has side effects in a dry run, so every webhook can be called in one.
            if problems.required(&webhook.at("sideEffects")) {
                problems.one_of(&webhook.at("sideEffects"), &["None", "NoneOnDryRun"]);
            }
            problems.within(&webhook.at("timeoutSeconds"), 1..=30);
            client_config::validate(&webhook.at("clientConfig"), problems);
            client_config::validate_versions(&webhook.at("admissionReviewVersions"), problems);
        }
    }

    fn has_generation(&self) -> bool {
        true
    }

    fn is_new_generation(&self, new: &Value, old: &Value, _subresource: &str) -> bool {
        new["webhooks"] != old["webhooks"]
    }

    fn columns(&self) -> &[Column] {
        const { &[Column::NAME, Column::new("Webhooks", |it, _| it["webhooks"].items().len().into()), Column::AGE] }
    }
}

const RULE_LISTS: [&str; 3] = ["rules", "resourceRules", "excludeResourceRules"];

pub fn default_matching(matching: &mut Value) {
    matching.or_set("matchPolicy", "Equivalent");
    matching.or_set("namespaceSelector", json!({}));
    matching.or_set("objectSelector", json!({}));
    for list in RULE_LISTS {
        matching.items_in(list).iter_mut().for_each(|rule| rule.or_set("scope", "*"));
    }
}

pub fn validate_matching(matching: &Field, problems: &mut Problems) {
    problems.one_of(&matching.at("matchPolicy"), &["Equivalent", "Exact"]);
    validate::label_selector(&matching.at("namespaceSelector"), problems);
    validate::label_selector(&matching.at("objectSelector"), problems);
    RULE_LISTS.iter().flat_map(|list| matching.each(list)).for_each(|rule| validate_rule(&rule, problems));
}

fn validate_rule(rule: &Field, problems: &mut Problems) {
    for list in ["operations", "apiGroups", "apiVersions"].map(|name| rule.at(name)) {
        if problems.required(&list) && list.items().len() > 1 && list.items().contains(&"*".into()) {
            problems.invalid(&list, "if '*' is present, nothing else may be");
        }
    }
    rule.each("operations").for_each(|it| problems.one_of(&it, &["*", "CONNECT", "CREATE", "DELETE", "UPDATE"]));
    for item in rule.each("apiVersions").chain(rule.each("resources")) {
        problems.required(&item);
    }
    let resources = rule.at("resources");
    let names: Vec<_> = resources.items().iter().map(JsonExt::text).collect();
    if problems.required(&resources) && names.len() > 1 && names.contains(&"*/*") {
        problems.invalid(&resources, "if '*/*' is present, must not specify other resources");
    }
    if names.contains(&"*") && names.iter().rfind(|name| !name.contains('/')) != Some(&"*") {
        problems.invalid(&resources, "if '*' is present, must not specify other resources without subresources");
    }
    let mut earlier = BTreeSet::new();
    for item in rule.each("resources") {
        let wildcards =
            item.text().split_once('/').map(|(resource, part)| [format!("{resource}/*"), format!("*/{part}")]);
        if let Some(wildcard) = wildcards.iter().flatten().find(|wildcard| earlier.contains(wildcard.as_str())) {
            problems.invalid(&item, format_args!("is already covered by '{wildcard}'"));
        }
        earlier.insert(item.value.text());
    }
    problems.one_of(&rule.at("scope"), &["*", "Cluster", "Namespaced"]);
    problems.unique(rule.each("resourceNames"));
}

pub fn validate_conditions(owner: &Field, names: &[Declared], problems: &mut Problems) {
    let count = owner["matchConditions"].items().len();
    if count > MAX_CONDITIONS {
        let message = format!("Too many: {count}: must have at most {MAX_CONDITIONS} items");
        return problems.add(&owner.at("matchConditions"), "FieldValueTooMany", message);
    }
    problems.unique(owner.each("matchConditions").map(|condition| condition.at("name")));
    for condition in owner.each("matchConditions") {
        problems.required_text(&condition.at("name"), check_label_key);
        validate_expression(&condition.at("expression"), names, "bool", problems);
    }
}

pub fn validate_expression(field: &Field, names: &[Declared], result: &str, problems: &mut Problems) {
    if field.text().trim().is_empty() {
        problems.missing(field, "");
    } else if let Err(why) = Program::parse(field.text()).and_then(|program| program.check(names, result)) {
        problems.invalid(field, format_args!("compilation failed: {why}"));
    }
}

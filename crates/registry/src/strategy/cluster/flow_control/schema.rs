//! FlowSchema.

use berth_api::{JsonExt, check_name, check_subdomain, find_condition};
use serde_json::{Value, json};

use super::{check_conditions, default_zero};
use crate::strategy::Strategy;
use crate::strategy::cluster::checks::*;
use crate::table::{Column, text_or};
use crate::validate::{Field, Problems};

const VERBS: [&str; 9] = ["create", "delete", "deletecollection", "get", "list", "patch", "proxy", "update", "watch"];

pub fn mandatory_schema(name: &str) -> Option<Value> {
    let (precedence, groups): (_, &[_]) = match name {
        "exempt" => (1, &["system:masters"]),
        "catch-all" => (10_000, &["system:unauthenticated", "system:authenticated"]),
        _ => return None,
    };
    let all = ["*"];
    let rule = json!({
        "subjects": groups.iter().map(|name| json!({"kind": "Group", "group": {"name": name}})).collect::<Value>(),
        "resourceRules": [{"verbs": all, "apiGroups": all, "resources": all, "namespaces": all, "clusterScope": true}],
        "nonResourceRules": [{"verbs": all, "nonResourceURLs": all}],
    });
    let mut spec =
        json!({"matchingPrecedence": precedence, "priorityLevelConfiguration": {"name": name}, "rules": [rule]});
    spec.set("distinguisherMethod", (name == "catch-all").then(|| json!({"type": "ByUser"})));
    Some(spec)
}

pub struct FlowSchema;

impl Strategy for FlowSchema {
    fn default(&self, schema: &mut Value) {
        default_zero(&mut schema["spec"], "matchingPrecedence", 1000);
    }

    fn validate(&self, schema: &Field, problems: &mut Problems) {
        let (spec, name) = (schema.at("spec"), schema["metadata"]["name"].text());
        problems.within(&spec.at("matchingPrecedence"), if name == "exempt" { 1..=10_000 } else { 2..=10_000 });
        if let Some(method) = spec.present("distinguisherMethod") {
            among(&method.at("type"), &["ByNamespace", "ByUser"], problems);
        }
        problems.required_text(&spec.at("priorityLevelConfiguration.name"), check_subdomain);
        spec.each("rules").for_each(|each| rule(&each, problems));
        if mandatory_schema(name).is_some_and(|fixed| fixed != *spec) {
            problems.invalid(&spec, format_args!("the spec of {name:?} is fixed"));
        }
    }

    fn validate_status(&self, schema: &Field, _old: &Value, problems: &mut Problems) {
        check_conditions(schema, problems);
    }

    fn has_generation(&self) -> bool {
        true
    }

    fn columns(&self) -> &[Column] {
        const {
            &[
                Column::NAME,
                Column::new("PriorityLevel", |it, _| it["spec"]["priorityLevelConfiguration"]["name"].text().into()),
                Column::new("MatchingPrecedence", |it, _| it["spec"]["matchingPrecedence"].clone()),
                Column::new("DistinguisherMethod", |it, _| {
                    text_or(&it["spec"]["distinguisherMethod"]["type"], "<none>")
                }),
                Column::AGE,
                Column::new("MissingPL", |it, _| text_or(&find_condition(&it["status"], "Dangling")["status"], "?")),
            ]
        }
    }
}

fn rule(rule: &Field, problems: &mut Problems) {
    problems.required(&rule.at("subjects"));
    rule.each("subjects").for_each(|each| subject(&each, problems));
    if rule["resourceRules"].is_null() && rule["nonResourceRules"].is_null() {
        problems.missing(rule, "needs resourceRules or nonResourceRules");
    }
    for each in rule.each("resourceRules").chain(rule.each("nonResourceRules")) {
        let verbs = each.at("verbs");
        if particular(&verbs, problems) && texts(&verbs).iter().any(|verb| !VERBS.contains(verb)) {
            among(&verbs, &VERBS, problems);
        }
    }
    for each in rule.each("resourceRules") {
        particular(&each.at("apiGroups"), problems);
        particular(&each.at("resources"), problems);
        let is_needed = !each["clusterScope"].flag() || !each["namespaces"].is_null();
        if is_needed && particular(&each.at("namespaces"), problems) {
            each.each("namespaces").for_each(|namespace| problems.text(&namespace, check_name));
        }
    }
    for each in rule.each("nonResourceRules") {
        if particular(&each.at("nonResourceURLs"), problems) {
            each.each("nonResourceURLs").for_each(|url| problems.text(&url, url_pattern));
        }
    }
}

/// Checks a list that has either '*' alone or other items, and returns whether it has the others.
fn particular(list: &Field, problems: &mut Problems) -> bool {
    let has_wildcard = texts(list).contains(&"*");
    if has_wildcard && list.items().len() > 1 {
        problems.invalid(list, "'*' must stand alone");
    }
    problems.required(list) && !has_wildcard
}

fn url_pattern(url: &str) -> Syntax {
    let fits =
        url.starts_with('/') && !url.contains("//") && !url.strip_suffix("/*").unwrap_or(url).contains([' ', '*']);
    fits.then_some(()).ok_or("must be a path with no space or '//', and with '*' only as its last part")
}

fn subject(subject: &Field, problems: &mut Problems) {
    let kinds = [("Group", "group"), ("ServiceAccount", "serviceAccount"), ("User", "user")];
    let Some((_, chosen)) = kinds.into_iter().find(|(kind, _)| subject["kind"] == *kind) else {
        return among(&subject.at("kind"), &kinds.map(|(kind, _)| kind), problems);
    };
    for (_, other) in kinds.into_iter().filter(|(_, other)| *other != chosen) {
        absent(&subject.at(other), "does not match `kind`", problems);
    }
    let who = subject.at(chosen);
    if !problems.required(&who) {
        return;
    }
    let is_account = chosen == "serviceAccount";
    problems
        .required_text(&who.at("name"), |name| if is_account && name != "*" { check_subdomain(name) } else { Ok(()) });
    if is_account {
        problems.required_text(&who.at("namespace"), check_name);
    }
}

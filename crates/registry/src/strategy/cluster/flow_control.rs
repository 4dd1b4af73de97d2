//! FlowSchema and PriorityLevelConfiguration. They are stored and checked, and steer no requests.

use berth_api::{JsonExt, check_name, check_subdomain, find_condition};
use serde_json::{Value, json};

use super::checks::*;
use crate::strategy::Strategy;
use crate::table::{Column, text_or};
use crate::validate::{Field, Problems};

pub const MANDATORY: [&str; 2] = ["exempt", "catch-all"];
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

pub fn mandatory_level(name: &str) -> Option<Value> {
    let limited = json!({"nominalConcurrencyShares": 5, "lendablePercent": 0, "limitResponse": {"type": "Reject"}});
    match name {
        "exempt" => Some(json!({"type": "Exempt", "exempt": {"nominalConcurrencyShares": 0, "lendablePercent": 0}})),
        "catch-all" => Some(json!({"type": "Limited", "limited": limited})),
        _ => None,
    }
}

fn default_zero(parent: &mut Value, field: &str, default: i64) {
    if parent[field].int() == 0 {
        parent.set(field, default);
    }
}

fn check_conditions(object: &Field, problems: &mut Problems) {
    problems.unique(object.each("status.conditions").map(|condition| condition.at("type")));
    for condition in object.each("status.conditions") {
        problems.required(&condition.at("type"));
    }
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

pub struct PriorityLevel;

impl Strategy for PriorityLevel {
    fn default(&self, level: &mut Value) {
        for (name, shares) in [("exempt", 0), ("limited", 30)] {
            let Some(settings) = level["spec"].get_mut(name) else { continue };
            settings.or_set("nominalConcurrencyShares", shares);
            settings.or_set("lendablePercent", 0);
        }
        if let Some(queuing) = level.pointer_mut("/spec/limited/limitResponse/queuing") {
            for (field, default) in [("handSize", 8), ("queues", 64), ("queueLengthLimit", 50)] {
                default_zero(queuing, field, default);
            }
        }
    }

    fn validate(&self, level: &Field, problems: &mut Problems) {
        let (spec, name) = (level.at("spec"), level["metadata"]["name"].text());
        let (kind, exempt, limited) = (spec.at("type"), spec.at("exempt"), spec.at("limited"));
        among(&kind, &["Exempt", "Limited"], problems);
        if (name == "exempt") != (*kind == "Exempt") {
            problems.invalid(&kind, "must be Exempt if and only if the name is 'exempt'");
        }
        if *kind == "Exempt" {
            absent(&limited, "needs `type` to be Limited", problems);
            shares(&exempt, problems);
        } else if *kind == "Limited" {
            absent(&exempt, "needs `type` to be Exempt", problems);
            if problems.required(&limited) {
                shares(&limited, problems);
                limit_response(&limited.at("limitResponse"), problems);
            }
        }
        if name != "exempt" && mandatory_level(name).is_some_and(|fixed| fixed != *spec) {
            problems.invalid(&spec, format_args!("the spec of {name:?} is fixed"));
        }
    }

    fn validate_status(&self, level: &Field, _old: &Value, problems: &mut Problems) {
        check_conditions(level, problems);
    }

    fn has_generation(&self) -> bool {
        true
    }

    fn columns(&self) -> &[Column] {
        const {
            &[
                Column::NAME,
                Column::new("Type", |level, _| level["spec"]["type"].text().into()),
                Column::new("NominalConcurrencyShares", |level, _| setting(level, "nominalConcurrencyShares")),
                Column::new("Queues", |level, _| setting(level, "limitResponse/queuing/queues")),
                Column::new("HandSize", |level, _| setting(level, "limitResponse/queuing/handSize")),
                Column::new("QueueLengthLimit", |level, _| setting(level, "limitResponse/queuing/queueLengthLimit")),
                Column::AGE,
            ]
        }
    }
}

fn setting(level: &Value, path: &str) -> Value {
    level.pointer(&format!("/spec/limited/{path}")).cloned().unwrap_or("<none>".into())
}

fn shares(settings: &Field, problems: &mut Problems) {
    problems.non_negative(&settings.at("nominalConcurrencyShares"));
    problems.non_negative(&settings.at("borrowingLimitPercent"));
    problems.within(&settings.at("lendablePercent"), 0..=100);
}

fn limit_response(response: &Field, problems: &mut Problems) {
    /// A hand of queues is dealt from one hash.
    const HASH_BITS: f64 = 60.0;
    among(&response.at("type"), &["Queue", "Reject"], problems);
    let queuing = response.at("queuing");
    if response["type"] == "Reject" {
        absent(&queuing, "needs `type` to be Queue", problems);
    } else if response["type"] == "Queue" && problems.required(&queuing) {
        let (queues, hand) = (queuing["queues"].int(), queuing.at("handSize"));
        problems.within(&queuing.at("queueLengthLimit"), 1..=i64::MAX);
        problems.within(&queuing.at("queues"), 1..=10_000_000);
        problems.within(&hand, 1..=queues);
        if ((queues as f64).log2() * hand.int() as f64).ceil() > HASH_BITS {
            problems.invalid(&hand, "is too large for this many queues");
        }
    }
}

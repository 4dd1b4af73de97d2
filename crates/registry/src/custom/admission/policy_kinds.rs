//! ValidatingAdmissionPolicy and its binding.

use berth_api::{JsonExt, Time, check_label_value, check_subdomain};
use serde_json::Value;

use super::webhook_kinds::{NAMES, default_matching, validate_conditions, validate_expression, validate_matching};
use crate::custom::definition::check_word;
use crate::strategy::Strategy;
use crate::table::{Column, text_or};
use crate::validate::{self, Field, Problems};

pub struct Policy;

impl Strategy for Policy {
    fn default(&self, policy: &mut Value) {
        policy["spec"].or_set("failurePolicy", "Fail");
        policy["spec"].get_mut("matchConstraints").into_iter().for_each(default_matching);
    }

    fn validate(&self, policy: &Field, problems: &mut Problems) {
        let spec = policy.at("spec");
        problems.one_of(&spec.at("failurePolicy"), &["Fail", "Ignore"]);
        if let Some(kind) = spec.present("paramKind") {
            problems
                .required_text(&kind.at("apiVersion"), |text| check_word(text.split_once('/').map_or(text, |it| it.1)));
            problems.required_text(&kind.at("kind"), |text| check_word(&text.to_lowercase()));
        }
        if problems.required(&spec.at("matchConstraints")) {
            validate_matching(&spec.at("matchConstraints"), problems);
            problems.required(&spec.at("matchConstraints.resourceRules"));
        }
        if spec["validations"].is_null() && spec["auditAnnotations"].is_null() {
            for list in ["validations", "auditAnnotations"] {
                problems.missing(&spec.at(list), "validations or auditAnnotations must contain at least one item");
            }
        }
        expressions(&spec, problems);
    }

    fn has_generation(&self) -> bool {
        true
    }

    fn columns(&self) -> &[Column] {
        const {
            &[
                Column::NAME,
                Column::new("Validations", |policy, _| policy["spec"]["validations"].items().len().into()),
                Column::new("ParamKind", param_kind),
                Column::AGE,
            ]
        }
    }
}

fn param_kind(policy: &Value, _now: Time) -> Value {
    let spell = |kind: &Value| format!("{}/{}", kind["apiVersion"].text(), kind["kind"].text()).into();
    policy["spec"].get("paramKind").map_or("<unset>".into(), spell)
}

fn expressions(spec: &Field, problems: &mut Problems) {
    let variables: Vec<_> = spec.each("variables").map(|it| format!("variables.{}", it["name"].text())).collect();
    let mut names = [&NAMES[..], &[("namespaceObject", None)]].concat();
    names.extend(spec.get("paramKind").map(|_| ("params", None)));
    validate_conditions(spec, &names, problems);
    for (variable, name) in spec.each("variables").zip(&variables) {
        problems.required_text(&variable.at("name"), |name| {
            let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            (is_word && !name.starts_with(char::is_numeric)).then_some(()).ok_or("must be a valid CEL identifier")
        });
        validate_expression(&variable.at("expression"), &names, "", problems);
        names.push((name, None));
    }
    for validation in spec.each("validations") {
        validate_expression(&validation.at("expression"), &names, "bool", problems);
        validation.present("messageExpression").inspect(|field| validate_expression(field, &names, "string", problems));
        let is_one_line =
            |text: &str| (text.trim().lines().count() == 1).then_some(()).ok_or("must be one line of text");
        problems.text(&validation.at("message"), is_one_line);
        problems.one_of(&validation.at("reason"), &["Forbidden", "Invalid", "RequestEntityTooLarge"]);
    }
    problems.unique(spec.each("auditAnnotations").map(|annotation| annotation.at("key")));
    for annotation in spec.each("auditAnnotations") {
        problems.required_text(&annotation.at("key"), check_label_value);
        validate_expression(&annotation.at("valueExpression"), &names, "", problems);
    }
}

pub struct Binding;

impl Strategy for Binding {
    fn default(&self, binding: &mut Value) {
        binding["spec"].get_mut("matchResources").into_iter().for_each(default_matching);
    }

    fn validate(&self, binding: &Field, problems: &mut Problems) {
        let (spec, actions) = (binding.at("spec"), binding.at("spec.validationActions"));
        problems.required_text(&spec.at("policyName"), check_subdomain);
        validate_matching(&spec.at("matchResources"), problems);
        problems.required(&actions);
        problems.unique(spec.each("validationActions"));
        spec.each("validationActions").for_each(|action| problems.one_of(&action, &["Audit", "Deny", "Warn"]));
        if ["Deny", "Warn"].iter().all(|action| actions.items().contains(&(*action).into())) {
            problems.invalid(&actions, "must not contain both Deny and Warn");
        }
        let Some(reference) = spec.present("paramRef") else { return };
        match (reference.present("name"), reference.present("selector")) {
            (None, None) => problems.missing(&reference, "one of name or selector must be specified"),
            (Some(name), Some(selector)) => {
                [name, selector]
                    .iter()
                    .for_each(|field| problems.forbidden(field, "name and selector are mutually exclusive"));
            }
            _ => validate::label_selector(&reference.at("selector"), problems),
        }
        if problems.required(&reference.at("parameterNotFoundAction")) {
            problems.one_of(&reference.at("parameterNotFoundAction"), &["Deny", "Allow"]);
        }
    }

    fn has_generation(&self) -> bool {
        true
    }

    fn columns(&self) -> &[Column] {
        const {
            &[
                Column::NAME,
                Column::new("PolicyName", |binding, _| binding["spec"]["policyName"].text().into()),
                Column::new("ParamRef", param_ref),
                Column::AGE,
            ]
        }
    }
}

fn param_ref(binding: &Value, _now: Time) -> Value {
    let reference = &binding["spec"]["paramRef"];
    match (reference["name"].as_str(), serde::Deserialize::deserialize(&reference["selector"])) {
        (Some(name), _) => format!("{}/{name}", reference["namespace"].as_str().unwrap_or("*")).into(),
        (None, Ok(selector @ berth_api::Selector(_))) => text_or(&selector.to_string().into(), "<unset>"),
        (None, Err(_)) => "<unset>".into(),
    }
}

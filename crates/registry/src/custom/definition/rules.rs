//! Validates the `x-kubernetes-validations` of one schema.

use berth_api::JsonExt;

use crate::custom::cel::Program;
use crate::custom::schema::Schema;
use crate::validate::{Field, Problems};

const REASONS: [&str; 4] = ["FieldValueDuplicate", "FieldValueForbidden", "FieldValueInvalid", "FieldValueRequired"];

/// Inside a list that has no keys, nothing tells which old value a value had.
pub fn validate(rule: &Field, schema: &Schema, has_old_value: bool, problems: &mut Problems) {
    let before = problems.causes.len();
    problems.required(&rule.at("rule"));
    problems.text(&rule.at("message"), |message| match message.trim() {
        text if text.contains('\n') => Err("must not contain line breaks"),
        "" if !message.is_empty() => Err("must be non-empty if specified"),
        _ => Ok(()),
    });
    if rule["rule"].text().trim().contains('\n') && rule["message"].text().trim().is_empty() {
        problems.missing(&rule.at("message"), "must be given for a rule that has line breaks");
    }
    problems.one_of(&rule.at("reason"), &REASONS);
    problems.text(&rule.at("fieldPath"), |path| schema.follow(rule, path).map(drop).ok_or("must be a valid path"));
    if problems.causes.len() == before {
        expressions(rule, schema, has_old_value, problems);
    }
}

fn expressions(rule: &Field, schema: &Schema, has_old_value: bool, problems: &mut Problems) {
    let is_optional = rule["optionalOldSelf"].flag();
    let declared = [("self", Some(schema)), ("oldSelf", Some(schema).filter(|_| !is_optional))];
    let mut compile = |field: &Field, result| {
        let program = Program::parse(field.as_str()?).and_then(|it| it.check(&declared, result).map(|()| it));
        match &program {
            Err(_) if field.text().trim().is_empty() => problems.missing(field, "must not be blank"),
            Err(why) if why.starts_with("estimated") => problems.forbidden(field, why),
            Err(why) => problems.invalid(field, format_args!("compilation failed: {why}")),
            Ok(_) => {}
        }
        program.ok()
    };
    compile(&rule.at("messageExpression"), "string");
    match compile(&rule.at("rule"), "bool").map(|program| program.mentions("oldSelf")) {
        Some(true) if !has_old_value => {
            problems.invalid(&rule.at("rule"), "oldSelf cannot be used on the uncorrelatable portion of the schema");
        }
        Some(false) if is_optional => {
            problems.invalid(&rule.at("optionalOldSelf"), "may not be set if oldSelf is not used in rule")
        }
        _ => {}
    }
}

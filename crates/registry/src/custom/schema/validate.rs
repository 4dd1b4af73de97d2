//! Checks a value against its schema. What an update leaves unchanged passes, even if the schema has since tightened.

use std::collections::BTreeSet;
use std::fmt::Display;

use berth_api::JsonExt;
use berth_api::schema::{self, conform};
use serde_json::{Value, json};

use super::{Checks, Schema, format, member};
use crate::custom::pattern;
use crate::validate::{self, Field, Problems};

/// More would not be shown.
const MAX_PROBLEMS: usize = 100;
/// Compiled. A Unicode class repeated a few hundred times takes megabytes.
const MAX_PATTERN_BYTES: usize = 32 << 20;

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_i64() => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

fn should(field: &Field, what: impl Display, problems: &mut Problems) {
    problems.invalid(field, format_args!("{} in body should {what}", field.path));
}

fn mistyped(field: &Field, wanted: &str, found: &str, problems: &mut Problems) {
    let message = format!("Invalid value: {found:?}: {} in body must be of type {wanted}: {found:?}", field.path);
    problems.add(field, "FieldValueTypeInvalid", message);
}

impl Schema {
    pub fn validate(&self, field: &Field, old: Option<&Value>, problems: &mut Problems) {
        self.check(field, old, problems);
        self.apply_rules(field, old, problems);
    }

    fn check(&self, field: &Field, old: Option<&Value>, problems: &mut Problems) {
        if old == Some(field.value) || (field.is_null() && self.nullable) || problems.causes.len() >= MAX_PROBLEMS {
            return;
        }
        let found = type_of(field);
        let wanted = if self.int_or_string { "integer,string" } else { &self.type_name };
        if !(wanted.is_empty() || wanted.contains(found) || (wanted, found) == ("number", "integer")) {
            return mistyped(field, wanted, found, problems);
        }
        if let Some(text) = field.as_str().filter(|text| format::accepts(&self.format, text) == Some(false)) {
            mistyped(field, &self.format, &text[..text.floor_char_boundary(200)], problems);
        }
        if let Some(checks) = &self.checks {
            checks.bounds.iter().for_each(|(keyword, bound)| self.check_bound(field, keyword, bound, problems));
            checks.check_value(field, problems);
            checks.check_combinations(field, old, problems);
        }
        if self.is_resource && !field.path.is_empty() && field.is_object() {
            check_embedded(field, problems);
        }
        if ["set", "map"].contains(&self.list_type.as_str()) {
            self.check_unique(field, problems);
        }
        for (schema, child, old) in self.children(field, old, member) {
            schema.check(&child, old, problems);
        }
    }

    fn check_bound(&self, field: &Field, keyword: &str, bound: &Value, problems: &mut Problems) {
        let limit = bound.as_f64().unwrap_or_default();
        let measure = match field.value {
            Value::Number(number) if ["maximum", "minimum", "multipleOf"].contains(&keyword) => {
                number.as_f64().unwrap_or_default()
            }
            Value::String(text) if keyword.ends_with("Length") => text.chars().count() as f64,
            Value::Array(items) if keyword.ends_with("Items") => items.len() as f64,
            Value::Object(fields) if keyword.ends_with("Properties") => fields.len() as f64,
            _ => return,
        };
        let excludes = |flag| measure == limit && self.bound(flag).is_some_and(JsonExt::flag);
        let what = match keyword {
            "maximum" if excludes("exclusiveMaximum") => format!("be less than {limit}"),
            "minimum" if excludes("exclusiveMinimum") => format!("be greater than {limit}"),
            "maximum" if measure > limit => format!("be less than or equal to {limit}"),
            "minimum" if measure < limit => format!("be greater than or equal to {limit}"),
            "multipleOf" if (measure / limit - (measure / limit).round()).abs() > 1e-9 => {
                format!("be a multiple of {limit}")
            }
            "minLength" if measure < limit => format!("be at least {limit} chars long"),
            "minItems" if measure < limit => format!("have at least {limit} items"),
            "minProperties" if measure < limit => format!("have at least {limit} properties"),
            "maxLength" => return problems.at_most_bytes(field, measure as usize, limit as usize),
            "maxItems" | "maxProperties" if measure > limit => {
                let message = format!("Too many: {measure}: must have at most {limit} items");
                return problems.add(field, "FieldValueTooMany", message);
            }
            _ => return,
        };
        should(field, what, problems);
    }

    fn check_unique(&self, list: &Field, problems: &mut Problems) {
        let mut seen = BTreeSet::new();
        for (index, value) in list.items().iter().enumerate() {
            if let Some(repeated) = seen.replace(self.identity(value).to_string()) {
                let item = Field { value, path: format!("{}[{index}]", list.path) };
                problems.add(&item, "FieldValueDuplicate", format!("Duplicate value: {repeated:.200}"));
            }
        }
    }
}

impl Checks {
    fn check_value(&self, field: &Field, problems: &mut Problems) {
        for name in self.required.iter().filter(|name| field.is_object() && field.get(name.as_str()).is_none()) {
            problems.missing(&member(field, name), "");
        }
        let same =
            |allowed: &Value| allowed == field.value || (allowed.is_number() && allowed.as_f64() == field.as_f64());
        if !self.allowed.is_empty() && !self.allowed.iter().any(same) {
            let quoted = |value: &Value| if value.is_string() { value.to_string() } else { format!("\"{value}\"") };
            let list = self.allowed.iter().map(quoted).collect::<Vec<_>>().join(", ");
            let message = format!("Unsupported value: {:.200}: supported values: {list}", field.value.to_string());
            problems.add(field, "FieldValueNotSupported", message);
        }
        if let Some((text, (source, [for_ascii, for_any]))) = field.as_str().zip(self.pattern.as_ref()) {
            let (compiled, alphabet) = if text.is_ascii() { (for_ascii, Some("")) } else { (for_any, None) };
            match compiled.get_or_init(|| pattern::compile(source, alphabet, MAX_PATTERN_BYTES)) {
                Ok(regex) if regex.is_match(text) => {}
                Ok(_) => should(field, format_args!("match '{source}'"), problems),
                Err(why) => problems.invalid(field, format_args!("cannot be matched against '{source}': {why}")),
            }
        }
        for (name, _) in field.entries().filter(|_| self.is_closed) {
            let detail = format_args!("{}.{name} in body is a forbidden property", field.path);
            problems.invalid_value(field, &name.as_str().into(), detail);
        }
    }

    fn check_combinations(&self, field: &Field, old: Option<&Value>, problems: &mut Problems) {
        let attempt = |schema: &Schema| {
            let mut found = Problems::default();
            schema.check(field, None, &mut found);
            found.causes
        };
        let fail = |what: &str, problems: &mut Problems| {
            let whole = Field { value: &json!(""), path: "<nil>".into() };
            problems.invalid(&whole, format_args!("{:?} must {what}", field.path));
        };
        self.all_of.iter().for_each(|schema| schema.check(field, old, problems));
        for (choices, most, what) in [
            (&self.any_of, usize::MAX, "validate at least one schema (anyOf)"),
            (&self.one_of, 1, "validate one and only one schema (oneOf)"),
        ] {
            let outcomes: Vec<_> = choices.iter().map(attempt).collect();
            if !choices.is_empty() && !(1..=most).contains(&outcomes.iter().filter(|it| it.is_empty()).count()) {
                fail(what, problems);
                problems.causes.extend(outcomes.into_iter().min_by_key(Vec::len).unwrap_or_default());
            }
        }
        if self.not.as_ref().is_some_and(|schema| attempt(schema).is_empty()) {
            fail("not validate the schema (not)", problems);
        }
    }
}

fn check_embedded(resource: &Field, problems: &mut Problems) {
    for field in ["apiVersion", "kind"].map(|name| resource.at(name)) {
        match field.value {
            Value::Null => problems.missing(&field, "must not be empty"),
            Value::String(text) if !text.is_empty() && text.matches('/').count() < 2 => {}
            _ => problems.invalid(&field, "must be a name that is not empty"),
        }
    }
    let Some(metadata) = resource.present("metadata") else { return };
    match conform(&mut json!({"metadata": metadata.value}), schema::custom()) {
        Ok(_) => validate::labels_and_annotations(&metadata, problems),
        Err(mismatch) => problems.invalid(&metadata, mismatch),
    }
}

//! `x-kubernetes-validations`.

use std::sync::OnceLock;

use berth_api::JsonExt;
use serde_json::Value;

use super::{Schema, member};
use crate::custom::cel::{Program, Scope, Val};
use crate::custom::json_path::JsonPath;
use crate::validate::{Field, Problems};

/// After one of these, rules could meet values of types or sizes that they were not written for.
const BLOCKING: [&str; 5] =
    ["FieldValueTypeInvalid", "FieldValueRequired", "FieldValueNotSupported", "FieldValueTooLong", "FieldValueTooMany"];

pub struct Rule {
    source: Value,
    program: OnceLock<Result<Program, String>>,
    message: OnceLock<Option<Program>>,
}

impl Schema {
    pub(super) fn apply_rules(&self, root: &Field, old: Option<&Value>, problems: &mut Problems) {
        if self.has_rules && problems.causes.iter().any(|cause| BLOCKING.contains(&cause.reason)) {
            let why = "some validation rules were not checked because the object was invalid; correct the existing errors to complete validation";
            return problems.invalid(&named(&Field { value: &Value::Null, path: root.path.clone() }), why);
        }
        self.walk(root, old, false, &mut Scope::new(&|_| false), problems);
    }

    fn walk(&self, field: &Field, old: Option<&Value>, in_unchanged: bool, scope: &mut Scope, problems: &mut Problems) {
        if !self.has_rules || field.is_null() {
            return;
        }
        let old = old.filter(|old| !old.is_null());
        let is_unchanged = in_unchanged || old == Some(field.value);
        if !self.rules.is_empty() && !scope.is_spent() {
            scope.set("self", Val::of(field, Some(self)));
            scope.set("oldSelf", Err("there is no old value".into()));
            let before = OnceLock::new();
            for rule in &self.rules {
                let is_transition = rule.program().is_ok_and(|program| program.mentions("oldSelf"));
                let before = || before.get_or_init(|| old.map(|old| Val::of(old, Some(self)))).clone();
                match is_transition.then(before) {
                    Some(before) if rule.source["optionalOldSelf"].flag() => {
                        scope.set("oldSelf", before.transpose().and_then(Val::optional))
                    }
                    Some(Some(before)) => scope.set("oldSelf", before),
                    Some(None) => continue,
                    None if is_unchanged => continue,
                    None => {}
                }
                rule.apply(self, field, scope, problems);
            }
        }
        for (schema, child, old) in self.children(field, old, Field::entry) {
            schema.walk(&child, old, is_unchanged, scope, problems);
        }
        if field.path.is_empty() && scope.is_spent() {
            problems.forbidden(&named(field), "validation failed due to running out of cost budget");
        }
    }
}

/// Kubernetes' name for the root.
fn named<'a>(field: &Field<'a>) -> Field<'a> {
    Field { value: field.value, path: if field.path.is_empty() { "<nil>".into() } else { field.path.clone() } }
}

impl Rule {
    pub fn of(source: &Value) -> Self {
        Self { source: source.clone(), program: OnceLock::new(), message: OnceLock::new() }
    }

    fn program(&self) -> Result<&Program, &String> {
        self.program.get_or_init(|| Program::parse(self.source["rule"].text())).as_ref()
    }

    fn apply(&self, schema: &Schema, field: &Field, scope: &mut Scope, problems: &mut Problems) {
        let (rule, message) = (self.source["rule"].text().trim(), self.source["message"].as_str().map(str::trim));
        let shown =
            if field.is_object() || field.is_array() { &Value::from(schema.type_name.as_str()) } else { field.value };
        match self.program().map_err(String::clone).and_then(|program| scope.test(program)) {
            Ok(true) => return,
            Ok(false) => {}
            Err(why) => {
                let detail = format_args!("{why} evaluating rule: {}", message.unwrap_or(rule));
                return problems.invalid_value(&named(field), shown, detail);
            }
        }
        let program = self.message.get_or_init(|| Program::parse(self.source["messageExpression"].as_str()?).ok());
        let computed = program.as_ref().and_then(|program| scope.message(program));
        let message = computed.or(message.map(str::to_owned)).unwrap_or_else(|| format!("failed rule: {rule}"));
        let target = named(&schema.follow(field, self.source["fieldPath"].text()).unwrap_or_else(|| named(field)));
        match self.source["reason"].text() {
            "FieldValueRequired" => problems.missing(&target, &message),
            "FieldValueForbidden" => problems.forbidden(&target, message),
            "FieldValueDuplicate" => {
                problems.add(&target, "FieldValueDuplicate", format!("Duplicate value: {message}"))
            }
            _ => problems.invalid_value(&target, shown, message),
        }
    }
}

impl Schema {
    /// Where a rule's `fieldPath` leads from `field`, if the schema has such a place.
    pub fn follow<'a>(&self, field: &Field<'a>, path: &str) -> Option<Field<'a>> {
        let (mut schema, mut field) = (self, Field { value: field.value, path: field.path.clone() });
        for name in JsonPath::parse(path)?.fields()? {
            field = if schema.properties.contains_key(name) { member(&field, name) } else { field.entry(name) };
            schema = schema.child(name)?;
        }
        Some(field)
    }
}

//! The schema of a custom resource, compiled: what prunes, defaults and validates its objects.

pub mod format;
mod prune;
mod rules;
mod validate;

use std::collections::BTreeMap;
use std::sync::OnceLock;

use berth_api::JsonExt;
use regex::Regex;
use serde_json::Value;
use smol_str::SmolStr;

use crate::validate::Field;

/// The keywords that bound a number, or the size of a string, list or object.
const BOUNDS: [&str; 11] = [
    "maximum",
    "minimum",
    "exclusiveMaximum",
    "exclusiveMinimum",
    "multipleOf",
    "maxLength",
    "minLength",
    "maxItems",
    "minItems",
    "maxProperties",
    "minProperties",
];

#[derive(Default)]
pub struct Schema {
    /// Empty for any type.
    pub type_name: SmolStr,
    pub format: SmolStr,
    pub nullable: bool,
    pub int_or_string: bool,
    pub keeps_unknown: bool,
    /// It has `apiVersion`, `kind` and `metadata`, whether it lists them or not.
    pub is_resource: bool,
    pub default: Option<Value>,
    pub properties: BTreeMap<SmolStr, Schema>,
    pub additional: Option<Box<Schema>>,
    pub items: Option<Box<Schema>>,
    pub list_type: SmolStr,
    pub list_keys: Vec<SmolStr>,
    checks: Option<Box<Checks>>,
    rules: Vec<rules::Rule>,
    /// Here or anywhere below.
    has_rules: bool,
}

type LazyRegex = OnceLock<Result<Regex, String>>;

/// Apart, because most schemas have none.
#[derive(Default)]
struct Checks {
    required: Vec<SmolStr>,
    allowed: Vec<Value>,
    bounds: Vec<(&'static str, Value)>,
    /// Compiled for ASCII, and for any text.
    pattern: Option<(String, [LazyRegex; 2])>,
    is_closed: bool,
    all_of: Vec<Schema>,
    any_of: Vec<Schema>,
    one_of: Vec<Schema>,
    not: Option<Schema>,
}

fn words(list: &Value) -> Vec<SmolStr> {
    list.items().iter().map(|word| word.text().into()).collect()
}

impl Schema {
    pub fn of_resource(source: &Value) -> Self {
        Self { is_resource: true, ..Self::of(source) }
    }

    pub fn of(source: &Value) -> Self {
        let nested = |field: &str| source.get(field).filter(|it| **it != false).map(|it| Box::new(Self::of(it)));
        let schema = Self {
            type_name: source["type"].text().into(),
            format: source["format"].text().into(),
            nullable: source["nullable"].flag() || *source == true,
            int_or_string: source["x-kubernetes-int-or-string"].flag(),
            keeps_unknown: source["x-kubernetes-preserve-unknown-fields"].flag(),
            is_resource: source["x-kubernetes-embedded-resource"].flag(),
            default: source.get("default").filter(|default| !default.is_null()).cloned(),
            properties: source["properties"].entries().map(|(name, it)| (name.into(), Self::of(it))).collect(),
            additional: nested("additionalProperties"),
            items: nested("items"),
            list_type: source["x-kubernetes-list-type"].text().into(),
            list_keys: words(&source["x-kubernetes-list-map-keys"]),
            checks: Checks::of(source).map(Box::new),
            rules: source["x-kubernetes-validations"].items().iter().map(rules::Rule::of).collect(),
            has_rules: false,
        };
        let mut below = schema.properties.values().chain(schema.additional.as_deref()).chain(schema.items.as_deref());
        Self { has_rules: !schema.rules.is_empty() || below.any(|child| child.has_rules), ..schema }
    }

    /// The schema of an object's field or a map's entry.
    pub fn child(&self, name: &str) -> Option<&Self> {
        self.properties.get(name).or(self.additional.as_deref())
    }

    pub fn bound(&self, keyword: &str) -> Option<&Value> {
        self.checks.as_ref()?.bounds.iter().find(|(name, _)| *name == keyword).map(|(_, bound)| bound)
    }

    /// What tells an item of this list from the others.
    fn identity(&self, item: &Value) -> Value {
        match self.list_type.as_str() {
            "map" => Value::Object(
                self.list_keys
                    .iter()
                    .filter_map(|key| Some((key.to_string(), item.get(key.as_str())?.clone())))
                    .collect(),
            ),
            _ => item.clone(),
        }
    }

    /// Each field or item of `field` that has a schema, with what it was in `old` where that can be told.
    /// `entry` spells the path of a map's entry.
    fn children<'a>(
        &'a self,
        field: &Field<'a>,
        old: Option<&'a Value>,
        entry: fn(&Field<'a>, &str) -> Field<'a>,
    ) -> Vec<(&'a Self, Field<'a>, Option<&'a Value>)> {
        let mut children = Vec::new();
        for (name, _) in field.value.entries() {
            let place =
                || if self.properties.contains_key(name.as_str()) { member(field, name) } else { entry(field, name) };
            children.extend(self.child(name).map(|schema| (schema, place(), old.and_then(|old| old.get(name)))));
        }
        if let Some(schema) = self.items.as_deref() {
            let keyed = old.filter(|_| self.list_type == "map").map_or(&[][..], JsonExt::items);
            let before: BTreeMap<_, _> = keyed.iter().map(|item| (self.identity(item).to_string(), item)).collect();
            for (index, value) in field.value.items().iter().enumerate() {
                let old =
                    (!before.is_empty()).then(|| before.get(&self.identity(value).to_string()).copied()).flatten();
                children.push((schema, Field { value, path: format!("{}[{index}]", field.path) }, old));
            }
        }
        children
    }
}

/// Like `Field::at`, for a name that may have dots in it.
fn member<'a>(parent: &Field<'a>, name: &str) -> Field<'a> {
    let path = if parent.path.is_empty() { name.into() } else { format!("{}.{name}", parent.path) };
    Field { value: &parent.value[name], path }
}

impl Checks {
    fn of(source: &Value) -> Option<Self> {
        let list = |field: &str| source[field].items().iter().map(Schema::of).collect();
        let is_closed = source["additionalProperties"] == false;
        let mut keywords = ["required", "enum", "pattern", "allOf", "anyOf", "oneOf", "not"].iter().chain(&BOUNDS);
        (is_closed || keywords.any(|keyword| source.get(keyword).is_some())).then(|| Self {
            required: words(&source["required"]),
            allowed: source["enum"].items().to_vec(),
            bounds: BOUNDS.iter().filter_map(|keyword| Some((*keyword, source.get(keyword)?.clone()))).collect(),
            pattern: source["pattern"].as_str().map(|pattern| (pattern.into(), Default::default())),
            is_closed,
            all_of: list("allOf"),
            any_of: list("anyOf"),
            one_of: list("oneOf"),
            not: source.get("not").map(Schema::of),
        })
    }
}

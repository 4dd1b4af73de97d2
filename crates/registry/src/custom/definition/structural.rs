//! A definition's schema must be structural: every field has one type, stated outside `anyOf` and the like.

use berth_api::JsonExt;
use serde_json::Value;

use super::rules;
use crate::custom::pattern;
use crate::custom::schema::{Schema, format};
use crate::validate::{Field, Problems};

const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
const EMBEDDED: &str = "x-kubernetes-embedded-resource";
const KEEPS_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
const LIST_TYPE: &str = "x-kubernetes-list-type";
const LIST_KEYS: &str = "x-kubernetes-list-map-keys";
const MAP_TYPE: &str = "x-kubernetes-map-type";
const RULES: &str = "x-kubernetes-validations";

/// Where a schema stands.
#[derive(Clone, Copy)]
struct Place {
    /// For messages.
    role: &'static str,
    is_root: bool,
    /// Inside a resource's `metadata`, whose defaults are not pruned.
    in_metadata: bool,
    /// Not inside a list whose items have no keys.
    has_old_value: bool,
}

pub fn validate(root: &Field, has_status: bool, problems: &mut Problems) {
    if root["nullable"].flag() {
        problems.forbidden(&root.at("nullable"), "nullable cannot be true at the root");
    }
    if root["type"].as_str().is_some_and(|name| name != "object") {
        problems.invalid(&root.at("type"), "must be object at the root");
    }
    if let Some(field) = root.present("additionalProperties") {
        problems.forbidden(&field, "must not be used at the root");
    }
    if has_status && ["allOf", "anyOf", "oneOf", "not", "default"].iter().any(|keyword| root.get(keyword).is_some()) {
        problems.invalid_value(
            root,
            &"object".into(),
            "may not have allOf, anyOf, oneOf, not or default at the root if the status subresource is enabled",
        );
    }
    let metadata = root.at("properties").entry("metadata");
    let is_other_field = metadata["properties"].entries().any(|(name, _)| name != "name" && name != "generateName");
    if is_other_field
        || metadata.entries().any(|(keyword, _)| !["type", "properties", "default"].contains(&keyword.as_str()))
    {
        let why = "must not specify anything other than name and generateName, but metadata is implicitly specified";
        problems.forbidden(&metadata, why);
    }
    node(root, Place { role: "at the root", is_root: true, in_metadata: false, has_old_value: true }, problems);
}

fn node(schema: &Field, place: Place, problems: &mut Problems) {
    keywords(schema, problems);
    types(schema, place, problems);
    lists(schema, problems);
    for choice in choices(schema) {
        constraint(&choice, schema[INT_OR_STRING].flag(), problems);
        if place.is_root {
            is_covered(&choice, schema, problems);
        }
    }
    if let Some(default) = schema.present("default").filter(|_| !place.in_metadata && problems.causes.is_empty()) {
        let compiled = Schema::of(schema);
        if !compiled.prune(&mut default.value.clone()).is_empty() {
            problems.invalid(&default, "must not have unknown fields");
        }
        compiled.validate(&default, None, problems);
    }
    if !schema[RULES].is_null() {
        let compiled = if place.is_root { Schema::of_resource(schema) } else { Schema::of(schema) };
        schema.each(RULES).for_each(|rule| rules::validate(&rule, &compiled, place.has_old_value, problems));
    }
    let inner = Place { role: "for specified object fields", is_root: false, ..place };
    for (name, property) in schema.at("properties").each_entry() {
        let is_metadata = name == "metadata" && (place.is_root || schema[EMBEDDED].flag());
        node(&property, Place { in_metadata: place.in_metadata || is_metadata, ..inner }, problems);
    }
    for (keyword, role) in [("additionalProperties", inner.role), ("items", "for specified array items")] {
        if let Some(nested) = schema.present(keyword).filter(|nested| nested.is_object()) {
            let has_old_value = place.has_old_value && (keyword != "items" || schema[LIST_TYPE] == "map");
            node(&nested, Place { role, has_old_value, ..inner }, problems);
        }
    }
}

fn choices<'a>(schema: &Field<'a>) -> impl Iterator<Item = Field<'a>> + use<'a> {
    schema.each("allOf").chain(schema.each("anyOf")).chain(schema.each("oneOf")).chain(schema.present("not"))
}

/// What no schema may have, wherever it stands.
fn keywords(schema: &Field, problems: &mut Problems) {
    problems.one_of(&schema.at("type"), &["array", "boolean", "integer", "number", "object", "string"]);
    for keyword in ["id", "$ref", "additionalItems", "definitions", "dependencies", "patternProperties"] {
        if schema.get(keyword).is_some() {
            problems.forbidden(&schema.at(keyword), format_args!("{keyword} is not supported"));
        }
    }
    if schema["uniqueItems"].flag() {
        problems.forbidden(&schema.at("uniqueItems"), format_args!("cannot be true; use {LIST_TYPE}: set"));
    }
    if schema.get("items").is_some_and(|items| !items.is_object()) {
        problems.forbidden(&schema.at("items"), "items must be a schema object and not an array");
    }
    if schema.get("properties").is_some() && schema.get("additionalProperties").is_some_and(|more| *more != true) {
        problems
            .forbidden(&schema.at("additionalProperties"), "additionalProperties and properties are mutual exclusive");
    }
    if schema[KEEPS_UNKNOWN] == false {
        problems.invalid(&schema.at(KEEPS_UNKNOWN), "must be true or undefined");
    }
    if let Some(Err(why)) = schema["pattern"].as_str().map(pattern::check) {
        problems.invalid(&schema.at("pattern"), format_args!("must be a valid regular expression, but isn't: {why}"));
    }
}

fn types(schema: &Field, place: Place, problems: &mut Problems) {
    let (declared, is_embedded) = (schema.at("type"), schema[EMBEDDED].flag());
    if is_embedded {
        needs_type(schema, "object", &format!("{EMBEDDED} is true"), problems);
        if schema["properties"].is_null() && !schema[KEEPS_UNKNOWN].flag() {
            let why = format!("must not be empty if {EMBEDDED} is true without {KEEPS_UNKNOWN}");
            problems.missing(&schema.at("properties"), &why);
        }
    } else if declared.is_null() && !schema[INT_OR_STRING].flag() && !schema[KEEPS_UNKNOWN].flag() {
        problems.missing(&declared, &format!("must not be empty {}", place.role));
    }
    let name = schema["format"].text();
    if declared.text() == "string" && !["", "password"].contains(&name) && format::accepts(name, "").is_none() {
        let warning = format!("unrecognized format {name:?}");
        if problems.warnings.last() != Some(&warning) {
            problems.warnings.push(warning);
        }
    }
    if declared.text() == "array" && schema["items"].is_null() {
        problems.missing(&schema.at("items"), "must be specified");
    }
    for flag in [KEEPS_UNKNOWN, EMBEDDED].iter().filter(|flag| schema[INT_OR_STRING].flag() && schema[flag].flag()) {
        problems.invalid(&schema.at(flag), format_args!("must be false if {INT_OR_STRING} is true"));
    }
    for (name, wanted) in [("apiVersion", "string"), ("kind", "string"), ("metadata", "object")] {
        if (place.is_root || is_embedded) && schema["properties"].get(name).is_some_and(|it| it["type"] != wanted) {
            problems.invalid(&schema.at("properties").entry(name).at("type"), format_args!("must be {wanted}"));
        }
    }
    if let Some(map_type) = schema.present(MAP_TYPE) {
        needs_type(schema, "object", &format!("{MAP_TYPE} is specified"), problems);
        problems.one_of(&map_type, &["atomic", "granular"]);
    }
}

fn needs_type(schema: &Field, wanted: &str, condition: &str, problems: &mut Problems) {
    let (declared, why) = (schema.at("type"), format!("must be {wanted} if {condition}"));
    match declared.as_str() {
        None => problems.missing(&declared, &why),
        Some(name) if name != wanted => problems.invalid(&declared, why),
        Some(_) => {}
    }
}

fn lists(schema: &Field, problems: &mut Problems) {
    if schema[LIST_TYPE].is_null() && schema[LIST_KEYS].is_null() {
        return;
    }
    let (list_type, keys, items) = (schema.at(LIST_TYPE), schema.at(LIST_KEYS), schema.at("items"));
    problems.one_of(&list_type, &["atomic", "set", "map"]);
    needs_type(schema, "array", &format!("{LIST_TYPE} is specified"), problems);
    if list_type.text() != "atomic" && items["nullable"].flag() {
        problems.forbidden(
            &items.at("nullable"),
            format_args!("cannot be nullable when {LIST_TYPE} is {}", list_type.text()),
        );
    }
    match list_type.text() {
        "map" if keys.is_null() => problems.missing(&keys, &format!("must not be empty if {LIST_TYPE} is map")),
        "map" => {
            needs_type(&items, "object", &format!("parent array's {LIST_TYPE} is map"), problems);
            keys.items().iter().for_each(|name| list_key(&keys, &items, name, problems));
        }
        "" => problems.missing(&list_type, &format!("must be map if {LIST_KEYS} is non-empty")),
        _ if !keys.is_null() => problems.invalid(&list_type, format_args!("must be map if {LIST_KEYS} is non-empty")),
        "set" if items["type"] == "object" && items[MAP_TYPE] != "atomic" => {
            problems
                .invalid(&items.at(MAP_TYPE), format_args!("must be atomic as item of a list with {LIST_TYPE}=set"));
        }
        _ => {}
    }
}

fn list_key(keys: &Field, items: &Field, name: &Value, problems: &mut Problems) {
    let key = items.at("properties").entry(name.text());
    if key.is_null() {
        problems.invalid(keys, "entries must all be names of item properties");
    } else if ["array", "object"].contains(&key["type"].text()) {
        problems.invalid(&key.at("type"), format_args!("must be a scalar type if parent array's {LIST_TYPE} is map"));
    } else if key["default"].is_null() && !items["required"].items().contains(name) {
        let why = format!("this property is in {LIST_KEYS}, so it must have a default or be a required property");
        problems.missing(&key.at("default"), &why);
    } else if key["nullable"].flag() {
        problems
            .forbidden(&key.at("nullable"), format_args!("this property is in {LIST_KEYS}, so it cannot be nullable"));
    }
}

/// A schema under `anyOf` and the like may only narrow values.
fn constraint(schema: &Field, is_int_or_string: bool, problems: &mut Problems) {
    keywords(schema, problems);
    let names_its_half = is_int_or_string && ["integer", "string"].contains(&schema["type"].text());
    let descriptive = ["type", "additionalProperties", "default", "title", "description", "nullable"];
    let extensions = [KEEPS_UNKNOWN, EMBEDDED, INT_OR_STRING, LIST_TYPE, LIST_KEYS, MAP_TYPE, RULES];
    // The usual spelling of int-or-string is also found where the extension itself is not.
    let is_either = schema["type"].is_string() && schema.entries().count() == 1 && schema.path.contains("anyOf[");
    for keyword in
        descriptive.iter().chain(&extensions).filter(|keyword| schema.get(keyword).is_some_and(|it| *it != false))
    {
        if *keyword != "type"
            || !(names_its_half || (is_either && ["integer", "string"].contains(&schema["type"].text())))
        {
            problems.forbidden(&schema.at(keyword), "must be empty to be structural");
        }
    }
    choices(schema).for_each(|choice| constraint(&choice, is_int_or_string, problems));
    schema.at("properties").each_entry().for_each(|(_, property)| constraint(&property, false, problems));
    schema.present("items").inspect(|items| constraint(items, false, problems));
}

/// Every field that `choice` names must be declared in `schema`.
fn is_covered(choice: &Field, schema: &Field, problems: &mut Problems) {
    if schema.is_null() {
        return problems.missing(schema, &format!("because it is defined in {}", choice.path));
    }
    choices(choice).for_each(|nested| is_covered(&nested, schema, problems));
    choice.present("items").inspect(|items| is_covered(items, &schema.at("items"), problems));
    for (name, property) in choice.at("properties").each_entry().filter(|_| schema["additionalProperties"].is_null()) {
        is_covered(&property, &schema.at("properties").entry(name), problems);
    }
}

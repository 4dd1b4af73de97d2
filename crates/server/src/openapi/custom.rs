//! The published schema of a custom resource.

use berth_api::{Custom, JsonExt, Kind};
use serde_json::{Value, json};

use super::Dialect;

const KEEPS_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";

/// `widgets.example.com` gives `com.example.v1.Widget`.
pub fn name(kind: &Kind, type_name: &str) -> String {
    kind.group().rsplit('.').chain([kind.version(), type_name]).collect::<Vec<_>>().join(".")
}

/// `header` has the fields that every object has.
pub fn schema(custom: &Custom, header: &Value, dialect: Dialect) -> Value {
    let mut schema = Value::clone(&custom.schema);
    add_header(&mut schema, header);
    publish(&mut schema, header, dialect);
    schema.set("type", "object");
    let selectable: Vec<_> = custom.selectable.iter().map(|path| json!({"fieldPath": path})).collect();
    schema.set("x-kubernetes-selectable-fields", Some(selectable).filter(|fields| !fields.is_empty()));
    schema
}

fn add_header(schema: &mut Value, header: &Value) {
    let mut properties = schema.unset("properties");
    header.entries().for_each(|(name, field)| properties.set(name, field.clone()));
    schema.set("properties", properties);
}

fn publish(schema: &mut Value, header: &Value, dialect: Dialect) {
    if schema["x-kubernetes-embedded-resource"].flag() {
        add_header(schema, header);
    }
    if dialect == Dialect::V2 {
        loosen(schema);
    }
    for (keyword, inner) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), inner) {
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(|it| publish(it, header, dialect)),
            ("items" | "additionalProperties", inner) => publish(inner, header, dialect),
            _ => {}
        }
    }
}

/// Clients check objects against version 2. What it cannot express must go, or they would refuse valid objects.
fn loosen(schema: &mut Value) {
    let (is_nullable, is_open) = (schema["nullable"].flag(), schema[KEEPS_UNKNOWN].flag());
    let may_be_null = |name: &Value| {
        schema["properties"][name.text()]["nullable"].flag() || schema["additionalProperties"]["nullable"].flag()
    };
    let required: Vec<_> = schema["required"].items().iter().filter(|name| !may_be_null(name)).cloned().collect();
    schema.set("required", Some(required).filter(|names| !names.is_empty()));
    for keyword in ["allOf", "anyOf", "oneOf", "not", "nullable", "default"] {
        schema.unset(keyword);
    }
    if is_nullable || is_open {
        schema.unset("properties");
        schema.unset("items");
    }
    if is_nullable
        || (is_open && schema["type"] == "object")
        || (schema["type"] == "array" && schema["items"].is_null())
    {
        schema.unset("type");
    }
}

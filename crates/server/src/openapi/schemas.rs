//! JSON schemas for the messages of the schema table.

use berth_api::JsonExt;
use berth_api::schema::{Field, Message, Shape};
use serde_json::{Map, Value, json};

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    V2,
    V3,
}

/// The schemas of `roots` and of everything that they refer to, by name.
pub fn reachable(roots: impl Iterator<Item = &'static Message>, dialect: Dialect) -> Map<String, Value> {
    let (mut schemas, mut pending) = (Map::new(), roots.collect::<Vec<_>>());
    while let Some(message) = pending.pop() {
        schemas.entry(format!("io.k8s.{}", message.name)).or_insert_with(|| {
            pending.extend(message.fields().iter().filter_map(|field| field.shape.message()));
            of_message(message, dialect)
        });
    }
    schemas
}

pub fn reference(message: &Message, dialect: Dialect) -> Value {
    let folder = if dialect == Dialect::V2 { "definitions" } else { "components/schemas" };
    json!({"$ref": format!("#/{folder}/io.k8s.{}", message.name)})
}

fn of_message(message: &Message, dialect: Dialect) -> Value {
    let mut schema = json!({"type": "object"});
    for field in message.fields() {
        schema["properties"].set(field.name, of_field(field, dialect));
        if field.required {
            schema.push_to("required", field.name);
        }
    }
    if let Some((api_version, kind)) = message.kind {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        schema.push_to("x-kubernetes-group-version-kind", json!({"group": group, "version": version, "kind": kind}));
        schema["properties"].set("apiVersion", json!({"type": "string"}));
        schema["properties"].set("kind", json!({"type": "string"}));
    }
    schema
}

fn of_field(field: &Field, dialect: Dialect) -> Value {
    let mut schema = of_shape(&field.shape, dialect);
    let strategies: Vec<_> =
        field.merges.then_some("merge").into_iter().chain(field.retains_keys.then_some("retainKeys")).collect();
    schema.set("x-kubernetes-patch-strategy", Some(strategies.join(",")).filter(|text| !text.is_empty()));
    schema.set("x-kubernetes-patch-merge-key", field.merge_key);
    schema
}

fn of_shape(shape: &Shape, dialect: Dialect) -> Value {
    let formatted = |kind: &str, format: &str| json!({"type": kind, "format": format});
    match (shape, dialect) {
        (Shape::String, _) | (Shape::Quantity, Dialect::V2) => json!({"type": "string"}),
        (Shape::Bool, _) => json!({"type": "boolean"}),
        (Shape::Int32, _) => formatted("integer", "int32"),
        (Shape::Int64, _) => formatted("integer", "int64"),
        (Shape::Double, _) => formatted("number", "double"),
        (Shape::Bytes, _) => formatted("string", "byte"),
        (Shape::Time | Shape::MicroTime, _) => formatted("string", "date-time"),
        (Shape::IntOrString, Dialect::V2) => formatted("string", "int-or-string"),
        (Shape::IntOrString, Dialect::V3) => {
            json!({"format": "int-or-string", "oneOf": [{"type": "integer"}, {"type": "string"}]})
        }
        (Shape::Quantity, Dialect::V3) => json!({"oneOf": [{"type": "string"}, {"type": "number"}]}),
        (Shape::Json | Shape::Union, _) => json!({"type": "object"}),
        (Shape::List(element), _) => json!({"type": "array", "items": of_shape(element, dialect)}),
        (Shape::Map(element), _) => json!({"type": "object", "additionalProperties": of_shape(element, dialect)}),
        (Shape::Message(message), Dialect::V2) => reference(message.get(), dialect),
        // Version 3 ignores whatever stands beside a reference.
        (Shape::Message(message), Dialect::V3) => json!({"allOf": [reference(message.get(), dialect)]}),
    }
}

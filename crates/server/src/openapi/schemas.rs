//! JSON schemas for the messages of the schema table.

use std::collections::BTreeMap;

use berth_api::schema::{self, Field, ListType, Message, Shape};
use berth_api::{JsonExt, Kind};
use serde_json::{Value, json};

use super::descriptions::Descriptions;
use super::{Dialect, custom, group_version_kind};

pub const META: &str = "io.k8s.apimachinery.pkg.apis.meta.v1";
const GROUP_VERSION_KIND: &str = "x-kubernetes-group-version-kind";

/// Scalars that have a schema of their own, by which clients know them.
const NAMED_SCALARS: [(&str, Shape); 4] = [
    ("io.k8s.apimachinery.pkg.api.resource.Quantity", Shape::Quantity),
    ("io.k8s.apimachinery.pkg.apis.meta.v1.MicroTime", Shape::MicroTime),
    ("io.k8s.apimachinery.pkg.apis.meta.v1.Time", Shape::Time),
    ("io.k8s.apimachinery.pkg.util.intstr.IntOrString", Shape::IntOrString),
];

/// The schemas of some kinds, and of everything that they refer to.
pub struct Schemas<'a> {
    kinds: &'a [&'a Kind],
    dialect: Dialect,
    messages: BTreeMap<String, &'static Message>,
    descriptions: Descriptions,
    /// The fields that every object has: `apiVersion`, `kind` and `metadata`.
    header: Value,
}

pub fn name_of(message: &Message) -> String {
    format!("io.k8s.{}", message.name)
}

/// The name of the schema of what a subresource takes and gives.
pub fn body_name(kind: &Kind, subresource: &str) -> String {
    match kind.custom.is_some() && subresource != "scale" {
        true => custom::name(kind, &kind.kind),
        false => name_of(kind.schema_of(subresource)),
    }
}

pub fn list_name(kind: &Kind) -> String {
    if kind.custom.is_some() { custom::name(kind, &kind.list_kind) } else { name_of(kind.schema) + "List" }
}

pub fn reference(name: &str, dialect: Dialect) -> Value {
    let folder = if dialect == Dialect::V2 { "definitions" } else { "components/schemas" };
    json!({"$ref": format!("#/{folder}/{name}")})
}

impl<'a> Schemas<'a> {
    pub fn of(kinds: &'a [&'a Kind], dialect: Dialect) -> Self {
        let bodies = kinds.iter().flat_map(|kind| [""].iter().chain(kind.subresources).map(|sub| kind.schema_of(sub)));
        let shared =
            ["DeleteOptions", "ObjectMeta", "Status"].map(|name| format!("apimachinery.pkg.apis.meta.v1.{name}"));
        let shared = shared.iter().filter_map(|name| schema::named(name));
        let mut pending: Vec<_> = bodies.filter(|message| message.kind.is_some()).chain(shared).collect();
        let mut messages = BTreeMap::new();
        while let Some(message) = pending.pop() {
            if messages.insert(name_of(message), message).is_none() {
                pending.extend(message.fields().iter().filter_map(|field| field.shape.message()));
            }
        }
        let plainest = schema::of_kind("v1", "Binding");
        let is_wanted = |name: &str| messages.contains_key(name) || plainest.is_some_and(|it| name_of(it) == name);
        let descriptions = Descriptions::load(&is_wanted);
        let mut schemas = Self { kinds, dialect, messages, descriptions, header: Value::Null };
        schemas.header = plainest.map(|message| schemas.message(message)["properties"].take()).unwrap_or_default();
        schemas.header.unset("target");
        schemas
    }

    pub fn iter(&self) -> impl Iterator<Item = (String, Value)> {
        let scalars = NAMED_SCALARS.into_iter().map(|(name, shape)| {
            let mut schema = scalar(&shape, self.dialect);
            schema.set("description", self.descriptions.get(name, ""));
            (name.to_owned(), schema)
        });
        let messages = self.messages.iter().map(|(name, message)| (name.clone(), self.message(message)));
        let customs = self.kinds.iter().filter_map(|kind| {
            let mut schema = custom::schema(kind.custom.as_ref()?, &self.header, self.dialect);
            schema.set(GROUP_VERSION_KIND, json!([group_version_kind(&kind.api_version, &kind.kind)]));
            Some((body_name(kind, ""), schema))
        });
        let listed = self.kinds.iter().filter(|kind| kind.verbs_of("").contains(&"list"));
        let lists = listed.map(|kind| (list_name(kind), self.list(kind)));
        scalars
            .chain([(format!("{META}.Patch"), json!({"type": "object"}))])
            .chain(messages)
            .chain(customs)
            .chain(lists)
    }

    fn list(&self, kind: &Kind) -> Value {
        json!({
            "description": format!("A list of {}.", kind.plural()),
            "type": "object",
            "required": ["items"],
            "properties": {
                "apiVersion": self.header["apiVersion"],
                "kind": self.header["kind"],
                "metadata": reference(&format!("{META}.ListMeta"), self.dialect),
                "items": {"type": "array", "items": reference(&body_name(kind, ""), self.dialect)},
            },
            GROUP_VERSION_KIND: [group_version_kind(&kind.api_version, &kind.list_kind)],
        })
    }

    fn message(&self, message: &Message) -> Value {
        let (name, mut schema, mut properties) = (name_of(message), json!({"type": "object"}), json!({}));
        for field in message.fields() {
            properties.set(field.name, self.field(message, field));
            // `k8s-openapi` calls the name in a local reference required, but it may be left out.
            let inlines_reference = field.numbers.len() > 1 && !message.name.ends_with(".EphemeralContainer");
            let is_reference = inlines_reference || message.name.ends_with(".LocalObjectReference");
            if field.required && !(is_reference && field.name == "name") {
                schema.push_to("required", field.name);
            }
        }
        if let Some((api_version, kind)) = message.kind {
            schema.push_to(GROUP_VERSION_KIND, group_version_kind(api_version, kind));
            properties.set("apiVersion", json!({"type": "string"}));
            properties.set("kind", json!({"type": "string"}));
        }
        for (field, property) in properties.as_object_mut().into_iter().flatten() {
            property.set("description", self.descriptions.get(&name, field));
        }
        schema.set("properties", properties);
        schema.set("description", self.descriptions.get(&name, ""));
        schema.set("x-kubernetes-map-type", message.atomic.then_some("atomic"));
        schema
    }

    fn field(&self, owner: &Message, field: &Field) -> Value {
        let mut schema = self.shape(owner, &field.shape);
        if self.dialect == Dialect::V3 && schema.get("$ref").is_some() {
            // Version 3 ignores whatever stands beside a reference.
            schema = json!({"allOf": [schema]});
        }
        let strategies: Vec<_> =
            field.merges.then_some("merge").into_iter().chain(field.retains_keys.then_some("retainKeys")).collect();
        schema.set("x-kubernetes-patch-strategy", Some(strategies.join(",")).filter(|text| !text.is_empty()));
        schema.set("x-kubernetes-patch-merge-key", field.merge_key);
        match (&field.shape, &field.list) {
            (Shape::List(_), ListType::Atomic) => schema.set("x-kubernetes-list-type", "atomic"),
            (Shape::List(_), ListType::Set) => schema.set("x-kubernetes-list-type", "set"),
            (Shape::List(_), ListType::Keyed(keys)) => {
                schema.set("x-kubernetes-list-type", "map");
                schema.set("x-kubernetes-list-map-keys", keys.split(',').collect::<Value>());
            }
            _ => schema
                .set("x-kubernetes-map-type", field.atomic.map(|atomic| if atomic { "atomic" } else { "granular" })),
        }
        schema
    }

    fn shape(&self, owner: &Message, shape: &Shape) -> Value {
        let is_same = |other: &Shape| std::mem::discriminant(other) == std::mem::discriminant(shape);
        match shape {
            Shape::List(element) => json!({"type": "array", "items": self.shape(owner, element)}),
            Shape::Map(element) => json!({"type": "object", "additionalProperties": self.shape(owner, element)}),
            Shape::Message(message) => reference(&name_of(message.get()), self.dialect),
            // In a definition's schema, a default or an example can be any value.
            Shape::Json | Shape::Union if owner.name.ends_with(".JSONSchemaProps") => json!({}),
            _ => match NAMED_SCALARS.into_iter().find(|(_, named)| is_same(named)) {
                Some((name, _)) => reference(name, self.dialect),
                None => scalar(shape, self.dialect),
            },
        }
    }
}

fn scalar(shape: &Shape, dialect: Dialect) -> Value {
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
        _ => json!({"type": "object"}),
    }
}

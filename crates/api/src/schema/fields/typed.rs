//! How a value divides into parts that can have different owners, by the table or by a custom resource's schema.

use std::fmt;

use serde_json::{Map, Value};

use crate::schema::{self, Field, ListType, Message, Shape};
use crate::{JsonExt, Kind};

#[derive(Clone, Copy)]
pub enum Type<'a> {
    /// Has one owner, whatever it holds.
    Atomic,
    /// Has no schema: objects divide and lists do not.
    Deduced,
    Message(&'static Message),
    Map(&'static Shape),
    /// A set, or a list with keys.
    List(&'static Field, &'static Shape),
    Custom(&'a Value),
    /// A custom schema that also has `apiVersion`, `kind` and `metadata`.
    Resource(&'a Value),
}

/// From a value to one of its parts. It displays as an edge of a `FieldSet`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Step<'v> {
    Field(&'v str),
    Item(String),
}

impl<'a> Type<'a> {
    pub fn of(kind: &'a Kind) -> Self {
        kind.custom.as_ref().map_or(Self::Message(kind.schema), |custom| Self::Resource(&custom.schema))
    }

    fn of_field(field: &'static Field) -> Self {
        match &field.shape {
            _ if field.atomic == Some(true) => Self::Atomic,
            Shape::Message(message) if field.atomic == Some(false) => Self::Message(message.get()),
            Shape::List(item) if field.list != ListType::Atomic => Self::List(field, item),
            shape => Self::of_shape(shape),
        }
    }

    fn of_shape(shape: &'static Shape) -> Self {
        match shape {
            Shape::Message(message) if !message.get().atomic => Self::Message(message.get()),
            Shape::Map(entry) => Self::Map(entry),
            _ => Self::Atomic,
        }
    }

    fn of_schema(schema: &'a Value) -> Self {
        match schema {
            _ if schema["x-kubernetes-map-type"] == "atomic" => Self::Atomic,
            _ if schema["x-kubernetes-embedded-resource"].flag() => Self::Resource(schema),
            Value::Object(_) => Self::Custom(schema),
            _ => Self::Deduced,
        }
    }

    /// `None` for a value that does not divide.
    pub(super) fn parts<'v>(self, value: &'v Value) -> Option<Vec<(Step<'v>, &'v Value)>> {
        match value {
            Value::Object(fields) if !matches!(self, Self::Atomic) => {
                Some(fields.iter().map(|(name, part)| (Step::Field(name), part)).collect())
            }
            Value::Array(items) => {
                let keys = self.keys()?;
                Some(items.iter().map(|item| (Step::Item(self.identity(&keys, item)), item)).collect())
            }
            _ => None,
        }
    }

    pub(super) fn part(self, step: &Step) -> Self {
        match (self, step) {
            (Self::List(_, item), Step::Item(edge)) if edge.starts_with("k:") => Self::of_shape(item),
            (Self::Custom(schema), Step::Item(edge)) if edge.starts_with("k:") => Self::of_schema(&schema["items"]),
            (_, Step::Item(_)) => Self::Atomic,
            (Self::Map(entry), _) => Self::of_shape(entry),
            (Self::Custom(schema) | Self::Resource(schema), _) => {
                self.declared(step).unwrap_or_else(|| Self::of_schema(&schema["additionalProperties"]))
            }
            _ => self.declared(step).unwrap_or(Self::Deduced),
        }
    }

    /// The type of a field that the schema names, unlike an entry of a map or an item of a list.
    pub(super) fn declared(self, step: &Step) -> Option<Self> {
        let Step::Field(name) = step else { return None };
        match (self, *name) {
            (Self::Resource(_) | Self::Message(Message { kind: Some(_), .. }), "apiVersion" | "kind") => {
                Some(Self::Atomic)
            }
            (Self::Resource(_), "metadata") => {
                schema::named("apimachinery.pkg.apis.meta.v1.ObjectMeta").map(Self::Message)
            }
            (Self::Message(message), _) => message.field(name).map(Self::of_field),
            (Self::Custom(schema) | Self::Resource(schema), _) => schema["properties"].get(name).map(Self::of_schema),
            _ => None,
        }
    }

    /// Whether an object may have only the declared fields.
    pub(super) fn is_closed(self) -> bool {
        match self {
            Self::Message(_) => true,
            Self::Custom(schema) | Self::Resource(schema) => {
                schema["properties"].is_object()
                    && schema["additionalProperties"].is_null()
                    && !schema["x-kubernetes-preserve-unknown-fields"].flag()
            }
            _ => false,
        }
    }

    /// The fields that identify an item: none in a set. `None` for a list that does not divide.
    pub(super) fn keys(self) -> Option<Vec<&'a str>> {
        match self {
            Self::List(Field { list: ListType::Keyed(keys), .. }, _) => Some(keys.split(',').collect()),
            Self::List(..) => Some(Vec::new()),
            Self::Custom(schema) if matches!(schema["x-kubernetes-list-type"].text(), "map" | "set") => {
                Some(schema["x-kubernetes-list-map-keys"].items().iter().map(JsonExt::text).collect())
            }
            _ => None,
        }
    }

    fn identity(self, keys: &[&str], item: &Value) -> String {
        if keys.is_empty() {
            return format!("v:{item}");
        }
        let given = |key: &str| item.get(key).filter(|value| !value.is_null()).cloned();
        let values = keys.iter().filter_map(|key| Some(((*key).into(), given(key).or_else(|| self.default_of(key))?)));
        format!("k:{}", Value::Object(values.collect::<Map<_, _>>()))
    }

    fn default_of(self, key: &str) -> Option<Value> {
        match self {
            Self::Custom(schema) => schema["items"]["properties"][key].get("default").cloned(),
            Self::List(..) if key == "protocol" => Some("TCP".into()),
            Self::List(_, item) => {
                let field = item.message()?.field(key).filter(|field| field.always || !field.keeps_zero)?;
                Some(schema::conform::zero(&field.shape))
            }
            _ => None,
        }
    }
}

impl fmt::Display for Step<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Field(name) => write!(f, "f:{name}"),
            Self::Item(edge) => f.write_str(edge),
        }
    }
}

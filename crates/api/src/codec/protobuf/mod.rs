//! The protobuf form of any built-in type, guided by the schema table.

mod decode;
mod encode;
#[cfg(test)]
mod tests;

pub use decode::decode;
pub use encode::{ENVELOPE_END, encode, encode_bare, envelope_start};

use crate::schema::{Field, Shape};

const MAGIC: &[u8] = b"k8s\0";

/// What a `Shape::Union` can hold. Each is a field of the very schema message that it can hold.
#[derive(Clone, Copy, PartialEq)]
#[expect(clippy::enum_variant_names, reason = "each names both of its forms")]
enum Union {
    SchemaOrBool,
    SchemaOrSchemas,
    SchemaOrNames,
}

impl Union {
    fn of(field: &Field) -> Self {
        match field.name {
            "items" => Self::SchemaOrSchemas,
            "dependencies" => Self::SchemaOrNames,
            _ => Self::SchemaOrBool,
        }
    }
}

/// A definition's `subresources.status` is an empty message that only says something by being there.
fn is_marker(field: &Field) -> bool {
    matches!(field.shape, Shape::Json) && field.name == "status"
}

//! Turns bytes into JSON values, within fixed limits.

pub mod protobuf;
pub mod wire;
pub mod yaml;

use serde_json::Value;

/// The largest request body, and the largest stored object.
pub const MAX_BYTES: usize = 3 << 20;

/// A little under the 128 levels that `serde_json` reads, so that a stored object can be read back inside a list.
pub const MAX_DEPTH: usize = 120;

pub(crate) fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(entries) => 1 + entries.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// Roughly the size of `value` as JSON.
pub(crate) fn size(value: &Value) -> usize {
    2 + match value {
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(entries) => entries.iter().map(|(key, value)| key.len() + 3 + size(value)).sum(),
        Value::String(text) => text.len(),
        _ => 0,
    }
}

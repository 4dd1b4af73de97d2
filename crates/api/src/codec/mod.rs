//! Turns bytes into JSON values, within fixed limits.

pub mod protobuf;
pub(crate) mod skim;
pub mod wire;
pub mod yaml;

use serde_json::Value;

/// The largest request body, and the largest stored object.
pub const MAX_BYTES: usize = 3 << 20;

/// A little under the 128 levels that `serde_json` reads, so that a stored object can be read back inside a list.
pub const MAX_DEPTH: usize = 120;

/// How many objects and lists one body may hold. In memory each takes hundreds of bytes, however short its text.
const MAX_PARTS: usize = 100_000;

fn too_many_parts() -> String {
    format!("has more than {MAX_PARTS} objects and lists")
}

/// Refuses JSON that would make a huge tree, without making it.
pub fn check_density(json: &[u8]) -> Result<(), String> {
    if json.len() <= MAX_PARTS {
        return Ok(());
    }
    let (mut bytes, mut parts, mut previous) = (json.iter().enumerate(), 0, b' ');
    while let Some((index, byte)) = bytes.next() {
        match byte {
            b'"' => {
                while let Some((_, inner)) = bytes.next().filter(|(_, inner)| **inner != b'"') {
                    if *inner == b'\\' {
                        bytes.next();
                    }
                }
            }
            // An empty field costs little, and managed fields are full of them.
            b'{' if previous == b':' && json.get(index + 1) == Some(&b'}') => {}
            b'{' | b'[' => parts += 1,
            // A null in a list stands for an empty item.
            b'n' if previous != b':' => parts += 1,
            _ => {}
        }
        previous = if byte.is_ascii_whitespace() { previous } else { *byte };
    }
    if parts > MAX_PARTS { Err(too_many_parts()) } else { Ok(()) }
}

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

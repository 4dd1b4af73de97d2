//! A YAML alias or a JSON patch's `copy` can double a document at each step, so what they copy is counted.

use serde_json::Value;

use crate::codec::{MAX_BYTES, MAX_DEPTH, depth, size};

const MAX_MEMORY_BYTES: usize = 32 << 20;

/// What even the smallest object takes in memory: one node of a B-tree.
const OBJECT_BYTES: usize = 640;

#[derive(Default)]
pub struct CopyBudget {
    text_bytes: usize,
    memory_bytes: usize,
}

impl CopyBudget {
    /// Counts a copy of `value` placed `level` levels down, and says whether it fits.
    pub fn allows(&mut self, value: &Value, level: usize) -> bool {
        self.text_bytes += size(value);
        self.memory_bytes += overhead(value);
        self.text_bytes <= MAX_BYTES && self.memory_bytes <= MAX_MEMORY_BYTES && level + depth(value) <= MAX_DEPTH
    }
}

fn overhead(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::Array(items) => items.iter().map(overhead).sum(),
            Value::Object(entries) => OBJECT_BYTES + entries.values().map(overhead).sum::<usize>(),
            _ => 0,
        }
}

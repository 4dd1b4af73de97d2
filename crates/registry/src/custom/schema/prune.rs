//! Dropping what a schema lacks, and filling in its defaults.

use berth_api::JsonExt;
use berth_api::schema::{self, conform};
use serde_json::{Value, json};

use super::Schema;

const MAX_REPORTED: usize = 100;

impl Schema {
    /// Returns the quoted path of each unknown field, with a guess at what was meant.
    pub fn prune(&self, value: &mut Value) -> Vec<String> {
        let mut unknown = Vec::new();
        self.prune_at(value, &mut String::new(), false, &mut unknown);
        unknown
    }

    /// A list that keeps unknown fields keeps them in its items, which is what `in_open_list` passes on.
    fn prune_at(&self, value: &mut Value, path: &mut String, in_open_list: bool, unknown: &mut Vec<String>) {
        let (length, is_open) = (path.len(), self.keeps_unknown || in_open_list);
        match value {
            Value::Object(fields) => fields.retain(|name, value| {
                path.truncate(length);
                path.extend([if length == 0 { "" } else { "." }, name]);
                match (name.as_str(), self.child(name)) {
                    ("metadata", _) if self.is_resource && length > 0 => prune_metadata(value, path, unknown),
                    ("apiVersion" | "kind" | "metadata", _) if self.is_resource => {}
                    (_, Some(schema)) if value.is_null() => return schema.nullable || schema.default.is_some(),
                    (_, Some(schema)) => schema.prune_at(value, path, false, unknown),
                    // Validation refuses the fields of a closed object.
                    (_, None) if is_open || self.checks.as_ref().is_some_and(|checks| checks.is_closed) => {
                        drop_zero_fractions(value)
                    }
                    (_, None) => {
                        if unknown.len() < MAX_REPORTED {
                            unknown.push(format!("{path:?}{}", self.suggestion(name).unwrap_or_default()));
                        }
                        return false;
                    }
                }
                true
            }),
            Value::Array(items) => {
                let anything = Self::default();
                for (index, item) in items.iter_mut().enumerate() {
                    if !item.is_object() && !item.is_array() {
                        drop_zero_fractions(item);
                        continue;
                    }
                    path.truncate(length);
                    path.push_str(&format!("[{index}]"));
                    self.items.as_deref().unwrap_or(&anything).prune_at(item, path, is_open, unknown);
                }
            }
            scalar => drop_zero_fractions(scalar),
        }
        path.truncate(length);
    }

    fn suggestion(&self, name: &str) -> Option<String> {
        let name = Some(name).filter(|name| name.len() < 64)?.to_lowercase();
        let known = self.properties.keys().filter(|known| known.len() < 64);
        let closest = known.map(|known| (strsim::osa_distance(&name, &known.to_lowercase()), known)).min();
        let (_, known) = closest.filter(|(distance, _)| *distance <= 2 && *distance * 2 < name.len())?;
        Some(format!(" (did you mean {known:?}?)"))
    }

    pub fn fill_in(&self, value: &mut Value) {
        // Each item of a long list can take a large default, so growth stops where the object is too large to store.
        self.fill_within(value, &mut (4 * berth_api::codec::MAX_BYTES));
    }

    fn fill_within(&self, value: &mut Value, room_bytes: &mut usize) {
        if let Some(default) = self.default.as_ref().filter(|_| value.is_null() && !self.nullable && *room_bytes > 0) {
            *room_bytes = room_bytes.saturating_sub(default.to_string().len());
            *value = default.clone();
        }
        match value {
            Value::Object(fields) => {
                for (name, schema) in &self.properties {
                    if let Some(default) =
                        schema.default.as_ref().filter(|_| *room_bytes > 0 && !fields.contains_key(name.as_str()))
                    {
                        *room_bytes = room_bytes.saturating_sub(name.len() + default.to_string().len());
                        fields.insert(name.to_string(), default.clone());
                    }
                }
                for (name, value) in fields {
                    self.child(name).inspect(|schema| schema.fill_within(value, room_bytes));
                }
            }
            Value::Array(items) => {
                self.items
                    .iter()
                    .for_each(|schema| items.iter_mut().for_each(|item| schema.fill_within(item, room_bytes)));
            }
            _ => {}
        }
    }
}

/// Go reads 2.0 as 2.
fn drop_zero_fractions(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(drop_zero_fractions),
        Value::Array(items) => items.iter_mut().for_each(drop_zero_fractions),
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number.as_f64().filter(|it| it.fract() == 0.0 && it.abs() < 9e15) {
                *number = (whole as i64).into();
            }
        }
        _ => {}
    }
}

/// Metadata of the wrong types is left for validation to refuse.
fn prune_metadata(metadata: &mut Value, path: &str, unknown: &mut Vec<String>) {
    let mut resource = json!({"metadata": metadata});
    if let Ok(fields) = conform(&mut resource, schema::custom()) {
        let parent = path.trim_end_matches("metadata");
        unknown.extend(fields.iter().map(|field| format!("{:?}", format!("{parent}{}", field.path))));
        *metadata = resource.unset("metadata");
    }
}

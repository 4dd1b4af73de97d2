//! The table columns that a definition asks for.

use std::sync::Arc;

use berth_api::{JsonExt, Time};
use serde_json::{Value, json};

use super::json_path::JsonPath;
use crate::table::age;

pub struct Printer {
    pub definition: Value,
    path: Option<JsonPath>,
}

impl Printer {
    pub fn all(columns: &Value) -> Arc<[Self]> {
        let default = [json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"})];
        let columns = Some(columns.items()).filter(|columns| !columns.is_empty()).unwrap_or(&default);
        columns.iter().map(Self::of).collect()
    }

    fn of(column: &Value) -> Self {
        let path = column["jsonPath"].text();
        let fallback = format!("Custom resource definition column (in JSONPath format): {path}");
        let definition = json!({
            "name": column["name"],
            "type": column["type"],
            "format": column["format"].text(),
            "description": column["description"].as_str().unwrap_or(&fallback),
            "priority": column["priority"].int(),
        });
        Self { definition, path: JsonPath::parse(path) }
    }

    pub fn cell(&self, object: &Value, now: Time) -> Value {
        let found = self.path.as_ref().and_then(|path| path.first(object)).unwrap_or(&Value::Null);
        match (self.definition["type"].text(), found) {
            (_, Value::Null) => Value::Null,
            ("string", Value::String(_)) | ("boolean", Value::Bool(_)) | ("number", Value::Number(_)) => found.clone(),
            ("string", other) => other.to_string().into(),
            ("integer", number) => number.as_i64().or(number.as_f64().map(|number| number as i64)).into(),
            ("date", Value::String(_)) if Time::of(found).is_none_or(|time| time > now.plus_seconds(1)) => {
                "<invalid>".into()
            }
            ("date", Value::String(_)) => age(found, now).into(),
            _ => Value::Null,
        }
    }
}

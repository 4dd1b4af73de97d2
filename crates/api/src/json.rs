//! Forgiving access to JSON: an absent field reads as its zero value, as it does in the API.

use serde_json::Value;

pub trait JsonExt {
    fn text(&self) -> &str;
    fn int(&self) -> i64;
    fn flag(&self) -> bool;
    /// Null, false, an empty text or list, or an object with only such fields. A number is never blank.
    fn is_blank(&self) -> bool;
    fn items(&self) -> &[Value];
    fn entries(&self) -> impl Iterator<Item = (&String, &Value)>;
    /// The items of the list in `field`, without creating the field.
    fn items_in(&mut self, field: &str) -> &mut [Value];
    /// Sets `field` unless it has a value.
    fn or_set(&mut self, field: &str, default: impl Into<Value>);
    /// Sets `field`, or removes it if `value` is null.
    fn set(&mut self, field: &str, value: impl Into<Value>);
    /// Sets a number that the API leaves out when it is zero.
    fn set_count(&mut self, field: &str, count: i64);
    fn unset(&mut self, field: &str) -> Value;
    /// Appends to the list in `field`, creating it if need be.
    fn push_to(&mut self, field: &str, item: impl Into<Value>);
    /// An int-or-string as a number: percentages are of `total`.
    fn scaled(&self, total: i64, round_up: bool) -> Option<i64>;
}

impl JsonExt for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn int(&self) -> i64 {
        self.as_i64().unwrap_or_default()
    }

    fn flag(&self) -> bool {
        self.as_bool().unwrap_or_default()
    }

    fn is_blank(&self) -> bool {
        match self {
            Value::Null | Value::Bool(false) => true,
            Value::String(text) => text.is_empty(),
            Value::Array(items) => items.is_empty(),
            Value::Object(fields) => fields.values().all(Value::is_blank),
            Value::Bool(true) | Value::Number(_) => false,
        }
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn entries(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.as_object().into_iter().flatten()
    }

    fn items_in(&mut self, field: &str) -> &mut [Value] {
        self.get_mut(field).and_then(Value::as_array_mut).map_or(&mut [], Vec::as_mut_slice)
    }

    fn or_set(&mut self, field: &str, default: impl Into<Value>) {
        if self.get(field).is_none_or(Value::is_null) {
            self.set(field, default);
        }
    }

    fn set(&mut self, field: &str, value: impl Into<Value>) {
        match value.into() {
            Value::Null => drop(self.unset(field)),
            value if self.is_object() || self.is_null() => self[field] = value,
            _ => {}
        }
    }

    fn set_count(&mut self, field: &str, count: i64) {
        self.set(field, Some(count).filter(|count| *count != 0));
    }

    fn unset(&mut self, field: &str) -> Value {
        self.as_object_mut().and_then(|object| object.remove(field)).unwrap_or_default()
    }

    fn push_to(&mut self, field: &str, item: impl Into<Value>) {
        match self.get_mut(field) {
            Some(Value::Array(items)) => items.push(item.into()),
            _ => self.set(field, vec![item.into()]),
        }
    }

    fn scaled(&self, total: i64, round_up: bool) -> Option<i64> {
        let Some(text) = self.as_str() else { return self.as_i64() };
        let percent = i64::from(text.strip_suffix('%')?.parse::<u32>().ok()?);
        Some(percent.saturating_mul(total).saturating_add(if round_up { 99 } else { 0 }) / 100)
    }
}

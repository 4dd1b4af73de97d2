//! A value together with its path in the object.

use std::ops::Deref;

use berth_api::JsonExt;
use serde_json::Value;

/// A value that knows where it is. An absent one is null.
pub struct Field<'a> {
    pub value: &'a Value,
    pub path: String,
}

impl<'a> Field<'a> {
    pub fn root(value: &'a Value) -> Self {
        Self { value, path: String::new() }
    }

    /// Follows a dotted path.
    pub fn at(&self, path: &str) -> Self {
        self.child(path, self.find(path))
    }

    fn find(&self, path: &str) -> &'a Value {
        path.split('.').fold(self.value, |value, name| &value[name])
    }

    /// Any value, under a name below this field. Kubernetes reports some fields by other paths than their own.
    pub fn child(&self, name: &str, value: &'a Value) -> Self {
        Self { value, path: if self.path.is_empty() { name.into() } else { [&self.path, name].join(".") } }
    }

    /// Any value, under this field's path.
    pub fn holding(&self, value: &'a Value) -> Self {
        Self { value, path: self.path.clone() }
    }

    pub fn present(&self, path: &str) -> Option<Self> {
        Some(self.find(path)).filter(|value| !value.is_null()).map(|value| self.child(path, value))
    }

    /// The items of the list at `path`.
    pub fn each(&self, path: &str) -> impl Iterator<Item = Self> + use<'a> {
        let Self { value, path } = self.present(path).unwrap_or(Self::root(&Value::Null));
        value.items().iter().enumerate().map(move |(index, value)| Self { value, path: format!("{path}[{index}]") })
    }

    pub fn each_entry(&self) -> impl Iterator<Item = (&'a str, Self)> {
        self.value.entries().map(|(key, _)| (key.as_str(), self.entry(key)))
    }

    /// One entry of a map.
    pub fn entry(&self, key: &str) -> Self {
        Self { value: &self.value[key], path: format!("{}[{key}]", self.path) }
    }
}

impl Deref for Field<'_> {
    type Target = Value;

    fn deref(&self) -> &Value {
        self.value
    }
}

//! Reads a few fields of a JSON object, and builds no tree for the rest.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::{Map, Value};

/// The object with only the fields at these dotted paths.
pub fn skim(json: &str, paths: &[&str]) -> serde_json::Result<Value> {
    let mut reader = serde_json::Deserializer::from_str(json);
    let kept = Only(paths).deserialize(&mut reader)?;
    reader.end().map(|()| kept)
}

struct Only<'a>(&'a [&'a str]);

impl<'de> DeserializeSeed<'de> for Only<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Only<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Value, A::Error> {
        let mut kept = Map::new();
        while let Some(name) = fields.next_key::<&str>()? {
            let inner: Vec<_> = self.0.iter().filter_map(|path| path.strip_prefix(name)?.strip_prefix('.')).collect();
            if self.0.contains(&name) {
                kept.insert(name.into(), fields.next_value()?);
            } else if inner.is_empty() {
                fields.next_value::<IgnoredAny>()?;
            } else {
                kept.insert(name.into(), fields.next_value_seed(Only(&inner))?);
            }
        }
        Ok(kept.into())
    }
}

//! Finds the fields that a JSON text gives twice, which parsing it hides.

use std::collections::BTreeSet;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use smol_str::SmolStr;

use super::conform::{MAX_REPORTED_FIELDS, Path};

/// A complaint for each. A text that is not JSON is left for the parser to refuse.
pub fn repeated_fields(json: &[u8]) -> Vec<String> {
    let mut found = Vec::new();
    let scan = Scan { path: &Path::Root, found: &mut found };
    scan.deserialize(&mut serde_json::Deserializer::from_slice(json)).map(|()| found).unwrap_or_default()
}

struct Scan<'a> {
    path: &'a Path<'a>,
    found: &'a mut Vec<String>,
}

impl<'de> DeserializeSeed<'de> for Scan<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! pass_over {
    ($($method:ident($($scalar:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $scalar)?) -> Result<(), E> {
            Ok(())
        })*
    };
}

impl<'de> Visitor<'de> for Scan<'_> {
    type Value = ();

    pass_over!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let mut index = 0;
        while items.next_element_seed(Scan { path: &Path::Item(self.path, index), found: self.found })?.is_some() {
            index += 1;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let mut seen = BTreeSet::new();
        while let Some(name) = fields.next_key::<SmolStr>()? {
            let path = Path::Field(self.path, &name);
            if !seen.insert(name.clone()) && self.found.len() < MAX_REPORTED_FIELDS {
                self.found.push(format!("duplicate field {:?}", path.to_string()));
            }
            fields.next_value_seed(Scan { path: &path, found: self.found })?;
        }
        Ok(())
    }
}

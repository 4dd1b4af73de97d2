//! The facts being gathered, and their spelling in the table.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// Messages by their OpenAPI name, less `io.k8s.`.
pub type Types = BTreeMap<String, Message>;

#[derive(Default)]
pub struct Message {
    pub resource: Option<Resource>,
    pub atomic: bool,
    pub fields: Vec<Field>,
}

#[derive(Clone)]
pub struct Resource {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
}

pub struct Field {
    pub name: String,
    pub shape: String,
    /// More than one where protobuf nests a struct that JSON inlines.
    pub numbers: Vec<u32>,
    pub flags: BTreeSet<String>,
}

/// Makes `io.k8s.kube-aggregator`, `kube_aggregator`, `podIPs` and `pod_i_ps` comparable with their other spellings.
pub fn folded(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(resource) = &self.resource {
            write!(f, " kind={}/{}", resource.api_version, resource.kind)?;
        }
        writeln!(f, "{}", if self.atomic { " atomic" } else { "" })?;
        for field in &self.fields {
            let numbers: Vec<_> = field.numbers.iter().map(u32::to_string).collect();
            let numbers = if numbers.is_empty() { "-".into() } else { numbers.join(".") };
            write!(f, " {} {numbers} {}", field.name, field.shape)?;
            field.flags.iter().try_for_each(|flag| write!(f, " {flag}"))?;
            writeln!(f)?;
        }
        Ok(())
    }
}

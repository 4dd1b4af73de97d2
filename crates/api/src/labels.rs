//! Label sets, and the syntax of labels and names.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Deserializer};
use smol_str::SmolStr;

use crate::object::Pool;

pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
/// Tells the revisions of a Deployment apart, and ends the names of their ReplicaSets.
pub const HASH_LABEL: &str = "pod-template-hash";

/// Sorted and shared: far smaller than a map, and cheap to clone.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Labels(Arc<[(SmolStr, SmolStr)]>);

impl Labels {
    pub fn get(&self, key: &str) -> Option<&SmolStr> {
        self.0.iter().find(|(candidate, _)| candidate == key).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = &(SmolStr, SmolStr)> {
        self.0.iter()
    }
}

impl<K: Into<SmolStr>, V: Into<SmolStr>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let sorted: BTreeMap<_, _> = pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        Self(sorted.into_iter().collect())
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        static POOL: Pool<(SmolStr, SmolStr)> = Pool::new();
        Ok(Self(POOL.share(&Vec::from_iter(BTreeMap::deserialize(deserializer)?))))
    }
}

fn spelled_with(text: &str, edge: fn(&u8) -> bool, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(edge)
        && bytes.last().is_some_and(edge)
        && bytes.iter().all(|b| edge(b) || inner.contains(b))
}

fn is_dns_part(text: &str) -> bool {
    spelled_with(text, |byte| byte.is_ascii_lowercase() || byte.is_ascii_digit(), b"-")
}

/// An RFC 1123 label, such as the name of a namespace or container.
pub fn check_name(text: &str) -> Result<(), &'static str> {
    match text {
        _ if text.len() > 63 => Err("must be no more than 63 characters"),
        _ if is_dns_part(text) => Ok(()),
        _ => Err("must be an RFC 1123 label: lower-case letters, digits and '-', with a letter or digit at each end"),
    }
}

/// An RFC 1123 subdomain, the name of most objects.
pub fn check_subdomain(text: &str) -> Result<(), &'static str> {
    match text {
        _ if text.len() > 253 => Err("must be no more than 253 characters"),
        _ if text.split('.').all(is_dns_part) => Ok(()),
        _ => Err(
            "must be an RFC 1123 subdomain: lower-case letters, digits, '-' and '.', with a letter or digit at each end",
        ),
    }
}

pub fn check_label_key(text: &str) -> Result<(), &'static str> {
    match text.split_once('/') {
        Some((prefix, _)) if check_subdomain(prefix).is_err() => {
            Err("the part before '/' must be an RFC 1123 subdomain")
        }
        Some((_, "")) => Err("needs a name after '/'"),
        Some((_, name)) => check_label_value(name),
        None if text.is_empty() => Err("must not be empty"),
        None => check_label_value(text),
    }
}

pub fn check_label_value(text: &str) -> Result<(), &'static str> {
    match text {
        _ if text.len() > 63 => Err("must be no more than 63 characters"),
        _ if text.is_empty() || spelled_with(text, u8::is_ascii_alphanumeric, b"-_.") => Ok(()),
        _ => Err("must be letters, digits, '-', '_' and '.', with a letter or digit at each end"),
    }
}

//! Arithmetic on named quantities.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

use crate::{JsonExt, Quantity};

/// Exact quantities by name, each in the notation that it was first given in.
#[derive(Clone, Debug, Default)]
pub struct Usage(BTreeMap<String, Quantity>);

impl Usage {
    pub fn of(amounts: &Value) -> Self {
        amounts.entries().filter_map(|(name, amount)| Some((name.as_str(), Quantity::of(amount)?))).collect()
    }

    pub fn get(&self, name: &str) -> Option<Quantity> {
        self.0.get(name).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Quantity)> {
        self.0.iter().map(|(name, amount)| (name.as_str(), *amount))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn set(&mut self, name: impl Into<String>, amount: Quantity) {
        self.0.insert(name.into(), amount);
    }

    pub fn only(&self, keep: impl Fn(&str) -> bool) -> Self {
        self.iter().filter(|(name, _)| keep(name)).collect()
    }

    pub fn add(&mut self, other: &Self) {
        self.combine(other, Quantity::plus);
    }

    /// Takes the larger of each pair.
    pub(crate) fn raise_to(&mut self, other: &Self) {
        self.combine(other, |own, other| if other.nanos() > own.nanos() { other } else { own });
    }

    /// By how much it exceeds `other`, where it does.
    pub fn beyond(&self, other: &Self) -> Self {
        let differences = self.iter().map(|(name, own)| (name, other.get(name).map_or(own, |other| own.minus(other))));
        differences.filter(|(_, difference)| difference.nanos() > 0).collect()
    }

    fn combine(&mut self, other: &Self, operation: fn(Quantity, Quantity) -> Quantity) {
        for (name, amount) in other.iter() {
            self.set(name, self.get(name).map_or(amount, |own| operation(own, amount)));
        }
    }
}

impl<'a> FromIterator<(&'a str, Quantity)> for Usage {
    fn from_iter<I: IntoIterator<Item = (&'a str, Quantity)>>(amounts: I) -> Self {
        Self(amounts.into_iter().map(|(name, amount)| (name.into(), amount)).collect())
    }
}

/// Null if it is empty.
impl From<Usage> for Value {
    fn from(usage: Usage) -> Self {
        let mut amounts = Self::Null;
        usage.iter().for_each(|(name, amount)| amounts.set(name, amount.to_string()));
        amounts
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(|(name, amount)| format!("{name}={amount}")).collect::<Vec<_>>().join(","))
    }
}

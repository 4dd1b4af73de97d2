//! How much a pod asks for, counted the same way by the scheduler and the node.

use std::collections::BTreeMap;

use serde::Deserialize;
use smol_str::SmolStr;

use crate::Quantity;

/// Amounts by resource name: CPU in thousandths of a core, the rest in whole units.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(from = "BTreeMap<SmolStr, Quantity>")]
pub struct Amounts(Vec<(SmolStr, i64)>);

impl From<BTreeMap<SmolStr, Quantity>> for Amounts {
    fn from(quantities: BTreeMap<SmolStr, Quantity>) -> Self {
        let count = |name: &str, quantity: Quantity| if name == "cpu" { quantity.millis() } else { quantity.units() };
        Self(quantities.into_iter().map(|(name, quantity)| (name.clone(), count(&name, quantity))).collect())
    }
}

impl Amounts {
    pub fn get(&self, name: &str) -> i64 {
        self.iter().find(|(candidate, _)| *candidate == name).map_or(0, |(_, amount)| amount)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&SmolStr, i64)> {
        self.0.iter().map(|(name, amount)| (name, *amount))
    }

    fn combine(&mut self, other: &Self, operation: fn(i64, i64) -> i64) {
        for (name, amount) in other.iter() {
            match self.0.binary_search_by(|(candidate, _)| candidate.cmp(name)) {
                Ok(index) => self.0[index].1 = operation(self.0[index].1, amount),
                Err(index) => self.0.insert(index, (name.clone(), amount)),
            }
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ResourceSpec {
    pub requests: Amounts,
    pub limits: Amounts,
}

/// The most that a pod needs at any moment. Each init container comes with whether it keeps running (a sidecar).
pub fn pod_requests<'a>(
    init_containers: impl Iterator<Item = (&'a Amounts, bool)>,
    containers: impl Iterator<Item = &'a Amounts>,
    pod_level: &Amounts,
    overhead: &Amounts,
) -> Amounts {
    let (mut running, mut peak) = (Amounts::default(), Amounts::default());
    for (requests, keeps_running) in init_containers {
        let mut during = running.clone();
        during.combine(requests, i64::saturating_add);
        peak.combine(&during, i64::max);
        if keeps_running {
            running = during;
        }
    }
    containers.for_each(|requests| running.combine(requests, i64::saturating_add));
    peak.combine(&running, i64::max);
    peak.combine(pod_level, |_, declared| declared);
    peak.combine(overhead, i64::saturating_add);
    peak.combine(&Amounts(vec![("pods".into(), 1)]), |_, one| one);
    peak
}

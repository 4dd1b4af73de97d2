//! The facts about a node that placement and eviction need.

use berth_api::{Amounts, Labels, Object, Taint, ZONE_LABEL};
use serde::Deserialize;
use smol_str::SmolStr;

/// Heartbeats are left out, so two of these are equal unless something that matters has changed.
#[derive(Debug, PartialEq)]
pub struct Node {
    pub name: SmolStr,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub cordoned: bool,
    pub allocatable: Amounts,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Document {
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    taints: Vec<Taint>,
    unschedulable: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    allocatable: Amounts,
}

impl Node {
    pub(crate) fn of(object: &Object) -> serde_json::Result<Self> {
        let Document { spec, status } = object.decode()?;
        Ok(Self {
            name: object.key.name.clone(),
            labels: object.labels.clone(),
            taints: spec.taints,
            cordoned: spec.unschedulable,
            allocatable: status.allocatable,
        })
    }

    pub fn zone(&self) -> Option<&SmolStr> {
        self.labels.get(ZONE_LABEL)
    }
}

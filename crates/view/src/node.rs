//! The facts about a node that placement and eviction need.

use berth_api::{Amounts, Labels, Object, Taint, ZONE_LABEL};
use serde::Deserialize;
use smol_str::SmolStr;

use crate::pod::Condition;

/// Marks a node on which pods only pretend to run.
pub const SIMULATED_LABEL: &str = "berth.dev/simulated";

pub fn is_simulated(node: &Object) -> bool {
    node.labels.get(SIMULATED_LABEL).is_some_and(|value| value == "true")
}

/// Heartbeats are left out, so two of these are equal unless something that matters has changed.
#[derive(Debug, PartialEq)]
pub struct Node {
    pub name: SmolStr,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub cordoned: bool,
    pub allocatable: Amounts,
    pub readiness: Readiness,
}

/// What its Ready condition says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readiness {
    Unreported,
    Ready,
    NotReady,
    /// It has gone silent.
    Unknown,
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
    conditions: Vec<Condition>,
}

impl Node {
    pub fn of(object: &Object) -> serde_json::Result<Self> {
        let Document { spec, status } = object.decode()?;
        let ready = status.conditions.iter().find(|condition| condition.r#type == "Ready");
        Ok(Self {
            name: object.key.name.clone(),
            labels: object.labels.clone(),
            taints: spec.taints,
            cordoned: spec.unschedulable,
            allocatable: status.allocatable,
            readiness: match ready.map(|condition| condition.status.as_str()) {
                None => Readiness::Unreported,
                Some("True") => Readiness::Ready,
                Some("False") => Readiness::NotReady,
                Some(_) => Readiness::Unknown,
            },
        })
    }

    pub fn zone(&self) -> Option<&SmolStr> {
        self.labels.get(ZONE_LABEL)
    }
}

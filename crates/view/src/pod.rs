//! The facts about a pod that controllers need often. The rest stays encoded.

use std::ops::Deref;
use std::sync::Arc;

use berth_api::{Object, Time};
use serde::Deserialize;
use smol_str::SmolStr;

use crate::Shape;
use crate::shape::PodSpec;

#[derive(Debug)]
pub struct Pod {
    pub object: Arc<Object>,
    /// Shared by all pods that are alike, so its address identifies it.
    pub shape: Arc<Shape>,
    pub node: Option<SmolStr>,
    /// The node where room is being made for it.
    pub nominated: Option<SmolStr>,
    pub gated: bool,
    pub phase: Phase,
    pub bound_at: Time,
    pub ready_since: Option<Time>,
    /// Whether it has the condition DisruptionTarget.
    pub targeted: bool,
    pub restarts: i64,
    pub deletion_cost: i32,
}

/// In the order in which scaling down picks its victims.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    #[default]
    Pending,
    Unknown,
    Running,
    Succeeded,
    Failed,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Document {
    metadata: Metadata,
    spec: PodSpec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    annotations: Annotations,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Annotations {
    #[serde(rename = "controller.kubernetes.io/pod-deletion-cost")]
    deletion_cost: SmolStr,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: SmolStr,
    nominated_node_name: Option<SmolStr>,
    conditions: Vec<Condition>,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Condition {
    pub r#type: SmolStr,
    pub status: SmolStr,
    last_transition_time: Option<Time>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    restart_count: i64,
}

impl Pod {
    pub fn of(object: &Arc<Object>) -> serde_json::Result<Self> {
        let Document { metadata, spec, status } = object.decode()?;
        let true_since = |kind: &str| {
            let condition = status.conditions.iter().find(|condition| condition.r#type == kind);
            condition.filter(|c| c.status == "True").map(|c| c.last_transition_time.unwrap_or(object.created))
        };
        // A pod that was created on its node was bound from the start.
        let bound_at = true_since("PodScheduled").unwrap_or(object.created);
        Ok(Self {
            object: object.clone(),
            node: spec.node_name.clone(),
            nominated: status.nominated_node_name.clone().filter(|name| !name.is_empty()),
            gated: !spec.scheduling_gates.is_empty(),
            shape: Arc::new(Shape::new(object, spec)),
            phase: match status.phase.as_str() {
                "Pending" | "" => Phase::Pending,
                "Running" => Phase::Running,
                "Succeeded" => Phase::Succeeded,
                "Failed" => Phase::Failed,
                _ => Phase::Unknown,
            },
            bound_at,
            ready_since: true_since("Ready"),
            targeted: true_since("DisruptionTarget").is_some(),
            restarts: status.container_statuses.iter().map(|container| container.restart_count).sum(),
            deletion_cost: metadata.annotations.deletion_cost.parse().unwrap_or(0),
        })
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }

    /// Whether it counts towards a disruption budget.
    pub fn is_healthy(&self) -> bool {
        self.ready_since.is_some() && !self.is_deleting()
    }

    /// Whether it counts as one of its workload's replicas.
    pub fn is_active(&self) -> bool {
        !self.is_finished() && !self.is_deleting()
    }
}

impl Deref for Pod {
    type Target = Object;

    fn deref(&self) -> &Object {
        &self.object
    }
}

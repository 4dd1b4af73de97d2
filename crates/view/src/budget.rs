//! The facts about a PodDisruptionBudget.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::{Object, Selector, Time};
use serde::Deserialize;
use serde_json::Value;
use smol_str::SmolStr;

use crate::{Phase, Pod};

#[derive(Clone, Debug)]
pub struct Budget {
    pub object: Arc<Object>,
    pub spec: BudgetSpec,
    pub status: BudgetStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BudgetSpec {
    /// `None` covers no pod.
    pub selector: Option<Selector>,
    pub min_available: Value,
    pub max_unavailable: Value,
    unhealthy_pod_eviction_policy: SmolStr,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BudgetStatus {
    observed_generation: i64,
    pub expected_pods: i64,
    pub desired_healthy: i64,
    pub current_healthy: i64,
    disruptions_allowed: i64,
    /// Pods whose eviction is paid for, and since when.
    pub disrupted_pods: BTreeMap<SmolStr, Time>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Document {
    spec: BudgetSpec,
    status: BudgetStatus,
}

impl Budget {
    pub(crate) fn of(object: &Arc<Object>) -> serde_json::Result<Self> {
        let Document { spec, status } = object.decode()?;
        Ok(Self { object: object.clone(), spec, status })
    }

    /// How many healthy pods may go now.
    pub fn allowed(&self) -> i64 {
        if self.status.observed_generation < self.object.generation { 0 } else { self.status.disruptions_allowed }
    }

    /// Whether evicting `pod` would use up one of those.
    pub fn charges_for(&self, pod: &Pod) -> bool {
        let is_met = self.status.current_healthy >= self.status.desired_healthy && self.status.desired_healthy > 0;
        let spares_unready = is_met || self.spec.unhealthy_pod_eviction_policy == "AlwaysAllow";
        let is_paid = self.status.disrupted_pods.contains_key(&pod.key.name);
        pod.is_active() && !is_paid && pod.phase != Phase::Pending && (pod.ready_since.is_some() || !spares_unready)
    }
}

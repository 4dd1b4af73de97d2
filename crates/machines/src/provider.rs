//! What makes and ends the hosts behind Machines.

use async_trait::async_trait;
use berth_api::ZONE_LABEL;
use berth_controllers::AWAITS_MACHINE_LABEL;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Any call may be repeated, also after a crash in the middle of it. The order's `uid` says which host is meant.
#[async_trait]
pub trait Provider: Send + Sync {
    /// Makes the host unless it exists. It then joins the cluster by itself.
    async fn create(&self, order: &Order) -> Result<Instance, Failure>;

    /// `None` if there is no such host.
    async fn status(&self, order: &Order) -> Result<Option<Instance>, Failure>;

    /// Succeeds also if there is no such host.
    async fn delete(&self, order: &Order) -> Result<(), Failure>;
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Order {
    /// The Machine's.
    pub uid: String,
    /// The name under which the host joins.
    pub node_name: String,
    /// May be empty.
    pub zone: String,
    /// All of `spec.providerSpec.value`.
    pub value: Value,
}

impl Order {
    /// The labels with which the host registers.
    pub fn node_labels(&self) -> Vec<(String, String)> {
        let zone = (!self.zone.is_empty()).then(|| (ZONE_LABEL.into(), self.zone.clone()));
        zone.into_iter().chain([(AWAITS_MACHINE_LABEL.into(), "true".into())]).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Instance {
    #[serde(rename = "providerID")]
    pub provider_id: String,
    /// In the provider's own words, such as `running`.
    #[serde(default)]
    pub state: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub message: String,
    /// Trying again cannot help.
    pub is_final: bool,
}

impl Failure {
    /// One that is worth another try.
    pub fn passing(message: impl Into<String>) -> Self {
        Self { message: message.into(), is_final: false }
    }
}

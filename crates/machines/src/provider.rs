//! What makes and ends the hosts behind Machines.

use async_trait::async_trait;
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
    pub zone: String,
    /// All of `spec.providerSpec.value`.
    pub value: Value,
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

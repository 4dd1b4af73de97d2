//! How a Deployment and its ReplicaSets number their revisions.

use berth_api::JsonExt;
use serde_json::Value;

pub const REVISION: &str = "deployment.kubernetes.io/revision";

/// 0 for an object that has none.
pub fn revision_in(object: &Value) -> i64 {
    object["metadata"]["annotations"][REVISION].text().parse().unwrap_or(0)
}

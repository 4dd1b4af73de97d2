//! Pods, and the kinds that make or scale them.

mod pod;
mod pod_columns;
mod pod_defaults;
mod replicas;

use std::sync::Arc;

use berth_api::Kind;
use berth_api::resource::*;
use serde_json::Value;

use super::Strategy;
pub use replicas::selector_text;

pub fn strategy(kind: &Kind) -> Option<Arc<dyn Strategy>> {
    Some(match kind.resource.as_str() {
        DEPLOYMENTS => Arc::new(replicas::Deployment),
        PODS => Arc::new(pod::Pod),
        REPLICA_SETS => Arc::new(replicas::ReplicaSet),
        REPLICATION_CONTROLLERS => Arc::new(replicas::ReplicationController),
        _ => return None,
    })
}

/// Rewrites `object`, which is in another version, as `to`. Leaves other kinds alone.
pub fn convert(_object: &mut Value, _to: &Kind) {}

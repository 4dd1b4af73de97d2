//! Configuration, networking, storage and the cluster's own kinds.

mod config;
mod event;
mod namespace;
mod node;
mod plain;

use std::sync::Arc;

use berth_api::resource::*;
use berth_api::{Kind, Status};
use serde_json::Value;

use super::Strategy;
use crate::Registry;

pub fn strategy(kind: &Kind) -> Option<Arc<dyn Strategy>> {
    Some(match kind.resource.as_str() {
        CONFIG_MAPS => Arc::new(config::ConfigMap),
        EVENTS => Arc::new(event::Event),
        LEASES => Arc::new(plain::Lease),
        NAMESPACES => Arc::new(namespace::Namespace),
        NODES => Arc::new(node::Node),
        SECRETS => Arc::new(config::Secret),
        SERVICE_ACCOUNTS => Arc::new(plain::ServiceAccount),
        _ => return None,
    })
}

/// Rewrites `object`, which is in another version, as `to`. Leaves other kinds alone.
pub fn convert(_object: &mut Value, _to: &Kind) {}

pub async fn bootstrap(_registry: &Registry) -> Result<(), Status> {
    Ok(())
}

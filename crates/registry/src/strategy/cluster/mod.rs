//! Configuration, networking, storage and the cluster's own kinds.

mod bootstrap;
mod checks;
mod classes;
mod config;
mod devices;
mod event;
mod flow_control;
mod ip;
mod limit_range;
mod namespace;
mod network;
mod node;
mod plain;
mod quota;
pub mod service;
mod storage;

use std::sync::Arc;

use berth_api::Kind;
use berth_api::resource::*;
use serde_json::Value;

use super::Strategy;
pub use bootstrap::{SERVICE_RANGE, bootstrap};

pub fn strategy(kind: &Kind) -> Option<Arc<dyn Strategy>> {
    Some(match kind.resource.as_str() {
        CONFIG_MAPS => Arc::new(config::ConfigMap),
        CSI_DRIVERS => Arc::new(storage::drivers::Driver),
        CSI_NODES => Arc::new(storage::drivers::DriverNode),
        CSI_STORAGE_CAPACITIES => Arc::new(storage::drivers::Capacity),
        DEVICE_CLASSES => Arc::new(devices::DeviceClass),
        ENDPOINTS => Arc::new(network::endpoints::Endpoints),
        ENDPOINT_SLICES => Arc::new(network::endpoints::EndpointSlice),
        EVENTS => Arc::new(event::Event),
        EVENTS_V1 => Arc::new(event::StrictEvent),
        FLOW_SCHEMAS => Arc::new(flow_control::FlowSchema),
        INGRESSES => Arc::new(network::ingress::Ingress),
        INGRESS_CLASSES => Arc::new(network::ingress::IngressClass),
        IP_ADDRESSES => Arc::new(network::addresses::IpAddress),
        LEASES => Arc::new(plain::Lease),
        LIMIT_RANGES => Arc::new(limit_range::LimitRange),
        NAMESPACES => Arc::new(namespace::Namespace),
        NETWORK_POLICIES => Arc::new(network::policy::NetworkPolicy),
        NODES => Arc::new(node::Node),
        PERSISTENT_VOLUMES => Arc::new(storage::volume::Volume),
        PERSISTENT_VOLUME_CLAIMS => Arc::new(storage::claim::Claim),
        PRIORITY_CLASSES => Arc::new(classes::PriorityClass),
        PRIORITY_LEVELS => Arc::new(flow_control::PriorityLevel),
        RESOURCE_CLAIMS => Arc::new(devices::claim::Claim),
        RESOURCE_CLAIM_TEMPLATES => Arc::new(devices::claim::Template),
        RESOURCE_QUOTAS => Arc::new(quota::ResourceQuota),
        RESOURCE_SLICES => Arc::new(devices::slice::Slice),
        RUNTIME_CLASSES => Arc::new(classes::RuntimeClass),
        SECRETS => Arc::new(config::Secret),
        SERVICES => Arc::new(service::Service),
        SERVICE_ACCOUNTS => Arc::new(plain::ServiceAccount),
        SERVICE_CIDRS => Arc::new(network::addresses::ServiceCidr),
        STORAGE_CLASSES => Arc::new(storage::classes::StorageClass),
        VOLUME_ATTACHMENTS => Arc::new(storage::attachment::Attachment),
        VOLUME_ATTRIBUTES_CLASSES => Arc::new(storage::classes::AttributesClass),
        _ => return None,
    })
}

/// Rewrites `object`, which is in another version, as `to`. Leaves other kinds alone.
pub fn convert(object: &mut Value, to: &Kind) {
    if to.storage == EVENTS {
        event::convert(object, to.resource == EVENTS);
    }
}

//! What differs between kinds. A strategy sees documents that already have the schema's types.

mod budget;
mod config;
mod event;
mod namespace;
mod node;
mod plain;
mod pod;
mod pod_columns;
mod pod_defaults;
mod workload;

use berth_api::resource::*;
use berth_api::{Propagation, Time, check_subdomain};
use serde_json::Value;

use crate::table::Column;
use crate::validate::{Field, Problems};
pub use workload::selector_text;

pub trait Strategy: Sync {
    /// Fills in what a client left out, before admission.
    fn default(&self, _object: &mut Value) {}

    /// Sets what only the server may, after admission. `old` is absent on creation.
    fn prepare(&self, _object: &mut Value, _old: Option<&Value>, _now: Time) {}

    fn check_name(&self, name: &str) -> Result<(), &'static str> {
        check_subdomain(name)
    }

    fn validate(&self, _object: &Field, _problems: &mut Problems) {}

    fn validate_update(&self, _object: &Field, _old: &Value, _problems: &mut Problems) {}

    fn validate_status(&self, _status: &Field, _problems: &mut Problems) {}

    fn has_generation(&self) -> bool {
        false
    }

    fn is_new_generation(&self, new: &Value, old: &Value, _subresource: &str) -> bool {
        new["spec"] != old["spec"]
    }

    fn keeps_status_on_create(&self) -> bool {
        false
    }

    fn creates_on_update(&self) -> bool {
        false
    }

    fn grace_seconds(&self, _object: &Value, _requested: Option<i64>) -> i64 {
        0
    }

    /// Whether something besides `metadata.finalizers` keeps a deleted object.
    fn is_held(&self, _object: &Value) -> bool {
        false
    }

    fn default_propagation(&self) -> Propagation {
        Propagation::Background
    }

    fn returns_deleted_object(&self) -> bool {
        false
    }

    fn columns(&self) -> &'static [Column] {
        &[Column::NAME, Column::AGE]
    }
}

pub fn of(resource: &str) -> &'static dyn Strategy {
    match resource {
        BUDGETS => &budget::Budget,
        CONFIG_MAPS => &config::ConfigMap,
        DEPLOYMENTS => &workload::Deployment,
        EVENTS => &event::Event,
        LEASES => &plain::Lease,
        NAMESPACES => &namespace::Namespace,
        NODES => &node::Node,
        PODS => &pod::Pod,
        REPLICA_SETS => &workload::ReplicaSet,
        REPLICATION_CONTROLLERS => &workload::ReplicationController,
        SECRETS => &config::Secret,
        SERVICE_ACCOUNTS => &plain::ServiceAccount,
        _ => &plain::Plain,
    }
}

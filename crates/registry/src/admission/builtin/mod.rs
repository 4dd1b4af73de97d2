//! Built-in admission: the rules and defaults that depend on other objects.

mod account;
mod classes;
mod limits;
mod namespace;
mod pod_security;
mod quota;
mod scheduling;

use std::sync::Arc;

use berth_api::resource::*;
use berth_api::{JsonExt, Object, Query, Status};
use serde_json::Value;

use crate::access;
use crate::admission::Operation::{self, Create, Delete, Update};
use crate::call::Call;
pub use quota::charge_quota;

/// Running it twice changes nothing more.
pub fn mutate(call: &mut Call, operation: Operation, object: &mut Value, old: Option<&Value>) -> Result<(), Status> {
    if operation == Create && call.subresource.is_empty() {
        access::check_creation(call)?;
    }
    namespace::admit(call, operation)?;
    match (call.key.resource.as_str(), call.subresource, operation) {
        (PODS, "", Create) => {
            limits::set_defaults(call, object);
            account::assign(call, object)?;
            let spec = &mut object["spec"];
            scheduling::assign_priority(call, spec)?;
            scheduling::tolerate_node_failures(spec);
            scheduling::apply_runtime_class(call, spec)?;
        }
        (PODS, "", Update) => old.into_iter().for_each(|old| scheduling::keep_priority(object, old)),
        (PERSISTENT_VOLUME_CLAIMS, "", Create) => {
            classes::default_storage_class(call, object);
            classes::protect(call, object);
        }
        (PERSISTENT_VOLUMES | VOLUME_ATTRIBUTES_CLASSES, "", Create) => classes::protect(call, object),
        (INGRESSES, "", Create) => classes::default_ingress_class(call, object),
        (SIGNING_REQUESTS, "", Create) => access::record_requester(call, object),
        _ => {}
    }
    Ok(())
}

pub fn approve(call: &mut Call, operation: Operation, object: &Value, old: Option<&Value>) -> Result<(), Status> {
    access::restrict_node(call, object, old)?;
    if operation == Delete {
        if call.key.resource == PRIORITY_CLASSES && call.key.name.starts_with("system-") {
            return Err(Status::forbidden(&call.key, "this is a system priority class and cannot be deleted"));
        }
        return Ok(());
    }
    match (call.key.resource.as_str(), call.subresource, old) {
        (PODS, "", None) | (PODS, "resize", _) => limits::check_pod(call, object)?,
        (PERSISTENT_VOLUME_CLAIMS, "", _) => {
            limits::check_claim(call, object, old)?;
            old.map_or(Ok(()), |old| classes::check_expansion(call, object, old))?;
        }
        (PRIORITY_CLASSES, "", _) => scheduling::check_sole_default(call, object)?,
        (ROLES | CLUSTER_ROLES, ..) => access::check_role(call, object, old)?,
        (ROLE_BINDINGS | CLUSTER_ROLE_BINDINGS, ..) => access::check_binding(call, object, old)?,
        (SIGNING_REQUESTS, ..) => access::check_signing_request(call, object, old)?,
        _ => {}
    }
    pod_security::admit(call, object, old)
}

fn objects(call: &Call, resource: &str, namespace: &str) -> Vec<Arc<Object>> {
    call.registry.store.list(&Query { namespace: namespace.into(), ..Query::all(resource) }).items
}

/// The containers that start with the pod.
fn containers(spec: &Value) -> impl Iterator<Item = &Value> {
    spec["initContainers"].items().iter().chain(spec["containers"].items())
}

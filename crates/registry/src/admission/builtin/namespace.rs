//! Objects go only into namespaces that exist and will stay, and some namespaces always stay.

use berth_api::resource::NAMESPACES;
use berth_api::{Cause, Key, Status};

use crate::admission::Operation;
use crate::call::Call;

const PERMANENT: [&str; 3] = ["default", "kube-public", "kube-system"];

pub fn admit(call: &Call, operation: Operation) -> Result<(), Status> {
    match operation {
        Operation::Create if call.subresource.is_empty() && call.kind.namespaced => check_open(call),
        Operation::Delete if call.key.resource == NAMESPACES && PERMANENT.contains(&call.key.name.as_str()) => {
            Err(Status::forbidden(&call.key, "this namespace may not be deleted"))
        }
        _ => Ok(()),
    }
}

fn check_open(call: &Call) -> Result<(), Status> {
    let key = Key::namespace(call.key.namespace.clone());
    if !call.registry.store.get(&key).ok_or_else(|| Status::not_found(&key))?.is_deleting() {
        return Ok(());
    }
    let why = format!("unable to create new content in namespace {} because it is being terminated", key.name);
    let message = format!("namespace {} is being terminated", key.name);
    let cause = Cause { reason: "NamespaceTerminating", field: "metadata.namespace".into(), message };
    Err(Status::forbidden(&call.key, why).with_cause(cause))
}

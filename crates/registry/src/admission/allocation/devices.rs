//! Which claims may ask for devices that others are using.

use berth_api::resource::{RESOURCE_CLAIM_TEMPLATES, RESOURCE_CLAIMS};
use berth_api::{JsonExt, Key, Status};
use serde_json::Value;

use crate::call::Call;
use crate::validate::{Field, Problems};

const LABEL: &str = "resource.kubernetes.io/admin-access";

/// A claim's spec never changes, so only a new one is checked.
pub fn check_admin_access(call: &Call, claim: &Value) -> Result<(), Status> {
    let requests = match call.key.resource.as_str() {
        RESOURCE_CLAIMS => "spec.devices.requests",
        RESOURCE_CLAIM_TEMPLATES => "spec.spec.devices.requests",
        _ => return Ok(()),
    };
    let namespace = call.registry.store.get(&Key::namespace(call.key.namespace.clone()));
    let is_allowed = namespace.is_some_and(|namespace| namespace.labels.get(LABEL).is_some_and(|it| it == "true"));
    let mut problems = Problems::default();
    for request in Field::root(claim).each(requests).filter(|it| it["exactly"]["adminAccess"].flag() && !is_allowed) {
        problems.forbidden(&request.at("adminAccess"), format_args!("needs the label {LABEL}=true on the namespace"));
    }
    call.refuse(problems, &call.key.name)
}

//! Built-in admission: the rules and defaults that depend on other objects.

use berth_api::resource::{NAMESPACES, PODS, SERVICE_ACCOUNTS};
use berth_api::{Cause, JsonExt, Key, Status, taint_key};
use serde_json::{Value, json};

use crate::admission::Operation;
use crate::call::Call;

const PERMANENT_NAMESPACES: [&str; 3] = ["default", "kube-public", "kube-system"];
const NODE_FAILURE_TOLERATION_SECONDS: i64 = 300;

pub fn mutate(call: &mut Call, operation: Operation, object: &mut Value, _old: Option<&Value>) -> Result<(), Status> {
    match operation {
        Operation::Create if call.subresource.is_empty() => admit_new(call, object),
        Operation::Delete => admit_deletion(&call.key),
        _ => Ok(()),
    }
}

pub fn approve(
    _call: &mut Call<'_>,
    _operation: Operation,
    _object: &Value,
    _old: Option<&Value>,
) -> Result<(), Status> {
    Ok(())
}

pub async fn charge_quota(
    _call: &mut Call<'_>,
    _operation: Operation,
    _object: &Value,
    _old: Option<&Value>,
) -> Result<(), Status> {
    Ok(())
}

fn admit_new(call: &Call, object: &mut Value) -> Result<(), Status> {
    if call.kind.namespaced {
        check_namespace(call)?;
    }
    if call.kind.resource == PODS {
        let spec = &mut object["spec"];
        assign_service_account(call, spec)?;
        assign_priority(call, spec)?;
        tolerate_node_failures(spec);
    }
    Ok(())
}

fn admit_deletion(key: &Key) -> Result<(), Status> {
    if key.resource == NAMESPACES && PERMANENT_NAMESPACES.contains(&key.name.as_str()) {
        return Err(Status::forbidden(key, "this namespace may not be deleted"));
    }
    Ok(())
}

fn check_namespace(call: &Call) -> Result<(), Status> {
    let key = Key::namespace(call.key.namespace.clone());
    if !call.registry.store.get(&key).ok_or_else(|| Status::not_found(&key))?.is_deleting() {
        return Ok(());
    }
    let why = format!("unable to create new content in namespace {} because it is being terminated", key.name);
    let message = format!("namespace {} is being terminated", key.name);
    let cause = Cause { reason: "NamespaceTerminating", field: "metadata.namespace".into(), message };
    Err(Status::forbidden(&call.key, why).with_cause(cause))
}

fn assign_service_account(call: &Call, spec: &mut Value) -> Result<(), Status> {
    spec.or_set("serviceAccountName", "default");
    spec.set("serviceAccount", spec["serviceAccountName"].clone());
    let account = call.key.sibling(SERVICE_ACCOUNTS, spec["serviceAccountName"].text());
    // The default account follows its namespace within moments, which is no reason to refuse a pod.
    if account.name != "default" && call.registry.store.get(&account).is_none() {
        return Err(Status::forbidden(&call.key, format!("spec.serviceAccountName: {}", Status::not_found(&account))));
    }
    Ok(())
}

fn assign_priority(call: &Call, spec: &mut Value) -> Result<(), Status> {
    let priority = match spec["priorityClassName"].text() {
        "" => 0,
        "system-cluster-critical" => 2_000_000_000,
        "system-node-critical" => 2_000_001_000,
        name => return Err(Status::forbidden(&call.key, format!("spec.priorityClassName: no PriorityClass {name:?}"))),
    };
    if spec["priority"].as_i64().is_some_and(|given| given != priority) {
        return Err(Status::forbidden(&call.key, "spec.priority follows from spec.priorityClassName; leave it out"));
    }
    spec.set("priority", priority);
    spec.or_set("preemptionPolicy", "PreemptLowerPriority");
    Ok(())
}

fn tolerate_node_failures(spec: &mut Value) {
    for key in [taint_key::NOT_READY, taint_key::UNREACHABLE] {
        let covers =
            |t: &Value| ["", key].contains(&t["key"].text()) && ["", "NoExecute"].contains(&t["effect"].text());
        if !spec["tolerations"].items().iter().any(covers) {
            let seconds = NODE_FAILURE_TOLERATION_SECONDS;
            let toleration =
                json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds});
            spec.push_to("tolerations", toleration);
        }
    }
}

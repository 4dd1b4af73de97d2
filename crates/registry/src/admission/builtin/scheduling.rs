//! What a pod's priority class and runtime class add to it, and its default tolerations.

use berth_api::resource::{PRIORITY_CLASSES, RUNTIME_CLASSES};
use berth_api::{JsonExt, Key, Status, taint_key};
use serde::Deserialize;
use serde_json::{Value, json};

use super::objects;
use crate::call::Call;

const NODE_FAILURE_TOLERATION_SECONDS: i64 = 300;

pub fn assign_priority(call: &Call, spec: &mut Value) -> Result<(), Status> {
    let refuse = |why: String| Status::forbidden(&call.key, why);
    let class = match spec["priorityClassName"].text() {
        "" => default_class(call).unwrap_or_default(),
        name => {
            let class = call.registry.store.get(&Key::new(PRIORITY_CLASSES, "", name));
            class.ok_or_else(|| refuse(format!("no PriorityClass with name {name} was found")))?.value()
        }
    };
    spec.set("priorityClassName", class["metadata"]["name"].clone());
    let policy = class["preemptionPolicy"].as_str().unwrap_or("PreemptLowerPriority");
    for (field, value) in [("priority", json!(class["value"].int())), ("preemptionPolicy", json!(policy))] {
        if let Some(given) = spec.get(field).filter(|given| !given.is_null() && **given != value) {
            let why = format!("spec.{field} is {given}, but spec.priorityClassName makes it {value}; leave it out");
            return Err(refuse(why));
        }
        spec.set(field, value);
    }
    Ok(())
}

/// Two can race past `check_sole_default`. Then the lower one counts.
fn default_class(call: &Call) -> Option<Value> {
    #[derive(Deserialize)]
    struct Class {
        #[serde(default, rename = "globalDefault")]
        is_default: bool,
    }
    let classes = objects(call, PRIORITY_CLASSES, "");
    let defaults = classes.iter().filter(|class| class.decode().is_ok_and(|class: Class| class.is_default));
    defaults.map(|class| class.value()).min_by_key(|class| class["value"].int())
}

pub fn check_sole_default(call: &Call, class: &Value) -> Result<(), Status> {
    let Some(default) = default_class(call).filter(|_| class["globalDefault"].flag()) else { return Ok(()) };
    match default["metadata"]["name"].text() {
        name if name == call.key.name => Ok(()),
        name => {
            let why = format!("PriorityClass {name} is already marked as default. Only one default can exist");
            Err(Status::forbidden(&call.key, why))
        }
    }
}

/// So that a pod can be replaced with the manifest that created it.
pub fn keep_priority(pod: &mut Value, old: &Value) {
    for field in ["priority", "preemptionPolicy"] {
        pod["spec"].or_set(field, old["spec"][field].clone());
    }
}

pub fn tolerate_node_failures(spec: &mut Value) {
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

pub fn apply_runtime_class(call: &Call, spec: &mut Value) -> Result<(), Status> {
    let refuse = |why: String| Status::forbidden(&call.key, format!("pod rejected: {why}"));
    let find = |name: &str| {
        let class = call.registry.store.get(&Key::new(RUNTIME_CLASSES, "", name));
        class.map(|class| class.value()).ok_or_else(|| refuse(format!("RuntimeClass {name:?} not found")))
    };
    let class = spec["runtimeClassName"].as_str().map(find).transpose()?.unwrap_or_default();
    let overhead = &class["overhead"]["podFixed"];
    if spec["overhead"].entries().next().is_some() && spec["overhead"] != *overhead {
        return Err(refuse("spec.overhead must be that of the pod's RuntimeClass; leave it out".into()));
    }
    spec.set("overhead", overhead.clone());
    for (key, value) in class["scheduling"]["nodeSelector"].entries() {
        if let Some(given) = spec["nodeSelector"].get(key).filter(|given| *given != value) {
            return Err(refuse(format!("spec.nodeSelector[{key}] is {given}, but its RuntimeClass needs {value}")));
        }
        spec["nodeSelector"].set(key, value.clone());
    }
    for toleration in class["scheduling"]["tolerations"].items() {
        if !spec["tolerations"].items().contains(toleration) {
            spec.push_to("tolerations", toleration.clone());
        }
    }
    Ok(())
}

//! Ties a Machine to its Node, and passes on its labels, annotations and taints.

use berth_api::{Condition, JsonExt, Key, Write, ZONE_LABEL};
use berth_controllers::AWAITS_MACHINE_LABEL;
use berth_view::{Context, Decision};
use serde_json::{Value, json};

use crate::machine::condition::NODE_LINKED;
use crate::machine::{Machine, node_name, reason};

const MACHINE_ANNOTATION: &str = "machine.openshift.io/machine";
/// The node controller would take these off again, without end.
const MANAGED_TAINTS: [&str; 7] = [
    "not-ready",
    "unreachable",
    "unschedulable",
    "memory-pressure",
    "disk-pressure",
    "pid-pressure",
    "network-unavailable",
];

pub fn link(machine: &Machine, status: &mut Value, context: &Context, decision: &mut Decision) {
    let name = node_name(machine);
    let tell = |status: &mut Value, reason: &str, message: String| {
        Condition::new(NODE_LINKED, reason.is_empty(), reason, &message).set_in(status, context.now);
    };
    let Some(node) = context.view.get(&Key::node(name.clone())) else {
        return match machine.has_had_node() {
            true => tell(status, reason::NODE_GONE, format!("its node {name} has been deleted")),
            false => tell(status, "WaitingForNode", format!("its host exists, and has not joined as node {name} yet")),
        };
    };
    let current = node.content();
    let wanted = dressed(current.clone(), machine);
    if wanted == current {
        status.set("nodeRef", json!({"kind": "Node", "name": name, "uid": node.uid}));
        status.set("addresses", current["status"]["addresses"].clone());
        return tell(status, "", String::new());
    }
    decision.write(Write::update(node, wanted));
    match context.refusal {
        Some(refusal) => {
            tell(status, "NodeRefused", format!("its node {name} cannot be updated: {}", refusal.message));
        }
        None if machine.condition(NODE_LINKED).is_null() => {
            tell(status, "WaitingForNode", format!("its node {name} is being set up"))
        }
        None => {}
    }
}

/// It only adds, as OpenShift does: what others have put on the node stays.
fn dressed(mut node: Value, machine: &Machine) -> Value {
    let spec = &machine.value["spec"];
    let metadata = &mut node["metadata"];
    if !machine.zone().is_empty() {
        metadata["labels"].set(ZONE_LABEL, machine.zone());
    }
    for field in ["labels", "annotations"] {
        spec["metadata"][field].entries().for_each(|(key, value)| metadata[field].set(key, value.clone()));
    }
    metadata.get_mut("labels").map(|labels| labels.unset(AWAITS_MACHINE_LABEL));
    metadata["annotations"].set(MACHINE_ANNOTATION, format!("{}/{}", machine.key.namespace, machine.key.name));
    node["spec"].or_set("providerID", machine.instance_id());
    for taint in spec["taints"].items().iter().filter(|taint| !is_managed(taint)) {
        add_taint(&mut node, taint["key"].text(), taint["value"].text(), taint["effect"].text());
    }
    node
}

pub fn is_managed(taint: &Value) -> bool {
    taint["key"].text().strip_prefix("node.kubernetes.io/").is_some_and(|name| MANAGED_TAINTS.contains(&name))
}

pub fn add_taint(node: &mut Value, key: &str, value: &str, effect: &str) {
    let is_it = |taint: &Value| taint["key"] == key && taint["effect"] == effect;
    if !node["spec"]["taints"].items().iter().any(is_it) {
        node["spec"].push_to("taints", json!({"key": key, "effect": effect}));
    }
    for taint in node["spec"].items_in("taints").iter_mut().filter(|it| is_it(it) && it["value"].text() != value) {
        taint.set("value", Some(value).filter(|value| !value.is_empty()));
    }
}

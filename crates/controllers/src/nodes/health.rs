//! Notices silent nodes, and keeps each node's taints in step with its conditions.

use std::collections::BTreeMap;
use std::time::Duration;

use berth_api::resource::LEASES;
use berth_api::{Condition, Effect, JsonExt, Key, Notice, Revision, Taint, Time, Write, find_condition, taint_key};
use berth_view::{Context, Decider, Decision, Delta, Node, View};
use serde_json::{Value, json};
use smol_str::SmolStr;

/// Conditions that keep new pods away while they hold, with their taints.
const PRESSURES: [(&str, &str); 4] = [
    ("MemoryPressure", "node.kubernetes.io/memory-pressure"),
    ("DiskPressure", "node.kubernetes.io/disk-pressure"),
    ("PIDPressure", "node.kubernetes.io/pid-pressure"),
    ("NetworkUnavailable", "node.kubernetes.io/network-unavailable"),
];

pub struct NodeHealth {
    grace_millis: i64,
    /// Silence is timed on this clock and from this start: nodes' clocks drift, and none can report to a stopped server.
    heard: BTreeMap<SmolStr, (Heartbeat, Time)>,
}

#[derive(PartialEq)]
struct Heartbeat {
    lease: Option<Revision>,
    status: Value,
}

impl NodeHealth {
    pub fn new(grace: Duration) -> Self {
        Self { grace_millis: grace.as_millis().try_into().unwrap_or(i64::MAX), heard: BTreeMap::new() }
    }

    fn silent_from(&mut self, name: &SmolStr, ready: &Value, context: &Context) -> Time {
        let lease = context.view.get(&Key::node_lease(name.clone())).map(|lease| lease.revision);
        let heartbeat = Heartbeat { lease, status: ready["lastHeartbeatTime"].clone() };
        let heard = self.heard.remove(name).filter(|(last, _)| *last == heartbeat).map_or(context.now, |(_, at)| at);
        self.heard.insert(name.clone(), (heartbeat, heard));
        heard.plus_millis(self.grace_millis)
    }
}

impl Decider for NodeHealth {
    fn name(&self) -> &'static str {
        "node-controller"
    }

    fn observe(&mut self, _view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let key = delta.key();
        if delta.node.iter().next().is_some() || (key.resource == LEASES && *key == Key::node_lease(key.name.clone())) {
            due.push(Key::node(key.name.clone()));
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let (view, now, mut decision) = (context.view, context.now, Decision::default());
        let (Some(object), Some(node)) = (view.get(key), view.node(&key.name)) else {
            self.heard.remove(&key.name);
            return decision;
        };
        let mut value = object.value();
        let ready = find_condition(&value["status"], "Ready");
        let (silent_from, is_unknown) = (self.silent_from(&key.name, ready, context), ready["status"] == "Unknown");
        if now < silent_from {
            decision.wake_by(silent_from);
        } else if !is_unknown {
            let (reason, message) = ("NodeStatusUnknown", "The node stopped posting its status.");
            Condition { kind: "Ready", holds: None, reason, message }.set_in(&mut value["status"], now);
            let notice = Notice::warning(object, "NodeNotReady", format!("Node {} has gone silent", key.name));
            decision.write_and_tell(Write::update(object, value).through("status"), notice);
            return decision;
        }
        if let Some(taints) = corrected_taints(node, &value["status"]) {
            decision.write(Write::amend(object, json!({"spec": {"taints": taints}})));
        }
        for pod in view.pods_on(&key.name).filter(|pod| is_unknown && pod.ready_since.is_some()) {
            let mut value = pod.value();
            Condition::new("Ready", false, "NodeNotReady", "Its node has gone silent.")
                .set_in(&mut value["status"], now);
            decision.write(Write::update(pod, value).through("status"));
        }
        decision
    }
}

/// `None` if they are right already.
fn corrected_taints(node: &Node, status: &Value) -> Option<Vec<Taint>> {
    let state = |kind| find_condition(status, kind)["status"].text();
    let mut rules = vec![(Taint::new(taint_key::UNSCHEDULABLE, Effect::NoSchedule), node.cordoned)];
    rules.extend(PRESSURES.map(|(kind, key)| (Taint::new(key, Effect::NoSchedule), state(kind) == "True")));
    for effect in [Effect::NoSchedule, Effect::NoExecute] {
        rules.push((Taint::new(taint_key::NOT_READY, effect), state("Ready") == "False"));
        rules.push((Taint::new(taint_key::UNREACHABLE, effect), state("Ready") == "Unknown"));
    }
    let mut taints = node.taints.clone();
    for (taint, wanted) in rules {
        match (taints.iter().position(|own| (&own.key, own.effect) == (&taint.key, taint.effect)), wanted) {
            (None, true) => taints.push(taint),
            (Some(index), false) => drop(taints.remove(index)),
            _ => {}
        }
    }
    (taints != node.taints).then_some(taints)
}

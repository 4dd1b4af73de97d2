//! Notices silent nodes, and keeps each node's taints in step with its conditions.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use berth_api::resource::LEASES;
use berth_api::{Condition, Effect, JsonExt, Key, Notice, Revision, Taint, Time, Write, find_condition, taint_key};
use berth_view::{Context, Decider, Decision, Delta, Node, Policy, Readiness, View, Wait};
use serde_json::{Value, json};
use smol_str::SmolStr;

use super::zones::{Turn, Zones, is_failure_taint};

/// Conditions that keep new pods away while they hold, with their taints.
const PRESSURES: [(&str, &str); 4] = [
    ("MemoryPressure", "node.kubernetes.io/memory-pressure"),
    ("DiskPressure", "node.kubernetes.io/disk-pressure"),
    ("PIDPressure", "node.kubernetes.io/pid-pressure"),
    ("NetworkUnavailable", "node.kubernetes.io/network-unavailable"),
];

/// kube-controller-manager looks at heartbeats only this often.
const UPSTREAM_CHECK_SECONDS: i64 = 5;
/// A Machine's host registers with this label, and takes no pods until the Machine's taints have replaced it.
pub const AWAITS_MACHINE_LABEL: &str = "berth.dev/awaits-machine";

pub struct NodeHealth {
    grace_millis: i64,
    suspects: Option<BTreeSet<SmolStr>>,
    /// Silence is timed on this clock and from this start: nodes' clocks drift, and none can report to a stopped server.
    heard: BTreeMap<SmolStr, (Heartbeat, Time)>,
    zones: Zones,
    down: BTreeSet<SmolStr>,
    /// After every node was down, the rest get a whole grace period from the return of the first.
    blackout: Blackout,
}

#[derive(Clone, Copy)]
enum Blackout {
    Never,
    Ongoing,
    EndedAt(Time),
}

#[derive(PartialEq)]
struct Heartbeat {
    lease: Option<Revision>,
    status: Value,
}

impl NodeHealth {
    pub fn new(grace: Duration, suspects: Option<BTreeSet<SmolStr>>) -> Self {
        Self {
            grace_millis: grace.as_millis().try_into().unwrap_or(i64::MAX),
            suspects,
            heard: BTreeMap::new(),
            zones: Zones::default(),
            down: BTreeSet::new(),
            blackout: Blackout::Never,
        }
    }

    /// Whether a node should have the NoExecute taint that goes with its readiness.
    fn evicts(&mut self, node: &Node, now: Time, decision: &mut Decision) -> bool {
        if !matches!(node.readiness, Readiness::NotReady | Readiness::Unknown) {
            return false;
        }
        let until = if self.zones.are_all_down() {
            self.blackout = Blackout::Ongoing;
            None
        } else if node.taints.iter().any(is_failure_taint) {
            return true;
        } else if let Some(end) = self.respite_end().filter(|end| now < *end) {
            Some(end)
        } else {
            match self.zones.take_turn(node, now) {
                Turn::Now => return true,
                Turn::At(time) => Some(time),
                Turn::Held => None,
            }
        };
        until.into_iter().for_each(|time| decision.wake_by(time));
        decision.waits.push(Wait::EvictionPace { until });
        false
    }

    fn respite_end(&self) -> Option<Time> {
        match self.blackout {
            Blackout::EndedAt(time) => Some(time.plus_millis(self.grace_millis)),
            _ => None,
        }
    }

    fn silent_from(&mut self, name: &SmolStr, ready: &Value, context: &Context) -> Option<Time> {
        if self.suspects.as_ref().is_some_and(|suspects| !suspects.contains(name)) {
            return None;
        }
        let lease = context.view.get(&Key::node_lease(name.clone())).map(|lease| lease.revision);
        let heartbeat = Heartbeat { lease, status: ready["lastHeartbeatTime"].clone() };
        let heard = self.heard.remove(name).filter(|(last, _)| *last == heartbeat).map_or(context.now, |(_, at)| at);
        self.heard.insert(name.clone(), (heartbeat, heard));
        let lag_seconds = if context.view.policy == Policy::Berth { 0 } else { UPSTREAM_CHECK_SECONDS };
        Some(heard.plus_millis(self.grace_millis).plus_seconds(lag_seconds))
    }
}

impl Decider for NodeHealth {
    fn name(&self) -> &'static str {
        "node-controller"
    }

    fn observe(&mut self, view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let key = delta.key();
        if delta.node.before != delta.node.after {
            self.down.remove(&key.name);
            let down = delta.node.after.iter().filter(|node| node.readiness != Readiness::Ready);
            self.down.extend(down.map(|node| node.name.clone()));
            if self.zones.observe(&delta.node) {
                due.extend(self.down.iter().cloned().map(Key::node));
            }
        }
        // A report that was on its way when the node went silent.
        let host = delta.pod.after.iter().filter(|pod| pod.ready_since.is_some()).filter_map(|pod| pod.node.as_ref());
        let silent = host.filter_map(|name| view.node(name)).filter(|node| node.readiness == Readiness::Unknown);
        due.extend(silent.map(|node| Key::node(node.name.clone())));
        if delta.node.iter().next().is_some() || (key.resource == LEASES && *key == Key::node_lease(key.name.clone())) {
            due.push(Key::node(key.name.clone()));
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let (view, now, mut decision) = (context.view, context.now, Decision::default());
        if matches!(self.blackout, Blackout::Ongoing) && !self.zones.are_all_down() {
            self.blackout = Blackout::EndedAt(now);
        }
        let (Some(object), Some(node)) = (view.get(key), view.node(&key.name)) else {
            self.heard.remove(&key.name);
            return decision;
        };
        let mut value = object.content();
        let ready = find_condition(&value["status"], "Ready");
        let (silent_from, is_unknown) =
            (self.silent_from(&key.name, ready, context), node.readiness == Readiness::Unknown);
        if silent_from.is_none_or(|time| now < time) {
            decision.wake_at = silent_from;
        } else if !is_unknown {
            let (reason, message) = match node.readiness {
                Readiness::Unreported => ("NodeStatusNeverUpdated", "The node never posted its status."),
                _ => ("NodeStatusUnknown", "The node stopped posting its status."),
            };
            for kind in ["MemoryPressure", "DiskPressure", "PIDPressure", "Ready"] {
                if kind == "Ready" || !find_condition(&value["status"], kind).is_null() {
                    Condition { kind, holds: None, reason, message }.set_in(&mut value["status"], now);
                }
            }
            let notice = Notice::warning(object, "NodeNotReady", format!("Node {} has gone silent", key.name));
            decision.write_and_tell(Write::update(object, value).through("status"), notice);
            return decision;
        }
        if let Some(taints) = corrected_taints(node, &value["status"], self.evicts(node, now, &mut decision)) {
            decision.write(Write::amend(object, json!({"spec": {"taints": taints}})));
        }
        for pod in view.pods_on(&key.name).filter(|pod| is_unknown && pod.ready_since.is_some()) {
            let mut value = pod.content();
            Condition::new("Ready", false, "NodeNotReady", "Its node has gone silent.")
                .set_in(&mut value["status"], now);
            decision.write(Write::update(pod, value).through("status"));
        }
        decision
    }
}

/// `None` if they are right already.
fn corrected_taints(node: &Node, status: &Value, evicts: bool) -> Option<Vec<Taint>> {
    let state = |kind| find_condition(status, kind)["status"].text();
    let mut rules = vec![(Taint::new(taint_key::UNSCHEDULABLE, Effect::NoSchedule), node.cordoned)];
    rules.extend(PRESSURES.map(|(kind, key)| (Taint::new(key, Effect::NoSchedule), state(kind) == "True")));
    for (effect, applies) in [(Effect::NoSchedule, true), (Effect::NoExecute, evicts)] {
        let is_held = effect == Effect::NoSchedule && node.labels.get(AWAITS_MACHINE_LABEL).is_some();
        let is_unready = is_held || node.readiness == Readiness::NotReady;
        rules.push((Taint::new(taint_key::NOT_READY, effect), applies && is_unready));
        rules.push((Taint::new(taint_key::UNREACHABLE, effect), applies && node.readiness == Readiness::Unknown));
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

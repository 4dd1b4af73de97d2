//! The commits of a run, as sentences.

use berth_api::resource::{NODES, PODS};
use berth_api::{Change, Effect, JsonExt, Object, find_condition};
use berth_view::{Node, Readiness};
use serde::Deserialize;
use serde_json::Value;
use smol_str::SmolStr;

use super::workload_of;
use crate::Event;
use crate::EventKind::{self, *};
use crate::stage::Stage;

/// The little of a pod that events go by.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Glimpse {
    spec: Placement,
    status: Conditions,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Placement {
    node_name: Option<SmolStr>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Conditions {
    conditions: Vec<Value>,
}

impl Glimpse {
    fn of(pod: &Object) -> Self {
        pod.decode().unwrap_or_default()
    }

    fn condition(&self, kind: &str) -> &Value {
        self.status.conditions.iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
    }
}

pub fn is_healthy(pod: &Object) -> bool {
    !pod.is_deleting() && Glimpse::of(pod).condition("Ready")["status"] == "True"
}

pub fn of(stage: &Stage) -> Vec<Event> {
    let mut events = Vec::new();
    for (time, change) in &stage.log {
        let (object, name) = (&change.object, change.object.key.full_name());
        let (node, happenings) = match object.key.resource.as_str() {
            NODES => (Some(object.key.name.clone()), of_node(change).unwrap_or_default()),
            PODS => of_pod(change),
            _ => continue,
        };
        events.extend(happenings.into_iter().map(|(kind, text)| Event {
            seconds: stage.base.seconds_until(*time),
            kind,
            object: name.clone(),
            node: node.clone(),
            workload: workload_of(stage, object).filter(|_| object.key.resource == PODS).map(|it| it.name()),
            text: format!("{name} {text}"),
        }));
    }
    events
}

/// When the last pod got ready or went.
pub fn last_of_note(events: &[Event]) -> f64 {
    events.iter().rfind(|event| [Ready, Gone].contains(&event.kind)).map_or(0.0, |event| event.seconds)
}

fn of_node(change: &Change) -> Option<Vec<(EventKind, String)>> {
    let (before, after) = (Node::of(change.previous.as_ref()?).ok()?, Node::of(&change.object).ok()?);
    let mut found = Vec::new();
    if before.cordoned != after.cordoned {
        found.push(if after.cordoned {
            (Cordoned, "is cordoned".into())
        } else {
            (Uncordoned, "is uncordoned".into())
        });
    }
    if before.readiness != after.readiness && after.readiness == Readiness::Unknown {
        found.push((NodeDown, "is found silent, and its pods count as unready".into()));
    }
    let added = after.taints.iter().filter(|taint| taint.effect == Effect::NoExecute && !before.taints.contains(taint));
    found.extend(added.map(|taint| (Tainted, format!("gets the taint {taint}"))));
    Some(found)
}

fn of_pod(change: &Change) -> (Option<SmolStr>, Vec<(EventKind, String)>) {
    let (before, after) =
        (change.previous.as_deref().map(Glimpse::of).unwrap_or_default(), Glimpse::of(&change.object));
    let node = after.spec.node_name.as_deref().unwrap_or("no node");
    let turns =
        |kind, status: &str| before.condition(kind)["status"] != status && after.condition(kind)["status"] == status;
    let mut found = Vec::new();
    if change.previous.is_none() {
        found.push((Created, "is created".into()));
    }
    if before.spec.node_name != after.spec.node_name {
        found.push((Scheduled, format!("goes to {node}")));
    }
    if turns("PodScheduled", "False") {
        let status = change.object.content().unset("status");
        found.push((
            Unschedulable,
            format!("has to wait: {}", find_condition(&status, "PodScheduled")["message"].text()),
        ));
    }
    if turns("Ready", "True") {
        found.push((Ready, "is ready".into()));
    }
    if change.object.is_deleting() && change.previous.as_ref().is_some_and(|previous| !previous.is_deleting()) {
        found.push(match after.condition("DisruptionTarget")["reason"].text() {
            "EvictionByEvictionAPI" | "DeletionByTaintManager" => (Evicted, format!("is evicted from {node}")),
            "PreemptionByScheduler" => (Preempted, format!("is preempted on {node}")),
            _ => (Deleted, format!("is deleted on {node}")),
        });
    }
    if change.removed {
        found.push((Gone, "is gone".into()));
    }
    (after.spec.node_name, found)
}

//! Chooses a node for each pod. `docs/placement.md` gives the rules.

mod choose;
mod fleet;
mod neighbours;
mod screen;

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::resource::NAMESPACES;
use berth_api::{Action, Condition, Key, Notice, Write, find_condition};
use berth_view::{Context, Decider, Decision, Delta, Pod, Rejection, Rejections, View, Wait};
use serde_json::json;

use choose::Chooser;
use fleet::Fleet;

const NAME: &str = "default-scheduler";

#[derive(Default)]
pub struct Scheduler {
    fleet: Fleet,
    chooser: Chooser,
    /// Pods that fit nowhere, and whether the arrival of another pod could change that.
    parked: BTreeMap<Key, bool>,
}

fn needs_node(pod: &Pod) -> bool {
    pod.node.is_none() && !pod.gated && pod.is_active() && pod.shape.scheduler == NAME
}

impl Decider for Scheduler {
    fn name(&self) -> &'static str {
        NAME
    }

    fn observe(&mut self, _view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let key = delta.key();
        if delta.node.before != delta.node.after {
            self.fleet.set_node(&key.name, delta.node.after.clone());
            self.unpark_all(due);
        } else if key.resource == NAMESPACES {
            self.fleet.set_namespace(&key.name, Some(&delta.change.object.labels).filter(|_| !delta.change.removed));
            self.unpark_all(due);
        } else if delta.pod.iter().next().is_some() {
            self.observe_pod(key, delta.pod.after.as_ref(), due);
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let mut decision = Decision::default();
        self.parked.remove(key);
        let Some(pod) = context.view.pod(key).filter(|pod| needs_node(pod) && !self.fleet.has(key)) else {
            return decision;
        };
        match self.chooser.choose(&self.fleet, &pod.shape) {
            Ok(node) => {
                // It counts as placed from now on, so that the next pod sees it.
                self.fleet.place(pod, &node);
                let binding = json!({"metadata": {"uid": pod.uid}, "target": {"kind": "Node", "name": node}});
                let message = format!("Successfully assigned {}/{} to {node}", key.namespace, key.name);
                let write = Write { key: key.clone(), subresource: "binding", action: Action::Create(binding) };
                decision.write_and_tell(write, Notice::normal(&pod.object, "Scheduled", message));
            }
            Err(rejections) => {
                let curable =
                    |rejection: &Rejection| matches!(rejection, Rejection::PodAffinity | Rejection::Spread(_));
                self.parked.insert(key.clone(), rejections.0.values().any(curable));
                explain(pod, rejections, context, &mut decision);
            }
        }
        decision
    }

    fn failed(&mut self, key: &Key, due: &mut Vec<Key>) {
        if self.fleet.is_unconfirmed(key) {
            self.fleet.release(key);
            self.unpark_all(due);
        }
    }
}

impl Scheduler {
    fn observe_pod(&mut self, key: &Key, pod: Option<&Arc<Pod>>, due: &mut Vec<Key>) {
        match pod.map(|pod| (pod, pod.node.as_ref().filter(|_| !pod.is_finished()))) {
            Some((pod, Some(node))) => {
                self.parked.remove(key);
                if self.fleet.place(pod, node) {
                    self.unpark_all(due);
                } else {
                    due.extend(self.parked.extract_if(.., |_, curable| *curable).map(|(key, _)| key));
                }
            }
            Some((pod, None)) if needs_node(pod) => due.push(key.clone()),
            _ => {
                self.parked.remove(key);
                if self.fleet.release(key) {
                    self.unpark_all(due);
                }
            }
        }
    }

    fn unpark_all(&mut self, due: &mut Vec<Key>) {
        due.extend(std::mem::take(&mut self.parked).into_keys());
    }
}

fn explain(pod: &Pod, rejections: Arc<Rejections>, context: &Context, decision: &mut Decision) {
    let (mut value, message) = (pod.value(), rejections.to_string());
    if find_condition(&value["status"], "PodScheduled")["message"] != message.as_str() {
        Condition::new("PodScheduled", false, "Unschedulable", &message).set_in(&mut value["status"], context.now);
        let notice = Notice::warning(&pod.object, "FailedScheduling", message);
        decision.write_and_tell(Write::update(pod, value).through("status"), notice);
    }
    decision.waits.push(Wait::Unschedulable(rejections));
}

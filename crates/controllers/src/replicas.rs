//! Keeps the pods of a ReplicaSet or ReplicationController at their number.

use std::sync::Arc;

use berth_api::resource::PODS;
use berth_api::{Condition, JsonExt, Key, Notice, Object, Time, Write, find_condition, generated_name};
use berth_view::{Context, Decider, Decision, Delta, Pod, View};
use serde_json::{Value, json};

use crate::claim::{self, Selectors};
use crate::{MAX_WRITES, victims};

/// Pods of one decision that get an Event each. More would bury every other Event.
const MAX_NOTICES: usize = 10;
const FAILURE: &str = "ReplicaFailure";

pub struct Replicas {
    resource: &'static str,
    name: &'static str,
    selectors: Selectors,
}

impl Replicas {
    pub fn new(resource: &'static str, name: &'static str) -> Self {
        Self { resource, name, selectors: Selectors::default() }
    }
}

impl Decider for Replicas {
    fn name(&self) -> &'static str {
        self.name
    }

    fn observe(&mut self, _view: &View, delta: &Delta, due: &mut Vec<Key>) {
        if delta.key().resource == self.resource {
            self.selectors.observe(&delta.change);
            due.push(delta.key().clone());
        } else if delta.key().resource == PODS {
            let counted =
                |pod: &Option<Arc<Pod>>| pod.as_ref().map(|pod| (pod.shape.clone(), pod.is_active(), pod.ready_since));
            if counted(&delta.pod.before) != counted(&delta.pod.after) {
                self.selectors.concerned(self.resource, &delta.change, due);
            }
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let view = context.view;
        let (Some(set), Some(selector)) = (view.get(key), self.selectors.get(key)) else { return Decision::default() };
        if let Some(decision) = claim::settle(view, set, selector, PODS) {
            return decision;
        }
        let owned = claim::controlled_by(view, set, PODS).filter_map(|object| view.pod(&object.key));
        let pods: Vec<_> = owned.filter(|pod| pod.is_active()).map(Arc::as_ref).collect();
        let value = set.value();
        let wanted = value["spec"]["replicas"].int() as usize;
        let frozen =
            set.is_deleting() || view.get(&Key::namespace(key.namespace.clone())).is_none_or(|it| it.is_deleting());

        let mut decision = Decision::default();
        if !frozen {
            // After a refusal, one pod tests the water.
            let most = if context.refusal.is_some() { 1 } else { MAX_WRITES };
            for _ in 0..wanted.saturating_sub(pods.len()).min(most) {
                let write = new_pod(set, &value["spec"]["template"], context);
                add_step(&mut decision, set, write, "SuccessfulCreate", "Created");
            }
            for victim in victims::choose(view, &pods, pods.len().saturating_sub(wanted).min(most)) {
                add_step(&mut decision, set, Write::delete(victim), "SuccessfulDelete", "Deleted");
            }
        }
        let mut status = count(set, &value, &pods, context.now, &mut decision);
        match context.refusal.filter(|_| !decision.steps.is_empty()) {
            Some(refusal) => {
                let reason = if wanted > pods.len() { "FailedCreate" } else { "FailedDelete" };
                // Each refusal names another pod, and rewriting the status for each would retry without a pause.
                if find_condition(&status, FAILURE)["reason"] != reason {
                    Condition::new(FAILURE, true, reason, &refusal.message).set_in(&mut status, context.now);
                    decision.notices.push(Notice::warning(set, reason, &refusal.message));
                }
            }
            None => Condition::remove_from(&mut status, FAILURE),
        }
        if status != value["status"] {
            decision.write(Write::update_status(set, value, status));
        }
        decision
    }
}

fn add_step(decision: &mut Decision, set: &Arc<Object>, write: Write, reason: &'static str, verb: &str) {
    if decision.steps.len() < MAX_NOTICES {
        let notice = Notice::normal(set, reason, format!("{verb} pod: {}", write.key.name));
        decision.write_and_tell(write, notice);
    } else {
        decision.write(write);
    }
}

fn new_pod(owner: &Object, template: &Value, context: &mut Context) -> Write {
    let prefix = format!("{}-", owner.key.name);
    let name = generated_name(&prefix, context.rng);
    let mut metadata = json!({"generateName": prefix, "ownerReferences": [owner.as_controller()]});
    for field in ["labels", "annotations", "finalizers"] {
        metadata.set(field, template["metadata"][field].clone());
    }
    Write::create(owner.key.sibling(PODS, name), json!({"metadata": metadata, "spec": template["spec"]}))
}

fn count(set: &Object, value: &Value, pods: &[&Pod], now: Time, decision: &mut Decision) -> Value {
    let min_ready_seconds = value["spec"]["minReadySeconds"].int();
    let available_at =
        |since: Time| if min_ready_seconds == 0 { now } else { since.end_of_second().plus_seconds(min_ready_seconds) };
    let ready: Vec<_> = pods.iter().filter_map(|pod| pod.ready_since).map(available_at).collect();
    ready.iter().filter(|time| **time > now).for_each(|time| decision.wake_by(*time));

    let labels = &value["spec"]["template"]["metadata"]["labels"];
    let is_fully_labelled =
        |pod: &&&Pod| labels.entries().all(|(key, value)| pod.labels.get(key).is_some_and(|own| own == value.text()));
    let mut status = value["status"].clone();
    status.set("replicas", pods.len());
    status.set_count("fullyLabeledReplicas", pods.iter().filter(is_fully_labelled).count() as i64);
    status.set_count("readyReplicas", ready.len() as i64);
    status.set_count("availableReplicas", ready.iter().filter(|time| **time <= now).count() as i64);
    status.set_count("observedGeneration", set.generation);
    status
}

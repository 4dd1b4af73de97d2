//! Keeps the pods of a ReplicaSet or ReplicationController at their number.

use std::sync::Arc;

use berth_api::resource::PODS;
use berth_api::{Condition, JsonExt, Key, Notice, Object, Time, Write, find_condition};
use berth_view::{Context, Decider, Decision, Delta, Pod, View};
use serde_json::Value;

use crate::claim::{self, Selectors};
use crate::{pods, victims};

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
        let pods: Vec<_> = pods::of(view, set).filter(|pod| pod.is_active()).collect();
        let value = set.content();
        let wanted = value["spec"]["replicas"].int() as usize;

        let mut decision = Decision::default();
        if !pods::is_frozen(view, set) {
            let most = pods::most_writes(context);
            for _ in 0..wanted.saturating_sub(pods.len()).min(most) {
                let pod = pods::from_template(set, &value["spec"]["template"]);
                pods::add_step(&mut decision, set, pods::create_named_after(&key.name, set, pod, context));
            }
            for victim in victims::choose(view, set, &pods, pods.len().saturating_sub(wanted).min(most)) {
                pods::add_step(&mut decision, set, Write::delete(victim));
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

fn count(set: &Object, value: &Value, pods: &[&Pod], now: Time, decision: &mut Decision) -> Value {
    let availability = pods::Availability::of(value, now);
    availability.watch(pods.iter().copied(), decision);

    let labels = &value["spec"]["template"]["metadata"]["labels"];
    let is_fully_labelled =
        |pod: &&&Pod| labels.entries().all(|(key, value)| pod.labels.get(key).is_some_and(|own| own == value.text()));
    let mut status = value["status"].clone();
    status.set("replicas", pods.len());
    status.set_count("fullyLabeledReplicas", pods.iter().filter(is_fully_labelled).count() as i64);
    status.set_count("readyReplicas", pods.iter().filter(|pod| pod.is_healthy()).count() as i64);
    status.set_count("availableReplicas", pods.iter().filter(|pod| availability.includes(pod)).count() as i64);
    status.set_count("observedGeneration", set.generation);
    status
}

//! Removes the pods that no node will: those of a node that is gone or out of service, and a surplus of finished ones.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::resource::PODS;
use berth_api::{Condition, DeleteOptions, JsonExt, Key, Time, Write, taint_key};
use berth_view::{Context, Decider, Decision, Delta, Pod, Readiness, View};

use crate::MAX_WRITES;

/// How long a missing node has to register again.
const ORPHAN_SECONDS: i64 = 40;
const MAX_FINISHED: usize = 12_500;

#[derive(Default)]
pub struct PodCollector {
    orphaned_at: BTreeMap<Key, Time>,
    /// Oldest first.
    finished: BTreeSet<(Time, Key)>,
}

#[derive(PartialEq)]
enum Plight {
    Orphaned,
    /// It is being deleted, and no node will confirm that.
    Stranded,
}

fn plight(view: &View, pod: &Pod) -> Option<Plight> {
    let Some(name) = &pod.node else { return pod.is_deleting().then_some(Plight::Stranded) };
    let Some(node) = view.node(name) else { return Some(Plight::Orphaned) };
    let is_out_of_service = || node.taints.iter().any(|taint| taint.key == taint_key::OUT_OF_SERVICE);
    (pod.is_deleting() && node.readiness != Readiness::Ready && is_out_of_service()).then_some(Plight::Stranded)
}

/// The key under which the surplus of finished pods is decided.
fn all_pods() -> Key {
    Key::new(PODS, "", "")
}

impl Decider for PodCollector {
    fn name(&self) -> &'static str {
        "pod-garbage-collector"
    }

    fn observe(&mut self, view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let key = delta.key();
        let mut consider = |key: &Key| match view.pod(key).and_then(|pod| plight(view, pod)) {
            Some(_) => due.push(key.clone()),
            None => drop(self.orphaned_at.remove(key)),
        };
        if delta.node.before != delta.node.after {
            view.pods_on(&key.name).for_each(|pod| consider(&pod.key));
        } else if key.resource == PODS {
            consider(key);
            let entry = |pod: &Pod| (pod.is_finished() && !pod.is_deleting()).then(|| (pod.created, pod.key.clone()));
            delta.pod.before.as_deref().and_then(entry).map(|entry| self.finished.remove(&entry));
            self.finished.extend(delta.pod.after.as_deref().and_then(entry));
            due.extend((self.finished.len() > MAX_FINISHED).then(all_pods));
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let (view, mut decision) = (context.view, Decision::default());
        if *key == all_pods() {
            let surplus = self.finished.iter().take(self.finished.len().saturating_sub(MAX_FINISHED).min(MAX_WRITES));
            return surplus.filter_map(|(_, key)| view.get(key)).map(|pod| Write::delete(pod)).collect();
        }
        let Some((pod, plight)) = view.pod(key).and_then(|pod| Some((pod, plight(view, pod)?))) else {
            return decision;
        };
        if plight == Plight::Orphaned {
            let until = self.orphaned_at.entry(key.clone()).or_insert(context.now).plus_seconds(ORPHAN_SECONDS);
            if context.now < until {
                decision.wake_by(until);
                return decision;
            }
        }
        let mut value = pod.content();
        // Its owner learns how it ended before it goes, as it would from a node.
        if !pod.is_finished() {
            value["status"].set("phase", "Failed");
            if plight == Plight::Orphaned {
                Condition::new("DisruptionTarget", true, "DeletionByPodGC", "PodGC: node no longer exists")
                    .set_in(&mut value["status"], context.now);
            }
            decision.write(Write::update(pod, value).through("status"));
        } else if value["metadata"]["deletionGracePeriodSeconds"] != 0 {
            decision.write(Write::delete_with(pod, DeleteOptions::of(pod).at_once()));
        }
        decision
    }
}

//! Keeps one pod, with its claims, for each ordinal of a StatefulSet.

mod claims;
mod identity;
mod order;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use berth_api::resource::{CONTROLLER_REVISIONS, PERSISTENT_VOLUME_CLAIMS, PODS, STATEFUL_SETS};
use berth_api::{JsonExt, Key, Object, Time, Write};
use berth_view::{Context, Decider, Decision, Delta, Pod, View};
use serde_json::Value;

use super::history::{History, Revision, tag_of};
use super::{matters_to_set, refusal};
use crate::claim::{self, Selectors};
use crate::pods::{self, Availability};
use identity::ordinal_in;

#[derive(Default)]
pub struct StatefulSets {
    selectors: Selectors,
}

/// A StatefulSet and what it owns, decoded.
struct Set<'a> {
    view: &'a View,
    object: &'a Arc<Object>,
    value: &'a Value,
    history: History<'a>,
    /// The ordinals that should have a pod.
    wanted: Range<i64>,
    pods: BTreeMap<i64, &'a Pod>,
    availability: Availability,
    now: Time,
}

impl Decider for StatefulSets {
    fn name(&self) -> &'static str {
        "statefulset-controller"
    }

    fn observe(&mut self, _view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let key = delta.key();
        let stem = key.name.rsplit_once('-').map_or("", |(stem, _)| stem);
        let named = |name: &str| Some(key.sibling(STATEFUL_SETS, name)).filter(|set| self.selectors.get(set).is_some());
        match key.resource.as_str() {
            STATEFUL_SETS => {
                self.selectors.observe(&delta.change);
                due.push(key.clone());
            }
            CONTROLLER_REVISIONS => self.selectors.concerned(STATEFUL_SETS, &delta.change, due),
            // By name as well, since a set waits for a stranger that has the name of one of its pods.
            PODS if matters_to_set(delta) => {
                due.extend(named(stem));
                due.extend(delta.change.object.controller().and_then(|owner| named(&owner.name)));
            }
            // The names of both the template and the set may have dashes.
            PERSISTENT_VOLUME_CLAIMS => {
                due.extend(stem.match_indices('-').filter_map(|(at, _)| named(&stem[at + 1..])))
            }
            _ => {}
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let view = context.view;
        let (Some(object), Some(selector)) = (view.get(key), self.selectors.get(key)) else {
            return Decision::default();
        };
        let belongs = |pod: &Object| ordinal_in(object, pod).is_some() && selector.matches(&pod.labels);
        if let Some(decision) = claim::settle_by(view, object, PODS, belongs) {
            return decision;
        }
        let value = object.content();
        let decision = match History::of(view, object, &value, selector) {
            Ok(history) => Set::new(object, &value, history, context).decide(pods::most_writes(context)),
            Err(first) => first,
        };
        refusal::explain(decision, object, context)
    }
}

impl<'a> Set<'a> {
    fn new(object: &'a Arc<Object>, value: &'a Value, history: History<'a>, context: &Context<'a>) -> Self {
        let (view, now, start) = (context.view, context.now, value["spec"]["ordinals"]["start"].int());
        let pods = pods::of(view, object).filter_map(|pod| Some((ordinal_in(object, pod)?, pod))).collect();
        let wanted = start..start + value["spec"]["replicas"].int();
        Self { view, object, value, history, wanted, pods, availability: Availability::of(value, now), now }
    }

    fn decide(&self, most_writes: usize) -> Decision {
        let mut decision = Decision::default();
        if !pods::is_frozen(self.view, self.object) {
            // A pod must own the claims that go with it before it is deleted.
            self.assign_claims(&mut decision);
            if decision.steps.is_empty() {
                self.advance(most_writes, &mut decision);
            }
            let in_use = self.pods.values().map(|pod| tag_of(pod)).chain([self.current().tag]);
            self.history.prune(self.value, in_use, &mut decision);
        }
        self.availability.watch(self.pods.values().copied(), &mut decision);
        let status = self.status();
        if status != self.value["status"] {
            decision.write(Write::update_status(self.object, self.value.clone(), status));
        }
        decision
    }

    /// The revision that the last finished rollout led to.
    fn current(&self) -> &Revision<'a> {
        self.history.find(self.value["status"]["currentRevision"].text()).unwrap_or(&self.history.latest)
    }

    fn count(&self, test: impl Fn(&Pod) -> bool) -> i64 {
        self.pods.values().filter(|pod| !pod.is_deleting() && test(pod)).count() as i64
    }

    fn status(&self) -> Value {
        let (all, latest) = (self.pods.len() as i64, &self.history.latest);
        let (ready, updated) = (self.count(Pod::is_healthy), self.count(|pod| self.history.is_updated(pod)));
        let is_rolled_out = [all, ready, updated] == [self.wanted.end - self.wanted.start; 3];
        let current = if is_rolled_out { latest } else { self.current() };
        let of_current = if current.tag == latest.tag { updated } else { self.count(|pod| tag_of(pod) == current.tag) };

        let mut status = self.value["status"].clone();
        status.set("replicas", all);
        status.set_count("readyReplicas", ready);
        status.set("availableReplicas", self.count(|pod| self.availability.includes(pod)));
        status.set_count("currentReplicas", of_current);
        status.set_count("updatedReplicas", updated);
        status.set("currentRevision", current.tag);
        status.set("updateRevision", latest.tag);
        status.or_set("collisionCount", 0);
        status.set_count("observedGeneration", self.object.generation);
        status
    }
}

//! Rolls a Deployment from its old ReplicaSets to the one that has its template.

mod sets;
mod sizes;
mod status;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_api::resource::{DEPLOYMENTS, PODS, REPLICA_SETS};
use berth_api::{JsonExt, Key, Notice, Object, Write};
use berth_view::{Context, Decider, Decision, Delta, REVISION, View, Wait};
use serde_json::Value;
use smol_str::SmolStr;

use crate::claim::{self, Selectors};
use sets::Set;

#[derive(Default)]
pub struct Deployments {
    selectors: Selectors,
    touches: BTreeMap<Key, BTreeSet<Touch>>,
}

/// A write that keeps a set's size. Each is made once, since a webhook may undo it every time.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Touch {
    /// Of the Deployment.
    generation: i64,
    set_uid: SmolStr,
    revision: SmolStr,
}

/// A Deployment and its ReplicaSets, decoded.
struct Rollout<'a> {
    object: &'a Arc<Object>,
    value: Value,
    replicas: i64,
    max_surge: i64,
    max_unavailable: i64,
    /// The set that has the current template.
    new: Option<Set<'a>>,
    /// Oldest first.
    old: Vec<Set<'a>>,
}

impl Decider for Deployments {
    fn name(&self) -> &'static str {
        "deployment-controller"
    }

    fn observe(&mut self, view: &View, delta: &Delta, due: &mut Vec<Key>) {
        match delta.key().resource.as_str() {
            DEPLOYMENTS => {
                self.selectors.observe(&delta.change);
                due.push(delta.key().clone());
            }
            REPLICA_SETS => self.selectors.concerned(DEPLOYMENTS, &delta.change, due),
            // Recreate waits for the last old pod, which its ReplicaSet has long stopped counting.
            PODS if delta.pod.after.as_ref().is_none_or(|pod| pod.is_finished()) => {
                let set = delta
                    .change
                    .object
                    .controller()
                    .and_then(|owner| view.get(&delta.key().sibling(REPLICA_SETS, owner.name.clone())));
                due.extend(
                    set.and_then(|set| set.controller())
                        .map(|owner| delta.key().sibling(DEPLOYMENTS, owner.name.clone())),
                );
            }
            _ => {}
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let view = context.view;
        let mut touches = self.touches.remove(key).unwrap_or_default();
        let (Some(object), Some(selector)) = (view.get(key), self.selectors.get(key)) else {
            return Decision::default();
        };
        if let Some(decision) = claim::settle(view, object, selector, REPLICA_SETS) {
            return decision;
        }
        touches.retain(|touch| touch.generation == object.generation);
        let rollout = Rollout::new(view, object);
        let mut decision = Decision::default();
        let mut updated = rollout.value.clone();
        if !object.is_deleting() && view.get(&Key::namespace(key.namespace.clone())).is_some_and(|it| !it.is_deleting())
        {
            rollout.advance(view, &mut updated, &mut touches, &mut decision);
        }
        if !touches.is_empty() {
            self.touches.insert(key.clone(), touches);
        }
        if let Some(new) = &rollout.new {
            updated["metadata"]["annotations"].set(REVISION, rollout.revision_of(new).to_string());
        }
        rollout.report(&mut updated["status"], context, &mut decision);
        if updated != rollout.value {
            decision.write(Write::update(object, updated).through("status"));
        }
        decision
    }

    fn failed(&mut self, key: &Key, _due: &mut Vec<Key>) {
        self.touches.remove(key);
    }
}

impl<'a> Rollout<'a> {
    fn new(view: &'a View, object: &'a Arc<Object>) -> Self {
        let value = object.content();
        let mut old: Vec<_> = claim::controlled_by(view, object, REPLICA_SETS).map(Set::new).collect();
        old.sort_by_key(|set| (set.revision, set.object.created));
        let new = sets::position_of_current(&old, &object.key, &value).map(|index| old.remove(index));

        let (replicas, rolling) = (value["spec"]["replicas"].int(), &value["spec"]["strategy"]["rollingUpdate"]);
        let max_surge = rolling["maxSurge"].scaled(replicas, true).unwrap_or(0);
        // Both can round to zero, which would stop the rollout for good.
        let least_unavailable = i64::from(max_surge == 0 && !rolling.is_null());
        let max_unavailable =
            rolling["maxUnavailable"].scaled(replicas, false).unwrap_or(0).max(least_unavailable).min(replicas);
        Self { object, value, replicas, max_surge, max_unavailable, new, old }
    }

    fn sets(&self) -> impl Iterator<Item = &Set<'a>> + Clone {
        self.old.iter().chain(&self.new)
    }

    fn is_paused(&self) -> bool {
        self.value["spec"]["paused"].flag()
    }

    fn advance(&self, view: &View, updated: &mut Value, touches: &mut BTreeSet<Touch>, decision: &mut Decision) {
        let sizes = self.sizes(view, &mut decision.waits);
        for (set, size) in self.old.iter().zip(sizes.old) {
            self.resize(set, self.sized(set.value.clone(), size), touches, decision);
        }
        match (&self.new, sizes.new) {
            (Some(set), Some(size)) => self.resize(set, self.sized(self.as_current(set), size), touches, decision),
            (None, Some(size)) => {
                let (key, set) = self.new_set();
                if view.get(&key).is_some() {
                    let collisions = updated["status"]["collisionCount"].int();
                    updated["status"].set("collisionCount", collisions + 1);
                } else {
                    let notice = self.scaling_notice(&key, 0, size);
                    decision.write_and_tell(Write::create(key, self.sized(set, size)), notice);
                }
            }
            (_, None) => {}
        }
        if decision.steps.is_empty() && (self.is_complete() || self.is_paused()) {
            self.expired_history().for_each(|set| decision.write(Write::delete(set.object)));
        } else if decision.steps.is_empty() && decision.waits.is_empty() {
            let available = self.sets().map(|set| set.available).sum();
            decision.waits.push(Wait::Availability { available, needed: self.replicas - self.max_unavailable });
        }
    }

    fn resize(&self, set: &Set, wanted: Value, touches: &mut BTreeSet<Touch>, decision: &mut Decision) {
        let size = wanted["spec"]["replicas"].int();
        if size != set.size {
            decision.write_and_tell(
                Write::update(set.object, wanted),
                self.scaling_notice(&set.object.key, set.size, size),
            );
        } else if wanted != set.value {
            let revision = wanted["metadata"]["annotations"][REVISION].text().into();
            if touches.insert(Touch { generation: self.object.generation, set_uid: set.object.uid.clone(), revision }) {
                decision.write(Write::update(set.object, wanted));
            }
        }
    }

    fn scaling_notice(&self, set: &Key, from: i64, to: i64) -> Notice {
        let direction = if to < from { "down" } else { "up" };
        Notice::normal(
            self.object,
            "ScalingReplicaSet",
            format!("Scaled {direction} replica set {} from {from} to {to}", set.name),
        )
    }

    fn expired_history(&self) -> impl Iterator<Item = &Set<'a>> {
        let kept = self.old.iter().filter(|set| !set.object.is_deleting());
        let excess = kept.clone().count().saturating_sub(self.value["spec"]["revisionHistoryLimit"].int() as usize);
        kept.take(excess).filter(|set| set.size == 0 && set.is_settled())
    }
}

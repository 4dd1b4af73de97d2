//! Chooses a node for each pod. `docs/placement.md` gives the rules.

mod choose;
mod fit;
mod fleet;
mod neighbours;
mod preempt;
mod screen;
mod writes;

use std::collections::BTreeSet;

use berth_api::Key;
use berth_api::resource::NAMESPACES;
use berth_view::{Context, Decider, Decision, Delta, Pod, Rejection, Transition, View, Wait};

use choose::{Chooser, Misfit};
use fleet::{Fleet, Nomination};

const NAME: &str = "default-scheduler";

#[derive(Default)]
pub struct Scheduler {
    fleet: Fleet,
    chooser: Chooser,
    /// Pods that fit nowhere.
    parked: BTreeSet<Key>,
    /// Those of them that the arrival of another pod could help.
    awaiting_arrival: BTreeSet<Key>,
}

fn needs_node(pod: &Pod) -> bool {
    pod.node.is_none() && !pod.gated && pod.is_active() && pod.shape.scheduler == NAME
}

impl Decider for Scheduler {
    fn name(&self) -> &'static str {
        NAME
    }

    fn observe(&mut self, _view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let (key, change) = (delta.key(), &delta.change);
        if delta.node.before != delta.node.after {
            self.fleet.set_node(&key.name, delta.node.after.clone());
            self.unpark_all(due);
        } else if key.resource == NAMESPACES {
            if self.fleet.set_namespace(&key.name, Some(&change.object.labels).filter(|_| !change.removed)) {
                self.unpark_all(due);
            }
        } else if delta.pod.iter().next().is_some() {
            self.observe_pod(key, &delta.pod, due);
        }
        // Room that was reserved may be free now, or taken by a pod of higher priority.
        if self.fleet.take_nominations_changed() {
            self.unpark_all(due);
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let mut decision = Decision::default();
        self.unpark(key);
        let Some(pod) = context.view.pod(key).filter(|pod| needs_node(pod) && !self.fleet.has(key)) else {
            return decision;
        };
        match self.chooser.choose(&mut self.fleet, context.view, pod) {
            Ok(node) => {
                // It counts as placed from now on, so that the next pod sees it.
                self.fleet.place(pod, &node);
                writes::bind(pod, &node, &mut decision);
            }
            Err(Misfit { rejections, nomination }) => {
                self.park(pod, rejections.0.values());
                writes::explain(pod, &rejections, nomination.as_ref(), context.now, &mut decision);
                nomination.iter().for_each(|nomination| writes::preempt(nomination, context.now, &mut decision));
                decision.waits.push(Wait::Unschedulable(rejections));
                decision.waits.extend(nomination.iter().map(|it| Wait::Preemption { node: it.node.clone() }));
                self.fleet.nominate(key, nomination);
            }
        }
        decision
    }

    fn priority(&self, view: &View, key: &Key) -> i32 {
        view.pod(key).map_or(0, |pod| pod.shape.priority)
    }

    fn failed(&mut self, key: &Key, due: &mut Vec<Key>) {
        if self.fleet.is_unconfirmed(key) {
            self.fleet.release(key);
            self.unpark_all(due);
        }
    }
}

impl Scheduler {
    fn observe_pod(&mut self, key: &Key, Transition { before, after }: &Transition<Pod>, due: &mut Vec<Key>) {
        if let Some(pod) = after.as_ref().filter(|pod| needs_node(pod)) {
            // After a restart, the nomination comes from the pod.
            if let Some(node) = pod.nominated.clone().filter(|_| before.is_none() && !self.fleet.has(key)) {
                self.fleet.nominate(key, Some(Nomination { pod: pod.clone(), node, victims: Vec::new() }));
            }
            return due.push(key.clone());
        }
        self.unpark(key);
        self.fleet.nominate(key, None);
        let running = after.as_ref().filter(|pod| !pod.is_finished());
        let Some((pod, node)) = running.and_then(|pod| Some((pod, pod.node.as_ref()?))) else {
            if self.fleet.release(key) {
                self.unpark_all(due);
            }
            return;
        };
        if self.fleet.place(pod, node) {
            self.unpark_all(due);
        } else if before.as_ref().is_none_or(|before| before.node.is_none()) {
            due.extend(std::mem::take(&mut self.awaiting_arrival));
        }
        if pod.targeted {
            due.extend(self.fleet.nominations.values().filter(|it| it.node == *node).map(|it| it.pod.key.clone()));
        }
    }

    fn park<'a>(&mut self, pod: &Pod, mut rejections: impl Iterator<Item = &'a Rejection>) {
        self.parked.insert(pod.key.clone());
        // A pod whose binding is in flight can be a victim only once it has arrived.
        if self.fleet.could_preempt(&pod.shape)
            || rejections.any(|rejection| matches!(rejection, Rejection::PodAffinity | Rejection::Spread(_)))
        {
            self.awaiting_arrival.insert(pod.key.clone());
        }
    }

    fn unpark(&mut self, key: &Key) {
        self.parked.remove(key);
        self.awaiting_arrival.remove(key);
    }

    fn unpark_all(&mut self, due: &mut Vec<Key>) {
        self.awaiting_arrival.clear();
        due.extend(std::mem::take(&mut self.parked));
    }
}

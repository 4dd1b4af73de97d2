//! Chooses a node for each pod. `docs/placement.md` gives the rules.

mod choose;
mod fit;
mod fleet;
mod neighbours;
mod preempt;
mod related;
mod screen;
mod upstream;
mod volumes;
mod writes;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_api::resource::{NAMESPACES, PERSISTENT_VOLUME_CLAIMS};
use berth_api::{Key, Time};
use berth_view::storage::Claim;
use berth_view::{Context, Decider, Decision, Delta, Pod, Rejection, Transition, View, Wait};
use smol_str::SmolStr;

use choose::{Chooser, Misfit};
use fleet::{Fleet, Nomination};
use volumes::{Needs, Storage};

const NAME: &str = "default-scheduler";

#[derive(Default)]
pub struct Scheduler {
    fleet: Fleet,
    chooser: Chooser,
    storage: Storage,
    /// The nodes where pods count as placed while their claims get volumes.
    held: BTreeMap<Key, SmolStr>,
    /// One of those pods has given up its node.
    has_let_go: bool,
    /// Pods that fit nowhere, or are held.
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
        } else if key.resource == PERSISTENT_VOLUME_CLAIMS {
            self.fleet.set_claim(key, !change.removed && Claim::of(&change.object).is_for_one_pod());
        }
        self.storage.observe(delta, due);
        // Room that was reserved may be free now, or taken by a pod of higher priority.
        if self.fleet.take_nominations_changed() | std::mem::take(&mut self.has_let_go) {
            self.unpark_all(due);
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        self.unpark(key);
        let held = self.held.remove(key);
        if held.is_some() {
            self.fleet.release(key);
        }
        let Some(pod) = context.view.pod(key).filter(|pod| needs_node(pod) && !self.fleet.has(key)) else {
            return Decision::default();
        };
        let needs = self.storage.needs(pod, context.view).map_err(|why| Misfit::everywhere(&self.fleet, &why));
        let choice = needs.and_then(|needs| Ok((self.chooser.choose(&mut self.fleet, context, pod, &needs)?, needs)));
        self.has_let_go |= held.is_some_and(|held| !choice.as_ref().is_ok_and(|(node, _)| *node == held));
        match choice {
            Ok((node, needs)) => self.settle_on(node, pod, &needs, context.view),
            Err(misfit) => self.turn_down(pod, misfit, context.now),
        }
    }

    fn priority(&self, view: &View, key: &Key) -> i32 {
        view.pod(key).map_or(0, |pod| pod.shape.priority)
    }

    fn failed(&mut self, key: &Key, due: &mut Vec<Key>) {
        let was_promised = self.storage.stock.withdraw(key);
        let was_placed = self.fleet.is_unconfirmed(key) && self.fleet.release(key);
        self.held.remove(key);
        if was_promised || was_placed {
            self.unpark_all(due);
        }
    }
}

impl Scheduler {
    fn settle_on(&mut self, node: SmolStr, pod: &Arc<Pod>, needs: &Needs, view: &View) -> Decision {
        // It counts as placed from now on, so that the next pod sees it.
        self.fleet.place(pod, &node);
        if let Some(decision) = view.node(&node).and_then(|it| needs.arrange(&pod.key, it, &mut self.storage.stock)) {
            self.parked.insert(pod.key.clone());
            self.held.insert(pod.key.clone(), node);
            return decision;
        }
        let mut decision = Decision::default();
        writes::bind(pod, &node, &mut decision);
        decision
    }

    fn turn_down(&mut self, pod: &Pod, Misfit { rejections, nomination }: Misfit, now: Time) -> Decision {
        let mut decision = Decision::default();
        self.park(pod, rejections.0.values());
        writes::explain(pod, &rejections, nomination.as_ref(), now, &mut decision);
        nomination.iter().for_each(|nomination| writes::preempt(nomination, now, &mut decision));
        decision.waits.push(Wait::Unschedulable(rejections));
        decision.waits.extend(nomination.iter().map(|it| Wait::Preemption { node: it.node.clone() }));
        self.fleet.nominate(&pod.key, nomination);
        decision
    }

    fn observe_pod(&mut self, key: &Key, Transition { before, after }: &Transition<Pod>, due: &mut Vec<Key>) {
        before.iter().for_each(|pod| self.storage.set_waiting(pod, false));
        if let Some(pod) = after.as_ref().filter(|pod| needs_node(pod)) {
            self.storage.set_waiting(pod, true);
            // After a restart, the nomination comes from the pod.
            if let Some(node) = pod.nominated.clone().filter(|_| before.is_none() && !self.fleet.has(key)) {
                self.fleet.nominate(key, Some(Nomination { pod: pod.clone(), node, victims: Vec::new() }));
            }
            return due.push(key.clone());
        }
        self.unpark(key);
        self.held.remove(key);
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

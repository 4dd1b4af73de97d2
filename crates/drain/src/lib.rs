//! Empties nodes. `docs/eviction.md` gives the rules. No I/O.
//!
//! A `Drain` is a `Decider`. To read its `report` while a driver runs it, give the driver a `berth_view::Shared`. Every
//! write carries a guard and is safe to repeat, so the view may be stale, and its resources need not be in one order.

mod evict;
mod options;
mod report;
mod roster;
mod surge;

use std::collections::BTreeMap;

use berth_api::resource::{BUDGETS, DEPLOYMENTS, NODES, PODS, REPLICA_SETS};
use berth_api::{Key, Time, Write};
use berth_view::{Context, Decider, Decision, Delta, View};
use serde_json::json;
use smol_str::SmolStr;

pub use options::Options;
pub use report::{Departure, Exemption, Hold, Outcome, Report};
use roster::Roster;
use surge::Surges;
pub use surge::undo_surge;

/// On a node whose Machine is being deleted. Nothing may uncordon it.
pub const DELETING_TAINT: &str = "berth.dev/machine-deleting";

pub struct Drain {
    options: Options,
    /// Whether each node is cordoned, or gone.
    closed: BTreeMap<SmolStr, bool>,
    roster: Roster,
    surges: Surges,
    /// When a budget first held each pod that it holds now.
    held_since: BTreeMap<Key, Time>,
}

impl Drain {
    pub fn new(options: Options) -> Self {
        let closed = options.nodes.iter().map(|node| (node.clone(), false)).collect();
        Self { options, closed, roster: Roster::default(), surges: Surges::default(), held_since: BTreeMap::new() }
    }

    pub fn report(&self) -> &Report {
        &self.roster.report
    }

    /// `None` while there is something to do or to wait for.
    pub fn outcome(&self, now: Time) -> Option<Outcome> {
        let waiting = &self.report().waiting;
        let is_settled = self.closed.values().all(|closed| *closed) && self.surges.are_undone();
        if is_settled && waiting.is_empty() {
            Some(Outcome::Drained)
        } else if is_settled && (self.roster.lacks_consent() || waiting.values().all(Hold::is_final)) {
            Some(Outcome::Blocked)
        } else {
            self.is_out_of_time(now).then_some(Outcome::TimedOut)
        }
    }

    /// The Deployments that it may have scaled up. Whoever stops running it must apply `undo_surge` to each.
    pub fn surged(&self) -> Vec<Key> {
        self.surges.touched()
    }

    fn is_out_of_time(&self, now: Time) -> bool {
        self.options.deadline.is_some_and(|deadline| now >= deadline)
    }

    /// Like kubectl, it disturbs nothing while any pod needs a flag that was not given.
    fn may_disturb(&self, now: Time) -> bool {
        !self.is_out_of_time(now) && !self.roster.lacks_consent() && self.closed.values().all(|closed| *closed)
    }

    fn wake_namespace(&self, view: &View, namespace: &str, due: &mut Vec<Key>) {
        due.extend(self.unfinished(view).filter(|key| key.namespace == namespace));
    }

    /// Wakes the pods that it covers, and those that it held before it changed or went.
    fn wake_for_budget(&self, view: &View, budget: &Key, due: &mut Vec<Key>) {
        let waiting = &self.report().waiting;
        let selector = view.budget(budget).and_then(|it| it.spec.selector.as_ref());
        let covered = selector.into_iter().flat_map(|selector| view.pods_matching(&budget.namespace, selector));
        due.extend(covered.map(|pod| &pod.key).filter(|pod| waiting.contains_key(*pod)).cloned());
        let held =
            waiting.iter().filter(|(pod, hold)| hold.names_budget(&budget.name) && pod.namespace == budget.namespace);
        due.extend(held.map(|(pod, _)| pod.clone()));
    }

    /// The pods that must still go, and the Deployments that surge or may have to.
    fn unfinished<'a>(&'a self, view: &'a View) -> impl Iterator<Item = Key> + 'a {
        let pods = self.report().waiting.keys();
        let deployments =
            pods.clone().filter(|_| self.options.surge).filter_map(|pod| surge::deployment_of(view, view.get(pod)?));
        pods.chain(deployments.map(|deployment| &deployment.key)).cloned().chain(self.surges.touched())
    }

    fn cordon(&self, key: &Key, context: &Context) -> Decision {
        let is_open = self.closed.get(&key.name) == Some(&false) && !self.is_out_of_time(context.now);
        let node = context.view.get(key).filter(|_| is_open);
        node.map(|node| Write::amend(node, json!({"spec": {"unschedulable": true}}))).into_iter().collect()
    }
}

impl Decider for Drain {
    fn name(&self) -> &'static str {
        "berth-drain"
    }

    fn observe(&mut self, view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let key = delta.key();
        match key.resource.as_str() {
            NODES if delta.node.before != delta.node.after && self.closed.contains_key(&key.name) => {
                self.closed.insert(key.name.clone(), delta.node.after.as_ref().is_none_or(|node| node.cordoned));
                due.push(key.clone());
                due.extend(self.unfinished(view));
            }
            PODS => {
                let lacked_consent = self.roster.lacks_consent();
                self.roster.observe(&self.options, delta);
                if lacked_consent != self.roster.lacks_consent() {
                    due.extend(self.unfinished(view));
                }
                due.extend(self.report().waiting.contains_key(key).then(|| key.clone()));
                let object = &delta.change.object;
                if let Some(deployment) = self.options.surge.then(|| surge::deployment_of(view, object)).flatten() {
                    due.push(deployment.key.clone());
                    self.wake_namespace(view, &key.namespace, due);
                }
            }
            BUDGETS => self.wake_for_budget(view, key, due),
            DEPLOYMENTS | REPLICA_SETS if self.options.surge => {
                due.push(key.clone());
                self.wake_namespace(view, &key.namespace, due);
            }
            _ => {}
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        match key.resource.as_str() {
            NODES => self.cordon(key, context),
            PODS => self.move_pod(key, context),
            DEPLOYMENTS => self.size_deployment(key, context),
            _ => Decision::default(),
        }
    }
}

//! Keeps one pod of a DaemonSet on each node that it is for.

mod failures;
mod placement;
mod plan;

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::resource::{CONTROLLER_REVISIONS, DAEMON_SETS, NODES, PODS};
use berth_api::{JsonExt, Key, Object, Write};
use berth_view::{Context, Decider, Decision, Delta, Node, Pod, View};
use serde_json::Value;
use smol_str::SmolStr;

use super::history::{History, REVISION_LABEL, tag_of};
use super::{matters_to_set, refusal};
use crate::claim::{self, Selectors};
use crate::pods::{self, Availability};
use failures::Failures;
use placement::{Fit, Placement};

const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";

#[derive(Default)]
pub struct DaemonSets {
    selectors: Selectors,
    /// It has every set.
    failures: BTreeMap<Key, Failures>,
}

/// A DaemonSet and what it owns, decoded.
struct Set<'a> {
    object: &'a Arc<Object>,
    value: &'a Value,
    history: History<'a>,
    sites: BTreeMap<SmolStr, Site<'a>>,
    availability: Availability,
}

/// A node that has a pod of the set, or should.
struct Site<'a> {
    fit: Fit,
    /// Those that are bound first, and then the oldest.
    pods: Vec<&'a Pod>,
}

impl Decider for DaemonSets {
    fn name(&self) -> &'static str {
        "daemonset-controller"
    }

    fn observe(&mut self, _view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let key = delta.key();
        let traits = |node: &Option<Arc<Node>>| node.as_ref().map(|node| (node.labels.clone(), node.taints.clone()));
        match key.resource.as_str() {
            DAEMON_SETS if delta.change.removed => {
                self.selectors.observe(&delta.change);
                self.failures.remove(key);
            }
            DAEMON_SETS => {
                self.selectors.observe(&delta.change);
                self.failures.entry(key.clone()).or_default();
                due.push(key.clone());
            }
            CONTROLLER_REVISIONS => self.selectors.concerned(DAEMON_SETS, &delta.change, due),
            PODS if matters_to_set(delta) => self.selectors.concerned(DAEMON_SETS, &delta.change, due),
            NODES if traits(&delta.node.before) != traits(&delta.node.after) => {
                due.extend(self.failures.keys().cloned())
            }
            _ => {}
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let view = context.view;
        let (Some(object), Some(selector), Some(failures)) =
            (view.get(key), self.selectors.get(key), self.failures.get_mut(key))
        else {
            return Decision::default();
        };
        if let Some(decision) = claim::settle(view, object, selector, PODS) {
            return decision;
        }
        let value = object.content();
        let decision = match History::of(view, object, &value, selector) {
            Ok(history) => Set::new(object, &value, history, context).decide(failures, context),
            Err(first) => first,
        };
        refusal::explain(decision, object, context)
    }
}

impl<'a> Set<'a> {
    fn new(object: &'a Arc<Object>, value: &'a Value, history: History<'a>, context: &Context<'a>) -> Self {
        let (view, placement) = (context.view, Placement::of(&value["spec"]["template"]["spec"]));
        let nodes = view.list(NODES, "").filter_map(|node| view.node(&node.key.name));
        let site = |fit| Site { fit, pods: Vec::new() };
        let wanted = nodes.filter(|node| placement.fit(node) == Fit::Wanted);
        let mut sites: BTreeMap<_, _> = wanted.map(|node| (node.name.clone(), site(Fit::Wanted))).collect();
        let mut owned: Vec<_> = pods::of(view, object).collect();
        owned.sort_by_key(|pod| (pod.node.is_none(), pod.created));
        for pod in owned {
            let name = placement::node_of(pod);
            // A node that has gone may register again, and until then its pods are the pod collector's.
            let without_node = if pod.node.is_some() { Fit::Tolerated } else { Fit::Unwanted };
            let fit = view.node(&name).map_or(without_node, |node| placement.fit(node));
            sites.entry(name).or_insert(site(fit)).pods.push(pod);
        }
        Self { object, value, history, sites, availability: Availability::of(value, context.now) }
    }

    fn pods(&self) -> impl Iterator<Item = &'a Pod> {
        self.sites.values().flat_map(|site| site.pods.iter().copied())
    }

    fn wanted(&self) -> impl Iterator<Item = &Site<'a>> {
        self.sites.values().filter(|site| site.fit == Fit::Wanted)
    }

    fn decide(&self, failures: &mut Failures, context: &mut Context) -> Decision {
        let mut decision = Decision::default();
        if !pods::is_frozen(context.view, self.object) {
            let (plan, most) = (self.plan(), pods::most_writes(context));
            for node in plan.create.into_iter().take(most) {
                let write = pods::create_named_after(&self.object.key.name, self.object, self.new_pod(node), context);
                pods::add_step(&mut decision, self.object, write);
            }
            for pod in plan.delete.into_iter().take(most) {
                pods::add_step(&mut decision, self.object, Write::delete(pod));
            }
            decision.waits.extend(plan.wait);
            failures.clear_away(self.object, self.pods(), context.now, &mut decision);
            self.history.prune(self.value, self.pods().map(tag_of), &mut decision);
        }
        self.availability.watch(self.pods(), &mut decision);
        let status = self.status();
        if status != self.value["status"] {
            decision.write(Write::update_status(self.object, self.value.clone(), status));
        }
        decision
    }

    fn new_pod(&self, node: &str) -> Value {
        let mut pod = pods::from_template(self.object, &self.value["spec"]["template"]);
        let labels = &mut pod["metadata"]["labels"];
        labels.set(REVISION_LABEL, self.history.latest.tag);
        labels.set("pod-template-generation", self.value["metadata"]["annotations"][TEMPLATE_GENERATION].clone());
        placement::pin(&mut pod["spec"], node);
        pod
    }

    fn status(&self) -> Value {
        let count = |test: &dyn Fn(&Pod) -> bool| {
            let oldest = self.wanted().filter_map(|site| site.pods.iter().find(|pod| pod.is_active()));
            oldest.filter(|pod| test(pod)).count() as i64
        };
        let (desired, available) = (self.wanted().count() as i64, count(&|pod| self.availability.includes(pod)));
        let mut status = self.value["status"].clone();
        status.set("desiredNumberScheduled", desired);
        status.set("currentNumberScheduled", count(&|_| true));
        status.set("numberMisscheduled", self.sites.len() as i64 - desired);
        status.set("numberReady", count(&Pod::is_healthy));
        status.set_count("updatedNumberScheduled", count(&|pod| self.history.is_updated(pod)));
        status.set_count("numberAvailable", available);
        status.set_count("numberUnavailable", desired - available);
        status.set_count("observedGeneration", self.object.generation);
        status
    }
}

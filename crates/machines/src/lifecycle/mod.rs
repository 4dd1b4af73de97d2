//! Takes each Machine from its order to a linked node, and through its deletion.

mod drain;
mod ending;
mod link;
mod validation;

use std::collections::{BTreeMap, BTreeSet};

use berth_api::resource::{BUDGETS, MACHINES, NODES, PODS};
use berth_api::{Condition, JsonExt, Key, Notice, Time, Write, check_label_value, find_condition};
use berth_view::{Context, Decider, Decision, Delta, Readiness, View};
use serde_json::{Value, json};
use smol_str::SmolStr;

use crate::listed;
use crate::machine::condition::{DRAINABLE, INSTANCE_EXISTS, NODE_LINKED, READY, TERMINABLE};
use crate::machine::{ByNode, FINALIZER, Machine, node_name, reason};
use crate::refusals::Refusals;
use drain::NodeDrain;

/// Fields of `providerSpec.value`, with the labels that show them.
const SHOWN: [(&str, &str); 3] = [
    ("zone", "machine.openshift.io/zone"),
    ("region", "machine.openshift.io/region"),
    ("instanceType", "machine.openshift.io/instance-type"),
];
const STATE_ANNOTATION: &str = "machine.openshift.io/instance-state";
/// Reasons for not being ready that every Machine passes through.
const ROUTINE: [&str; 3] = ["InstanceNotCreated", "WaitingForNode", "Deleting"];

pub struct Lifecycle {
    providers: BTreeSet<String>,
    by_node: ByNode,
    /// By node name.
    drains: BTreeMap<SmolStr, NodeDrain>,
    refusals: Refusals,
}

impl Lifecycle {
    pub fn new(providers: BTreeSet<String>) -> Self {
        Self { providers, by_node: ByNode::default(), drains: BTreeMap::new(), refusals: Refusals::default() }
    }

    /// Returns why it is not ready, as a reason and a message.
    fn bring_up(&self, machine: &Machine, status: &mut Value, context: &Context, decision: &mut Decision) -> Unready {
        let now = context.now;
        if machine.order().is_none() {
            if let Err(problem) = validation::check(&machine.value["spec"], &self.providers) {
                return fail(status, reason::INVALID_CONFIGURATION, &problem);
            }
            status.set("providerStatus", json!({"nodeName": node_name(machine), "spec": machine.provider_spec()}));
            let message = format!("provider {} is creating its host", machine.provider_spec()["provider"].text());
            Condition::new(INSTANCE_EXISTS, false, "InstanceNotCreated", &message).set_in(status, now);
        }
        let instance = complaint(status, INSTANCE_EXISTS);
        if let Some((why, message)) = &instance
            && [reason::CREATE_ERROR, reason::INSTANCE_MISSING].contains(&why.as_str())
        {
            return fail(status, why, message);
        }
        status.unset("errorReason");
        status.unset("errorMessage");
        if machine.instance_id().is_none() {
            status.set("phase", "Provisioning");
            return instance;
        }
        link::link(machine, status, context, decision);
        status.set("phase", if status["nodeRef"].is_null() { "Provisioned" } else { "Running" });
        let name = node_name(machine);
        let unready = |how| Some(("NodeNotReady".into(), format!("its node {name} {how}")));
        let (why, symptom) = complaint(status, NODE_LINKED).or_else(|| match context.view.node(&name)?.readiness {
            Readiness::Ready => None,
            Readiness::Unknown => unready("has gone silent"),
            Readiness::NotReady | Readiness::Unreported => unready("is not ready"),
        })?;
        // The provider may know the cause.
        let state =
            machine.status()["providerStatus"]["instanceState"].as_str().filter(|it| !["", "running"].contains(it));
        let cause = instance.map(|(_, message)| message).or(state.map(|state| format!("its provider says: {state}")));
        Some((why, cause.map_or(symptom.clone(), |cause| format!("{symptom}; {cause}"))))
    }
}

type Unready = Option<(String, String)>;

impl Decider for Lifecycle {
    fn name(&self) -> &'static str {
        "machine-controller"
    }

    fn observe(&mut self, view: &View, delta: &Delta, due: &mut Vec<Key>) {
        due.extend(self.by_node.observe(view, delta).map(|machine| machine.key.clone()));
        let hosts = delta.pod.iter().filter_map(|pod| view.get(self.by_node.get(pod.node.as_ref()?)?));
        due.extend(hosts.filter(|machine| machine.is_deleting()).map(|machine| machine.key.clone()));
        match delta.key().resource.as_str() {
            MACHINES if delta.change.removed => {
                self.drains.remove(&node_name(&delta.change.object));
                self.refusals.forget(delta.key());
            }
            BUDGETS | NODES | PODS => {
                let affected = self.drains.iter_mut().filter_map(|(node, it)| it.observe(view, delta).then_some(node));
                due.extend(affected.filter_map(|node| self.by_node.get(node)).cloned());
            }
            _ => {}
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let Some(machine) = context.view.get(key).map(Machine::of) else { return Decision::default() };
        if machine.is_deleting() && !machine.has_finalizer() {
            return Decision::default();
        }
        if !machine.is_deleting()
            && let Some(write) = describe(&machine)
        {
            return write.into();
        }
        let (mut status, mut decision, now) = (machine.status().clone(), Decision::default(), context.now);
        let refusal = self.refusals.steady(key, context.refusal, now);
        let context = &mut Context { view: context.view, now, rng: context.rng, refusal: refusal.as_ref() };
        show_hooks(&machine, &mut status, now);
        let unready = if machine.is_deleting() {
            status.set("phase", "Deleting");
            let Some(wait) = self.end(&machine, &mut status, context, &mut decision) else { return decision };
            Some(("Deleting".into(), format!("it is being deleted: {wait}")))
        } else {
            self.bring_up(&machine, &mut status, context, &mut decision)
        };
        let (why, message) = unready.unwrap_or_default();
        Condition::new(READY, why.is_empty(), &why, &message).set_in(&mut status, now);
        if status != *machine.status() {
            status.set("lastUpdated", now);
            let phase = status["phase"].text();
            let notice = if !why.is_empty() && !ROUTINE.contains(&why.as_str()) {
                let is_news = machine.condition(READY)["reason"] != why;
                is_news.then(|| Notice::warning(&machine.object, "MachineNotReady", message))
            } else {
                let is_news = machine.status()["phase"] != phase;
                is_news.then(|| Notice::normal(&machine.object, "PhaseChanged", format!("The machine is {phase}")))
            };
            decision.steps.extend(machine.status_write(status).map(|write| berth_view::Step { write, notice }));
        }
        decision
    }
}

/// The reason and message of a condition, unless it holds.
fn complaint(status: &Value, kind: &str) -> Unready {
    let condition = Some(find_condition(status, kind)).filter(|condition| condition["status"] != "True")?;
    Some((condition["reason"].text().into(), condition["message"].text().into()))
}

fn fail(status: &mut Value, reason: &str, message: &str) -> Unready {
    status.set("phase", "Failed");
    status.set("errorReason", reason);
    status.set("errorMessage", message);
    Some((reason.into(), message.into()))
}

/// Gives it the finalizer, and the fields that its columns show, if any is missing.
fn describe(machine: &Machine) -> Option<Write> {
    let mut value = machine.value.clone();
    if !machine.has_finalizer() {
        value["metadata"].push_to("finalizers", FINALIZER);
    }
    for (field, label) in SHOWN {
        if let Some(text) = machine.provider_spec()[field].as_str().filter(|text| check_label_value(text).is_ok()) {
            value["metadata"]["labels"].set(label, text);
        }
    }
    if let Some(id) = machine.instance_id() {
        value["spec"].set("providerID", id);
        let state = machine.status()["providerStatus"]["instanceState"].text();
        value["metadata"]["annotations"].set(STATE_ANNOTATION, state);
    }
    (value != machine.value).then(|| Write::update(machine, value))
}

fn show_hooks(machine: &Machine, status: &mut Value, now: Time) {
    for (kind, stage) in [(DRAINABLE, "preDrain"), (TERMINABLE, "preTerminate")] {
        let named =
            |hook: &Value| format!("the {stage} hook {} of {} holds it", hook["name"].text(), hook["owner"].text());
        let message = listed(machine.hooks(stage).iter().map(named));
        let reason = if message.is_empty() { "" } else { "HookPresent" };
        Condition::new(kind, message.is_empty(), reason, &message).set_in(status, now);
    }
}

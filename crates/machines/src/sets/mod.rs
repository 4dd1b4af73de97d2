//! Keeps the Machines of a MachineSet at their number, and says why it is short.

mod members;
mod status;

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::resource::{MACHINE_SETS, MACHINES};
use berth_api::{Action, DeleteOptions, JsonExt, Key, Labels, Notice, Object, Selector, Write, generated_name};
use berth_view::{Context, Decider, Decision, Delta, View};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::machine::{FINALIZER, Machine, is_paused, reason};
use crate::refusals::Refusals;
use status::Hindrance;

/// The most Machines made or deleted in one decision. The rest follow in the next.
const MAX_WRITES: usize = 50;
const TEMPLATE_HASH: &str = "berth.dev/template-hash";

#[derive(Default)]
pub struct Sets {
    selectors: BTreeMap<Key, Selector>,
    refusals: Refusals,
}

impl Decider for Sets {
    fn name(&self) -> &'static str {
        "machineset-controller"
    }

    fn observe(&mut self, _view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let (key, change) = (delta.key(), &delta.change);
        if key.resource == MACHINE_SETS && change.removed {
            self.selectors.remove(key);
            self.refusals.forget(key);
        } else if key.resource == MACHINE_SETS {
            let selector = Selector::deserialize(&change.object.content()["spec"]["selector"]).unwrap_or_default();
            self.selectors.insert(key.clone(), selector);
            due.push(key.clone());
        } else if key.resource == MACHINES {
            for machine in change.states() {
                match machine.controller() {
                    Some(owner) => due.push(key.sibling(MACHINE_SETS, owner.name.clone())),
                    None => due.extend(self.selectors.keys().filter(|set| set.namespace == key.namespace).cloned()),
                }
            }
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let view = context.view;
        let (Some(set), Some(selector)) = (view.get(key), self.selectors.get(key)) else { return Decision::default() };
        let (value, namespace) = (set.content(), view.get(&Key::namespace(key.namespace.clone())));
        let machines: Vec<_> = members::of(view, set).map(Machine::of).collect();
        let labels = Labels::deserialize(&value["spec"]["template"]["metadata"]["labels"]).unwrap_or_default();

        let refusal = self.refusals.steady(key, context.refusal, context.now);
        let (mut decision, mut hindrance) = (Decision::default(), None);
        if !selector.matches(&labels) {
            hindrance = Some(Hindrance::SelectorMismatch);
        } else if is_paused(&value) {
            hindrance = Some(Hindrance::Paused);
        } else if !set.is_deleting() && namespace.is_some_and(|namespace| !namespace.is_deleting()) {
            decision = members::settle(view, set, selector).take(MAX_WRITES).collect();
            if decision.steps.is_empty() {
                decision = resize(set, &value["spec"], &machines, context);
            }
            let is_creating = decision.steps.iter().any(|step| matches!(step.write.action, Action::Create(_)));
            let refusal = refusal.as_ref().filter(|_| !decision.steps.is_empty());
            hindrance = refusal.map(|refusal| Hindrance::Refused { is_creating, answer: &refusal.message });
        }
        status::report(set, value, selector, &machines, hindrance, context.now, &mut decision);
        decision
    }
}

fn resize(set: &Arc<Object>, spec: &Value, machines: &[Machine], context: &mut Context) -> Decision {
    let (mut decision, template) = (Decision::default(), &spec["template"]);
    let active: Vec<_> = machines.iter().filter(|machine| !machine.is_deleting()).collect();
    let wanted = usize::try_from(spec["replicas"].int()).unwrap_or(0);
    // After a refusal, one tests the water.
    let most = if context.refusal.is_some() { 1 } else { MAX_WRITES };
    for _ in 0..wanted.saturating_sub(active.len()).min(most) {
        let name = generated_name(&format!("{}-", set.key.name), context.rng);
        let notice = Notice::normal(set, "SuccessfulCreate", format!("Created machine: {name}"));
        decision.write_and_tell(Write::create(set.key.sibling(MACHINES, name), from_template(set, template)), notice);
    }
    let mut victims = members::victims(&active, spec["deletePolicy"].text(), active.len().saturating_sub(wanted));
    if victims.is_empty() {
        let corrected = from_template(set, template);
        victims.extend(active.iter().filter(|it| was_refused(it) && is_outdated(it, &corrected["spec"])));
    }
    for victim in victims.into_iter().take(most) {
        let notice = Notice::normal(set, "SuccessfulDelete", format!("Deleted machine: {}", victim.key.name));
        decision.write_and_tell(Write::delete_with(victim, DeleteOptions::of_unchanged(victim)), notice);
    }
    decision
}

/// It never had a host, so a machine from a corrected template may take its place.
fn was_refused(machine: &Machine) -> bool {
    machine.status()["errorReason"] == reason::INVALID_CONFIGURATION
        || [reason::CREATE_ERROR, reason::CREATE_FAILED].contains(&machine.instance_reason())
}

/// By the template that it was made from, and not by its spec, which admission may have changed.
fn is_outdated(machine: &Machine, spec: &Value) -> bool {
    machine.value["metadata"]["annotations"][TEMPLATE_HASH] != hash(spec)
}

fn hash(spec: &Value) -> String {
    berth_api::hashed_suffix(spec.to_string(), 10)
}

fn from_template(set: &Object, template: &Value) -> Value {
    let mut metadata = json!({
        "generateName": format!("{}-", set.key.name),
        "ownerReferences": [set.as_controller()],
        "finalizers": [FINALIZER],
    });
    for field in ["labels", "annotations"] {
        metadata.set(field, template["metadata"][field].clone());
    }
    let mut spec = if template["spec"].is_object() { template["spec"].clone() } else { json!({}) };
    spec.unset("providerID");
    metadata["annotations"].set(TEMPLATE_HASH, hash(&spec));
    json!({"apiVersion": set.type_meta().0, "kind": "Machine", "metadata": metadata, "spec": spec})
}

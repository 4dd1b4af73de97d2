//! A MachineSet's counts, and which machine it lacks, in which zone, and why.

use std::sync::Arc;

use berth_api::{Condition, JsonExt, Notice, Object, Selector, Time, Write, find_condition};
use berth_view::{Decision, Step};
use serde_json::Value;

use crate::listed;
use crate::machine::condition::READY;
use crate::machine::{Machine, reason};

const MISMATCH: &str = "spec.selector does not match spec.template.metadata.labels";

/// Why a set does not change its size.
pub enum Hindrance<'a> {
    SelectorMismatch,
    Paused,
    Refused { is_creating: bool, answer: &'a str },
}

pub fn report(
    set: &Arc<Object>,
    value: Value,
    selector: &Selector,
    machines: &[Machine],
    hindrance: Option<Hindrance>,
    now: Time,
    decision: &mut Decision,
) {
    let (spec, mut status) = (&value["spec"], value["status"].clone());
    let active: Vec<_> = machines.iter().filter(|machine| !machine.is_deleting()).collect();
    count(&mut status, spec, &active, now, decision);
    status.set("observedGeneration", set.generation);
    status.set("labelSelector", Some(selector.to_string()).filter(|text| !text.is_empty()));
    let is_invalid = matches!(hindrance, Some(Hindrance::SelectorMismatch));
    status.set("errorReason", is_invalid.then_some(reason::INVALID_CONFIGURATION));
    status.set("errorMessage", is_invalid.then_some(MISMATCH));

    let said = find_condition(&value["status"], READY);
    let mut unready: Vec<_> = active.iter().filter(|machine| !machine.holds(READY)).collect();
    unready.sort_by_key(|machine| !machine.has_failed());
    let (wanted, has) = (spec["replicas"].int(), active.len() as i64);
    let (reason, message) = match hindrance {
        Some(Hindrance::SelectorMismatch) => (reason::INVALID_CONFIGURATION, MISMATCH.into()),
        Some(Hindrance::Paused) if wanted != has => ("Paused", format!("it is paused with {has} of {wanted} machines")),
        Some(Hindrance::Refused { is_creating, answer }) => {
            let (reason, verb) = if is_creating { ("FailedCreate", "created") } else { ("FailedDelete", "removed") };
            let zone = spec["template"]["spec"]["providerSpec"]["value"]["zone"].as_str();
            let zone = zone.map(|zone| format!(" in zone {zone}")).unwrap_or_default();
            (reason, format!("a machine{zone} cannot be {verb}: {answer}"))
        }
        _ if !unready.is_empty() => {
            ("MachinesNotReady", listed(unready.iter().map(|machine| machine.with_problem(machine.why_not_ready()))))
        }
        _ if wanted != has => ("Scaling", format!("it has {has} of {wanted} machines")),
        _ => ("", String::new()),
    };
    Condition::new(READY, reason.is_empty(), reason, &message).set_in(&mut status, now);
    if status != value["status"] {
        let is_news = match hindrance {
            // Each refusal names another machine.
            Some(Hindrance::Refused { .. }) => said["reason"] != reason,
            _ => said["message"] != message && (is_invalid || unready.iter().any(|it| it.has_failed())),
        };
        let notice = is_news.then(|| Notice::warning(set, reason, message));
        decision.steps.push(Step { write: Write::update_status(set, value, status), notice });
    }
}

fn count(status: &mut Value, spec: &Value, active: &[&Machine], now: Time, decision: &mut Decision) {
    let labels = &spec["template"]["metadata"]["labels"];
    let is_fully_labelled = |machine: &Machine| {
        labels.entries().all(|(key, it)| machine.labels.get(key).is_some_and(|own| own == it.text()))
    };
    let ready = active.iter().filter(|machine| machine.holds(READY));
    let available_from = |machine: &&Machine| match spec["minReadySeconds"].int() {
        0 => now,
        seconds => {
            let since = Time::of(&machine.condition(READY)["lastTransitionTime"]).unwrap_or(machine.created);
            since.end_of_second().plus_seconds(seconds)
        }
    };
    let (available, soon): (Vec<_>, Vec<_>) = ready.map(available_from).partition(|time| *time <= now);
    soon.iter().for_each(|time| decision.wake_by(*time));
    status.set("replicas", active.len());
    status.set_count("fullyLabeledReplicas", active.iter().filter(|it| is_fully_labelled(it)).count() as i64);
    status.set_count("readyReplicas", (available.len() + soon.len()) as i64);
    status.set_count("availableReplicas", available.len() as i64);
}

//! Deletes the unhealthy Machines of a MachineHealthCheck, for their sets to replace, unless there are too many.

mod diagnosis;

use berth_api::resource::{MACHINE_HEALTH_CHECKS, MACHINES};
use berth_api::{Condition, DeleteOptions, JsonExt, Key, Notice, Selector, Write, find_condition};
use berth_view::{Context, Decider, Decision, Delta, Step, View};
use serde::Deserialize;

use crate::listed;
use crate::machine::{ByNode, Machine, is_paused};
use diagnosis::diagnose;

const ALLOWED: &str = "RemediationAllowed";

#[derive(Default)]
pub struct HealthChecks {
    by_node: ByNode,
}

impl Decider for HealthChecks {
    fn name(&self) -> &'static str {
        "machinehealthcheck-controller"
    }

    fn observe(&mut self, view: &View, delta: &Delta, due: &mut Vec<Key>) {
        if delta.key().resource == MACHINE_HEALTH_CHECKS {
            due.push(delta.key().clone());
        } else if let Some(machine) = self.by_node.observe(view, delta) {
            due.extend(view.list(MACHINE_HEALTH_CHECKS, &machine.key.namespace).map(|check| check.key.clone()));
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let (view, now, mut decision) = (context.view, context.now, Decision::default());
        let Some(check) = view.get(key).filter(|check| !check.is_deleting()) else { return decision };
        let value = check.content();
        let (spec, mut status) = (&value["spec"], value["status"].clone());
        let selector = Selector::deserialize(&spec["selector"]).unwrap_or_default();
        let selected = view.list(MACHINES, &key.namespace).filter(|machine| selector.matches(&machine.labels));
        let machines: Vec<_> = selected.map(Machine::of).collect();
        // One whose time has not run out counts too, or the first of a lost zone would go before the rest were noticed.
        let ailing: Vec<_> = machines.iter().filter_map(|it| Some((it, diagnose(it, spec, view)?))).collect();
        let (expected, unhealthy) = (machines.len() as i64, ailing.len() as i64);
        let most = spec["maxUnhealthy"].scaled(expected, false).or_else(|| spec["maxUnhealthy"].text().parse().ok());
        let most = most.unwrap_or(0);

        let (reason, message) = if is_paused(&value) {
            ("Paused", "it is paused".into())
        } else if spec["remediationTemplate"].is_object() {
            (
                "UnsupportedRemediation",
                "berth can only delete machines; remove spec.remediationTemplate to allow that".into(),
            )
        } else if unhealthy > most {
            (
                "TooManyUnhealthy",
                format!("{unhealthy} of {expected} machines are not healthy, and maxUnhealthy allows {most}"),
            )
        } else {
            ("", String::new())
        };
        for (machine, ailment) in ailing.iter().filter(|_| reason.is_empty()) {
            match ailment.replace_at {
                Some(time) if time > now => decision.wake_by(time),
                Some(_) => decision.write_and_tell(
                    Write::delete_with(machine, DeleteOptions::of_unchanged(machine)),
                    Notice::warning(check, "MachineDeleted", machine.with_problem(&ailment.why)),
                ),
                None => {}
            }
        }

        status.set("expectedMachines", expected);
        status.set("currentHealthy", expected - unhealthy);
        status.set("remediationsAllowed", most.saturating_sub(unhealthy).max(0));
        Condition::new(ALLOWED, reason.is_empty(), reason, &message).set_in(&mut status, now);
        let names = listed(ailing.iter().map(|(machine, ailment)| machine.with_problem(&ailment.why)));
        let why = if names.is_empty() { "" } else { "MachinesNotHealthy" };
        Condition::new("MachinesHealthy", names.is_empty(), why, &names).set_in(&mut status, now);
        if status != value["status"] {
            let is_news = reason == "TooManyUnhealthy" && find_condition(&value["status"], ALLOWED)["reason"] != reason;
            let notice = is_news.then(|| Notice::warning(check, "RemediationRestricted", message));
            decision.steps.push(Step { write: Write::update_status(check, value, status), notice });
        }
        decision
    }
}

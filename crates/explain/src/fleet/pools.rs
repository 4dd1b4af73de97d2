//! MachineConfigPools, and the nodes that they update.

use berth_api::resource::NODES;
use berth_api::{JsonExt, Key, Selector};
use serde::Deserialize;
use serde_json::json;

use crate::inquiry::{Inquiry, Report, Subject};
use crate::words::{self, clip, count};
use crate::{Cause, Finding};

fn note<'s>(node: &'s Subject, name: &str) -> &'s str {
    node.annotation(&format!("machineconfiguration.openshift.io/{name}"))
}

impl Inquiry<'_> {
    pub fn pool(&mut self, subject: &Subject) -> Report {
        let status = subject.status();
        let state = format!(
            "has {} of {} updated",
            status["updatedMachineCount"].int(),
            count(status["machineCount"].int(), "node")
        );
        if let Some(failure) = subject.when("RenderDegraded", "True") {
            let finding = Finding::new(Cause::ConfigInvalid, clip(failure["message"].text()));
            return Report::new(
                "cannot render its configuration",
                [finding.fix("Correct or delete the MachineConfig that it names.")],
            );
        }
        let degraded = subject.when("NodeDegraded", "True").or(subject.when("Degraded", "True"));
        let is_behind = subject.when("Updated", "False").is_some()
            || status["updatedMachineCount"].int() < status["machineCount"].int();
        if !is_behind && degraded.is_none() {
            return Report::healthy(if status["machineCount"].int() == 0 { "has no nodes".into() } else { state });
        }
        let mut findings = Vec::new();
        if subject.spec()["paused"].flag() {
            let resume = subject.reference.merge(json!({"spec": {"paused": false}}));
            findings.push(Finding::new(Cause::Paused, "it is paused").fix_by("Resume it.", resume));
        }
        findings.extend(self.held_nodes(subject));
        if findings.is_empty() {
            let waits = status["waiting"]
                .items()
                .iter()
                .take(3)
                .map(|it| format!("node {}: {}", it["node"].text(), it["message"].text()));
            let updating = subject.when("Updating", "True");
            let finding = match degraded {
                Some(failure) => Finding::new(Cause::ConfigFailed, words::condition(failure))
                    .fix("Correct or delete the MachineConfig that was last changed."),
                None if updating.is_some() => {
                    Finding::new(Cause::InProgress, "its nodes are taking their turns").waiting_if(true)
                }
                None => Finding::new(Cause::UpdateHeld, words::condition(subject.condition("Updated"))).warning(),
            };
            findings.push(finding.citing(waits));
        }
        Report::new(state, findings)
    }

    /// The nodes that failed, cannot be drained, or use up `maxUnavailable` by being down.
    fn held_nodes(&mut self, pool: &Subject) -> Vec<Finding> {
        let Ok(selector) = Selector::deserialize(&pool.spec()["nodeSelector"]) else { return Vec::new() };
        let (view, own_prefix) = (self.view, format!("rendered-{}-", pool.key.name));
        let mut findings = Vec::new();
        let mut idle_cordons = Vec::new();
        for object in view.list(NODES, "").filter(|node| selector.matches(&node.labels)) {
            let Some(node) = self.subject(&object.key) else { continue };
            let desired = note(&node, "desiredConfig");
            // A node that several pools select belongs to one.
            if desired.starts_with("rendered-") && !desired.starts_with(&own_prefix) {
                continue;
            }
            let is_updating =
                desired != note(&node, "currentConfig") || !node.annotation("pool.berth.dev/turn").is_empty();
            let (held, mild): (Vec<_>, Vec<_>) =
                self.follow(&Key::node(node.key.name.clone())).into_iter().partition(Finding::holds_up);
            findings.extend(held.into_iter().filter(|it| it.cause != Cause::NodePressure));
            idle_cordons.extend(mild.into_iter().filter(|it| it.cause == Cause::NodeCordoned && !is_updating));
        }
        let allowed =
            pool.spec()["maxUnavailable"].scaled(pool.status()["machineCount"].int(), false).unwrap_or(1).max(1);
        if idle_cordons.len() as i64 >= allowed {
            let evidence = format!("a cordoned node counts against the pool's maxUnavailable of {allowed}");
            findings.extend(idle_cordons.into_iter().map(|it| it.verdict(crate::Verdict::Broken).citing([&evidence])));
        }
        findings
    }

    pub fn config_failure(&self, node: &Subject) -> Option<Finding> {
        let (cause, said) = match node.annotation("config.berth.dev/refusal") {
            "" if ["Degraded", "Unreconcilable"].contains(&note(node, "state")) => {
                (Cause::ConfigFailed, note(node, "reason"))
            }
            "" => return None,
            refusal => (Cause::ConfigInvalid, refusal),
        };
        let finding = Finding::new(cause, format!("it could not take its MachineConfig: {}", clip(said)));
        Some(finding.fix("Correct or delete the MachineConfig that was last changed, or repair what the node names."))
    }
}

//! Machines and MachineSets.

use berth_api::resource::{MACHINES, SIGNING_REQUESTS};
use berth_api::{JsonExt, Key};

use crate::inquiry::{Inquiry, Report, Subject};
use crate::words::{self, clip, count, list};
use crate::{Cause, Finding};

/// How long a host may take to become a node.
const BOOT_SECONDS: i64 = 600;

impl Inquiry<'_> {
    pub fn machine_set(&mut self, subject: &Subject) -> Report {
        let (wanted, ready) =
            (subject.spec()["replicas"].as_i64().unwrap_or(1), subject.status()["readyReplicas"].int());
        let view = self.view;
        let mut findings =
            Vec::from_iter(failure(subject).map(|finding| finding.fix("Correct spec.template or spec.selector.")));
        findings.extend(self.blockers(view.dependents(&subject.uid).map(|machine| &machine.key)));
        if findings.is_empty() && ready < wanted {
            findings.push(
                if subject.condition("Ready")["reason"] == "Paused" || subject.when("Paused", "True").is_some() {
                    Finding::new(Cause::Paused, "it is paused")
                        .citing([words::condition(subject.condition("Ready"))])
                        .fix("Remove what pauses it.")
                } else if let Some(complaint) = self.own_complaint(subject) {
                    complaint
                } else if self.knows(MACHINES, &subject.key.namespace) {
                    let warning = self.events.of(subject).warning().map(|event| event.line());
                    self.silent_controller("its controller has not made the rest", subject.created).citing(warning)
                } else {
                    Self::not_captured("its machines")
                },
            );
        }
        Report::new(format!("has {ready} of {} ready", count(wanted, "machine")), findings)
    }

    pub fn machine(&mut self, subject: &Subject) -> Report {
        let node = subject.status()["nodeRef"]["name"].as_str();
        if subject.is_deleting() {
            return Report::new("is being deleted", self.leaving_machine(subject, node));
        }
        if let Some(finding) = failure(subject) {
            let fix = "Correct its providerSpec, in its MachineSet if it has one. A failed Machine is not retried, so delete it.";
            return Report::new("has failed", [finding.fix_by(fix, subject.reference.kubectl("delete"))]);
        }
        let Some(node) = node else { return Report::new("has no node", [self.without_node_yet(subject)]) };
        if self.lacks(&Key::node(node)) {
            let finding = Finding::at(Cause::NodeMissing, self.refer(&Key::node(node)), "does not exist");
            return Report::new(
                "has lost its node",
                [finding.fix_by("Have the machine replaced.", subject.reference.kubectl("delete"))],
            );
        }
        match self.node_ailment(node) {
            Some(finding) => Report::new("is not ready", [finding]),
            None => Report::healthy(format!("runs as node {node}")),
        }
    }

    fn without_node_yet(&mut self, subject: &Subject) -> Finding {
        let history = self.events.of(subject);
        let exists = subject.condition("InstanceExists");
        let refusal = history
            .latest(&["FailedCreate"])
            .filter(|_| exists["status"] != "True")
            .map(|event| event.message.as_str());
        let recorded = Some(exists)
            .filter(|it| it["reason"] == "CreateFailed" || it["status"] == "Unknown")
            .map(|it| it["message"].text());
        if let Some(said) = recorded.or(refusal) {
            return Finding::new(Cause::MachineFailed, format!("its provider cannot make it: {}", clip(said)))
                .fix("Correct spec.providerSpec, or what the provider reports.");
        }
        let is_unanswered = |request: &&std::sync::Arc<berth_api::Object>| {
            let value = request.content();
            value["spec"]["signerName"].text().contains("kubelet") && value["status"]["conditions"].items().is_empty()
        };
        let requests: Vec<_> =
            self.view.list(SIGNING_REQUESTS, "").filter(is_unanswered).map(|it| &it.key.name).collect();
        let (reason, fix) = match subject.status()["phase"].text() {
            "Provisioned" | "Running" => (
                "its host exists, and has not joined",
                "Read the host's console, and check that it reaches the server.",
            ),
            _ => ("its provider has not made its host", "Check the machine controller and its provider."),
        };
        Finding::new(Cause::MachineWithoutNode, format!("{reason} in {}", self.age(subject.created)))
            .waiting_if(
                self.now < subject.created.plus_seconds(BOOT_SECONDS)
                    && subject.condition("Ready")["reason"] != "NodeRefused",
            )
            .citing(subject.when("Ready", "False").map(words::condition))
            .citing(
                (!requests.is_empty()).then(|| format!("the certificate request {} awaits approval", list(requests))),
            )
            .fix(fix)
    }

    fn leaving_machine(&mut self, subject: &Subject, node: Option<&str>) -> Vec<Finding> {
        let hook = |stage: &str| {
            let hook = subject.spec()["lifecycleHooks"][stage].items().first()?;
            let finding = Finding::new(
                Cause::LifecycleHook,
                format!("its {stage} hook {} has not been removed", hook["name"].text()),
            );
            Some(vec![finding.fix(format!(
                "Check {}, which owns it, or remove it from spec.lifecycleHooks.{stage}.",
                hook["owner"].text()
            ))])
        };
        let drain = |inquiry: &mut Self| {
            let key = Key::node(node.filter(|_| subject.when("Drained", "True").is_none())?);
            Some(inquiry.blockers([&key])).filter(|findings| !findings.is_empty())
        };
        hook("preDrain").or_else(|| drain(self)).or_else(|| hook("preTerminate")).unwrap_or_else(|| {
            let said = ["Drained", "InstanceExists"].map(|kind| words::condition(subject.condition(kind)));
            let finding = Finding::new(Cause::InProgress, "its host has yet to be drained and ended")
                .waiting_if(subject.deletion.is_some_and(|time| self.now < time.plus_seconds(BOOT_SECONDS)))
                .citing(said)
                .citing(self.events.of(subject).warning().map(|event| event.line()));
            vec![finding]
        })
    }
}

fn failure(subject: &Subject) -> Option<Finding> {
    let (status, is_failed) = (subject.status(), subject.status()["phase"] == "Failed");
    let said = status["errorMessage"]
        .as_str()
        .or(status["errorReason"].as_str())
        .or(is_failed.then_some("its provider gives no reason"))?;
    Some(Finding::new(Cause::MachineFailed, clip(said)))
}

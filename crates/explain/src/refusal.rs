//! Why the server refused to create a workload's pods. Berth words its refusals as Kubernetes does.

use berth_api::resource::*;
use berth_api::{JsonExt, Key};
use serde_json::Value;

use crate::inquiry::{Inquiry, Report, Subject};
use crate::words::{between, clip, kubectl_in, mentions, quoted};
use crate::{Cause, Finding};

impl Inquiry<'_> {
    /// The latest refusal of a workload that lacks `wanted` pods.
    pub fn refusal(&mut self, subject: &Subject, wanted: i64) -> Vec<Finding> {
        let history = self.events.of(subject);
        let latest = history.latest(&["FailedCreate"]);
        // A condition keeps its first message, and goes when pods can be made again. An Event just stays.
        let recorded = subject.when("ReplicaFailure", "True").map(|condition| condition["message"].text());
        let newest_pod = self.pods_of(subject).map(|pod| pod.created).max().unwrap_or_default();
        let current = latest.filter(|event| recorded.is_some() || event.time.plus_seconds(1) >= newest_pod);
        match current.map(|event| event.message.as_str()).or(recorded) {
            Some(message) => self.interpret(subject, message, wanted),
            None => Vec::new(),
        }
    }

    pub fn interpret(&mut self, subject: &Subject, message: &str, wanted: i64) -> Vec<Finding> {
        let said = message
            .split_once(" is forbidden: ")
            .map_or(message.trim_start_matches("Error creating: "), |(_, why)| why);
        let field = |path: &str| self.field(subject, path);
        let finding = if let Some(name) = between(said, "exceeded quota: ", ",") {
            self.exceeded(subject, name, said, wanted)
        } else if let Some((name, amounts)) =
            between(said, "failed quota: ", ":").zip(between(said, "must specify ", "\n"))
        {
            let quota = self.refer(&subject.key.sibling(RESOURCE_QUOTAS, name));
            Finding::at(
                Cause::QuotaNeedsRequests,
                quota,
                format!("admits only pods that state {}", amounts.replace(" for: ", " for container ")),
            )
            .fix(format!("Set that in {}.", field("containers[*].resources")))
            .fix("Give the namespace a LimitRange with defaults.")
        } else if let Some(name) = between(said, "serviceaccount \"", "\"").filter(|_| said.contains("not found")) {
            let key = subject.key.sibling(SERVICE_ACCOUNTS, name);
            let mut finding = self.missing(Cause::ServiceAccountMissing, &key, &field("serviceAccountName"));
            let command = format!("{} create serviceaccount {}", kubectl_in(&key.namespace), quoted(name));
            finding
                .fixes
                .iter_mut()
                .filter(|fix| fix.text.starts_with("Create"))
                .for_each(|fix| fix.command = Some(command.clone()));
            finding
        } else if let Some(name) = between(said, "no PriorityClass with name ", " ") {
            self.missing(
                Cause::PriorityClassMissing,
                &Key::new(PRIORITY_CLASSES, "", name),
                &field("priorityClassName"),
            )
        } else if let Some(name) = between(said, "RuntimeClass \"", "\"").filter(|_| said.contains("not found")) {
            self.missing(Cause::RuntimeClassMissing, &Key::new(RUNTIME_CLASSES, "", name), &field("runtimeClassName"))
        } else if let Some(level) = between(said, "violates PodSecurity \"", "\"") {
            let state = format!(
                "enforces the security level {level}, which forbids {}",
                between(said, "\": ", "\n").unwrap_or(said)
            );
            Finding::at(Cause::PodSecurityViolated, self.refer(&Key::namespace(subject.key.namespace.clone())), state)
                .fix("Change those fields in the pod template.")
                .fix("Lower the namespace's label pod-security.kubernetes.io/enforce.")
        } else if said.contains("security context constraint") {
            Finding::new(Cause::PodSecurityViolated, "no security context constraint admits them").citing([said]).fix(
                format!(
                    "Change {}, or let its service account use a constraint that allows it.",
                    field("securityContext")
                ),
            )
        } else if mentions(said, &["usage per container", "usage per pod", "ratio per "]) {
            let finding = match self.snapshot.list(LIMIT_RANGES, &subject.key.namespace) {
                [range] => Finding::at(
                    Cause::LimitRangeViolated,
                    self.refer(&range.key),
                    format!("refuses them: {}", clip(said)),
                ),
                _ => Finding::new(Cause::LimitRangeViolated, format!("a LimitRange refuses them: {}", clip(said))),
            };
            finding
                .fix(format!("Bring {} within the range, or widen the LimitRange.", field("containers[*].resources")))
        } else if let Some(name) = between(said, "failed calling webhook \"", "\"") {
            return self.unavailable_webhook(name, said);
        } else if mentions(said, &["denied the request", "denied request"]) {
            let webhook = between(said, "webhook \"", "\"").map(|name| format!("the webhook {name}"));
            let judge = webhook.or(between(said, "Policy '", "'").map(|name| format!("the policy {name}")));
            Finding::new(Cause::AdmissionDenied, format!("{} denies them", judge.unwrap_or("admission".into())))
                .citing([said])
                .fix("Change the pod template as the message asks, or exempt it from that rule.")
        } else {
            Finding::new(Cause::CreateRefused, format!("the server answers: {}", clip(said)))
                .fix("Correct what the message names.")
        };
        vec![finding]
    }

    fn unavailable_webhook(&mut self, name: &str, said: &str) -> Vec<Finding> {
        let view = self.view;
        let configurations =
            [VALIDATING_WEBHOOKS, MUTATING_WEBHOOKS].into_iter().flat_map(|resource| view.list(resource, ""));
        let mut named = configurations.filter_map(|object| {
            let hook = object.content()["webhooks"].items().iter().find(|hook| hook["name"] == name)?.clone();
            Some((&object.key, hook))
        });
        let state = format!("cannot call its webhook {name}");
        let Some((key, hook)) = named.next() else {
            let finding = Finding::new(Cause::WebhookUnavailable, format!("the server cannot call the webhook {name}"));
            return vec![finding.citing([said]).fix("Bring the webhook's server back.")];
        };
        let (configuration, behind) = (self.refer(key), self.behind_webhook(&hook));
        let mut finding = match behind.into_iter().next() {
            Some(finding) => finding.under(configuration.clone(), &state),
            None => Finding::at(Cause::WebhookUnavailable, configuration.clone(), state)
                .fix("Bring the webhook's server back."),
        };
        finding = finding.citing([between(said, &format!("{name}\": "), "\n").unwrap_or(said)]);
        vec![finding.fix_by("If the webhook is no longer wanted, unregister it.", configuration.kubectl("delete"))]
    }

    fn behind_webhook(&mut self, hook: &Value) -> Vec<Finding> {
        let Some(service) = hook["clientConfig"].get("service") else { return Vec::new() };
        self.backend(
            &Key::new(SERVICES, service["namespace"].text(), service["name"].text()),
            "the webhook's clientConfig.service",
        )
    }

    pub fn webhooks(&mut self, subject: &Subject) -> Report {
        let findings: Vec<_> =
            subject.value["webhooks"].items().iter().flat_map(|hook| self.behind_webhook(hook)).collect();
        Report::new(
            if findings.is_empty() { "names no Service that is down" } else { "cannot call a webhook" },
            findings,
        )
    }
}

//! Probes that fail.

use berth_api::{JsonExt, Time};
use serde_json::Value;

use super::Case;
use super::container::{Container, logs_command};
use crate::events::Event;
use crate::inquiry::Inquiry;
use crate::words::{list, mentions};
use crate::{Cause, Finding};

impl Inquiry<'_> {
    /// Why a running container is not ready.
    pub(super) fn failing_probe(&self, case: &Case, container: &Container, since: Time) -> Option<Finding> {
        if container.status["ready"].flag() {
            return None;
        }
        let is_starting = container.spec["startupProbe"].is_object() && !container.status["started"].flag();
        let kind = if is_starting { "startup" } else { "readiness" };
        let probe = container.spec.get(format!("{kind}Probe"))?;
        let (delay, period) = (probe["initialDelaySeconds"].int(), probe["periodSeconds"].as_i64().unwrap_or(10));
        let allowance = delay.saturating_add(period.saturating_mul(probe["failureThreshold"].as_i64().unwrap_or(3)));
        if self.now < since.plus_seconds(delay) {
            let field = self.field(case.subject, &format!("{}.{kind}Probe.initialDelaySeconds", container.path));
            let reason = format!("{} gets its first {kind} probe {delay}s after it starts", container.title());
            return Some(
                Finding::new(Cause::Starting, reason).waiting_if(true).fix(format!("Wait, or lower {field}.")),
            );
        }
        Some(self.probe(case, container, kind).waiting_if(self.now < since.plus_seconds(allowance)))
    }

    pub(super) fn probe(&self, case: &Case, container: &Container, kind: &str) -> Finding {
        let probe = &container.spec[format!("{kind}Probe")];
        let is_failure = |event: &Event| event.reason == "Unhealthy" && event.message.to_lowercase().starts_with(kind);
        let said = case
            .history
            .find(|event| is_failure(event) && event.may_concern(container.name))
            .map_or("", |it| &it.message);
        let cause = match kind {
            "startup" => Cause::StartupProbeFailing,
            "liveness" => Cause::LivenessProbeFailing,
            _ => Cause::ReadinessProbeFailing,
        };
        let field = self.field(case.subject, &format!("{}.{kind}Probe", container.path));
        let advice = if mentions(said, &["timeout", "timed out", "deadline exceeded"]) {
            format!("If it is only slow to answer, raise timeoutSeconds in {field}.")
        } else if kind == "readiness" {
            format!("If the probe asks the wrong thing, correct {field}.")
        } else {
            format!("Correct {field}, or give it more time if the program is slow to start.")
        };
        Finding::new(cause, format!("{} fails its {kind} probe ({})", container.title(), describe(probe)))
            .citing([said])
            .citing(undeclared_port(probe, container))
            .fix(advice)
            .fix_by(
                "See why the program does not pass it.",
                logs_command(case, container, container.running_since().is_none()),
            )
    }
}

fn port_of(probe: &Value) -> Option<&Value> {
    ["httpGet", "tcpSocket", "grpc"].into_iter().find_map(|handler| probe[handler].get("port"))
}

fn describe(probe: &Value) -> String {
    match (port_of(probe), probe.get("httpGet")) {
        (Some(port), Some(get)) => format!("GET {} on port {port}", get["path"].as_str().unwrap_or("/")),
        (Some(port), None) => format!("port {port}"),
        _ => crate::words::clip(
            &probe["exec"]["command"].items().iter().map(JsonExt::text).collect::<Vec<_>>().join(" "),
        ),
    }
}

fn undeclared_port(probe: &Value, container: &Container) -> Option<String> {
    let (port, declared) = (port_of(probe)?, container.spec["ports"].items());
    let is_undeclared =
        !declared.is_empty() && declared.iter().all(|it| it["containerPort"] != *port && it["name"] != *port);
    is_undeclared.then(|| {
        format!("the container declares port {}, not {port}", list(declared.iter().map(|it| &it["containerPort"])))
    })
}

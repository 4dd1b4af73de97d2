//! What `kubectl get pods` shows.

use berth_api::{JsonExt, Time, find_condition};
use serde_json::Value;

use crate::table::{Column, age, text_or};

pub const COLUMNS: &[Column] = &[
    Column::NAME,
    Column::new("Ready", |pod, _| {
        let ready = long_running(pod).filter(|status| status["ready"].flag() && !status["state"]["running"].is_null());
        format!("{}/{}", ready.count(), pod["spec"]["containers"].items().len() + sidecars(pod).count()).into()
    }),
    Column::new("Status", |pod, _| summary(pod).into()),
    Column::new("Restarts", |pod, now| restarts(pod, now).into()),
    Column::AGE,
    Column::wide("IP", |pod, _| text_or(&pod["status"]["podIP"], "<none>")),
    Column::wide("Node", |pod, _| text_or(&pod["spec"]["nodeName"], "<none>")),
    Column::wide("Nominated Node", |pod, _| text_or(&pod["status"]["nominatedNodeName"], "<none>")),
    Column::wide("Readiness Gates", |pod, _| {
        let gates = pod["spec"]["readinessGates"].items();
        let open = gates
            .iter()
            .filter(|gate| find_condition(&pod["status"], gate["conditionType"].text())["status"] == "True");
        if gates.is_empty() { "<none>".into() } else { format!("{}/{}", open.count(), gates.len()).into() }
    }),
];

fn sidecars(pod: &Value) -> impl Iterator<Item = &Value> {
    pod["spec"]["initContainers"].items().iter().filter(|container| container["restartPolicy"] == "Always")
}

fn is_sidecar(pod: &Value, status: &Value) -> bool {
    sidecars(pod).any(|sidecar| sidecar["name"] == status["name"])
}

/// The statuses of the sidecars and the main containers.
fn long_running(pod: &Value) -> impl Iterator<Item = &Value> {
    let sidecars = pod["status"]["initContainerStatuses"].items().iter().filter(|status| is_sidecar(pod, status));
    sidecars.chain(pod["status"]["containerStatuses"].items())
}

/// The position of the init container that the pod is waiting for.
fn pending_init(pod: &Value) -> Option<usize> {
    let is_done =
        |it: &Value| it["state"]["terminated"]["exitCode"] == 0 || (it["started"].flag() && is_sidecar(pod, it));
    let position = pod["status"]["initContainerStatuses"].items().iter().position(|status| !is_done(status));
    position.filter(|_| find_condition(&pod["status"], "Initialized")["status"] != "True")
}

fn summary(pod: &Value) -> String {
    let status = &pod["status"];
    let phase = status["phase"].text();
    if !pod["metadata"]["deletionTimestamp"].is_null() && !matches!(phase, "Succeeded" | "Failed") {
        return if status["reason"] == "NodeLost" { "Unknown" } else { "Terminating" }.into();
    }
    if find_condition(status, "PodScheduled")["reason"] == "SchedulingGated" {
        return "SchedulingGated".into();
    }
    if let Some(index) = pending_init(pod) {
        return match trouble(&status["initContainerStatuses"][index]).filter(|reason| reason != "PodInitializing") {
            Some(reason) => format!("Init:{reason}"),
            None => format!("Init:{index}/{}", pod["spec"]["initContainers"].items().len()),
        };
    }
    let containers = status["containerStatuses"].items();
    let any_running = containers.iter().any(|it| it["ready"].flag() && !it["state"]["running"].is_null());
    let failure = containers.iter().filter(|it| it["state"]["terminated"]["exitCode"].int() != 0).find_map(trouble);
    match containers.iter().find_map(trouble) {
        Some(reason) if reason != "Completed" => reason,
        Some(_) if any_running && find_condition(status, "Ready")["status"] == "True" => "Running".into(),
        Some(completed) => failure.unwrap_or(if any_running { "NotReady".into() } else { completed }),
        None => status["reason"].as_str().unwrap_or(phase).into(),
    }
}

/// Why a container is not running.
fn trouble(container: &Value) -> Option<String> {
    let (waiting, end) = (&container["state"]["waiting"], &container["state"]["terminated"]);
    let reason = waiting["reason"].as_str().or(end["reason"].as_str()).map(String::from);
    let number = |name: &str, field: &str| end.get(field).map(|number| format!("{name}:{number}"));
    reason.or_else(|| number("Signal", "signal")).or_else(|| number("ExitCode", "exitCode"))
}

fn restarts(pod: &Value, now: Time) -> String {
    let containers: Vec<_> = match pending_init(pod) {
        Some(index) => pod["status"]["initContainerStatuses"].items().iter().take(index + 1).collect(),
        None => long_running(pod).collect(),
    };
    let count: i64 = containers.iter().map(|container| container["restartCount"].int()).sum();
    let ends = containers.iter().map(|container| &container["lastState"]["terminated"]["finishedAt"]);
    match ends.filter(|end| !end.is_null()).max_by_key(|end| end.text()) {
        Some(latest) if count > 0 => format!("{count} ({} ago)", age(latest, now)),
        _ => count.to_string(),
    }
}

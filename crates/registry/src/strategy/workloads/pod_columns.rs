//! What `kubectl get pods` shows.

use berth_api::{JsonExt, Time, find_condition};
use serde_json::Value;

use crate::table::{Column, age, text_or};

pub const COLUMNS: &[Column] = &[
    Column::NAME,
    Column::new("Ready", |pod, _| {
        let ready = pod["status"]["containerStatuses"].items().iter().filter(|status| status["ready"].flag()).count();
        format!("{ready}/{}", pod["spec"]["containers"].items().len()).into()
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

fn summary(pod: &Value) -> String {
    let status = &pod["status"];
    let phase = status["phase"].text();
    if !pod["metadata"]["deletionTimestamp"].is_null() && !matches!(phase, "Succeeded" | "Failed") {
        return "Terminating".into();
    }
    if find_condition(status, "PodScheduled")["reason"] == "SchedulingGated" {
        return "SchedulingGated".into();
    }
    let inits = status["initContainerStatuses"].items();
    if let Some(index) =
        inits.iter().position(|init| init["state"]["terminated"]["exitCode"] != 0 && !init["started"].flag())
    {
        return match trouble(&inits[index]).filter(|reason| *reason != "PodInitializing") {
            Some(reason) => format!("Init:{reason}"),
            None => format!("Init:{index}/{}", inits.len()),
        };
    }
    let containers = status["containerStatuses"].items();
    let any_running = containers.iter().any(|container| !container["state"]["running"].is_null());
    let reason = containers.iter().filter_map(trouble).find(|reason| *reason != "Completed" || !any_running);
    reason.or(status["reason"].as_str()).unwrap_or(phase).into()
}

/// Why a container is not running.
fn trouble(container: &Value) -> Option<&str> {
    let state = &container["state"];
    state["waiting"]["reason"].as_str().or(state["terminated"]["reason"].as_str())
}

fn restarts(pod: &Value, now: Time) -> String {
    let containers =
        || ["initContainerStatuses", "containerStatuses"].into_iter().flat_map(|list| pod["status"][list].items());
    let count: i64 = containers().map(|container| container["restartCount"].int()).sum();
    let ends = containers().map(|container| &container["lastState"]["terminated"]["finishedAt"]);
    match ends.filter(|end| !end.is_null()).max_by_key(|end| end.text()) {
        Some(latest) if count > 0 => format!("{count} ({} ago)", age(latest, now)),
        _ => count.to_string(),
    }
}

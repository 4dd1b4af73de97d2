//! How far each release, pool, MachineSet and Deployment has come.

use berth_api::resource::{CLUSTER_VERSIONS, DEPLOYMENTS, MACHINE_CONFIG_POOLS, MACHINE_SETS};
use berth_api::{JsonExt, Object, find_condition};
use berth_view::REVISION;
use serde_json::{Value, json};

use crate::Board;
use crate::board::reference;

struct Progress<'a> {
    total: i64,
    done: i64,
    /// Includes those that are done.
    begun: i64,
    summary: String,
    is_finished: bool,
    message: &'a str,
    failure: Option<&'a str>,
}

pub fn all(board: &Board) -> Vec<Value> {
    let resources = [CLUSTER_VERSIONS, MACHINE_CONFIG_POOLS, MACHINE_SETS, DEPLOYMENTS];
    resources.iter().flat_map(|resource| board.snapshot.all(resource)).map(|object| row(board, object)).collect()
}

fn row(board: &Board, object: &Object) -> Value {
    let content = object.content();
    let (spec, status) = (&content["spec"], &content["status"]);
    let progress = match object.key.resource.as_str() {
        CLUSTER_VERSIONS => release(status),
        MACHINE_CONFIG_POOLS => pool(status),
        MACHINE_SETS => machine_set(spec, status),
        _ => deployment(spec, status, available_in_newest_set(board, object, &content)),
    };
    let Progress { total, done, begun, summary, is_finished, message, failure } = progress;
    let state = match failure {
        Some(_) => "failing",
        None if spec["paused"].flag() => "paused",
        None if is_finished => "done",
        None => "moving",
    };
    json!({
        "object": reference(object), "state": state, "total": total, "done": done, "begun": begun, "summary": summary,
        "message": failure.unwrap_or(if is_finished { "" } else { message }),
    })
}

/// The message of a condition, if it has that status.
fn when<'a>(status: &'a Value, kind: &str, holds: &str) -> Option<&'a str> {
    let condition = Some(find_condition(status, kind)).filter(|condition| condition["status"] == holds)?;
    Some(condition["message"].as_str().filter(|message| !message.is_empty()).unwrap_or(condition["reason"].text()))
}

fn release(status: &Value) -> Progress<'_> {
    let (message, latest) = (when(status, "Progressing", "True"), &status["history"][0]);
    let is_finished = message.is_none() && latest["state"] != "Partial";
    let percent =
        if is_finished { Some(100) } else { percent_in(find_condition(status, "Progressing")["message"].text()) };
    let version = status["desired"]["version"].as_str().or(latest["version"].as_str()).unwrap_or("an unnamed release");
    Progress {
        total: 100,
        done: percent.unwrap_or(0),
        begun: percent.unwrap_or(0),
        summary: match percent {
            _ if is_finished => format!("At {version}"),
            Some(percent) => format!("{percent}% of the way to {version}"),
            None => format!("On the way to {version}"),
        },
        is_finished,
        message: message.unwrap_or_default(),
        failure: when(status, "Failing", "True").or(when(status, "ReleaseAccepted", "False")),
    }
}

/// The API has the percentage only in a sentence: "Working towards 1.2: 3 of 8 done (37% complete)".
fn percent_in(message: &str) -> Option<i64> {
    message.split_once("% complete")?.0.rsplit(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

fn pool(status: &Value) -> Progress<'_> {
    let (total, done) = (status["machineCount"].int(), status["updatedMachineCount"].int());
    let message = when(status, "Updating", "True");
    Progress {
        total,
        done,
        begun: done.saturating_add(status["unavailableMachineCount"].int()).min(total),
        summary: format!("{done} of {total} nodes updated"),
        is_finished: done >= total && message.is_none(),
        message: message.unwrap_or_default(),
        failure: ["RenderDegraded", "NodeDegraded", "Degraded"].iter().find_map(|kind| when(status, kind, "True")),
    }
}

fn machine_set<'a>(spec: &Value, status: &'a Value) -> Progress<'a> {
    let (total, done) = (spec["replicas"].as_i64().unwrap_or(1), status["readyReplicas"].int());
    let unmet = status["conditions"].items().iter().find(|condition| condition["status"] == "False");
    Progress {
        total,
        done,
        begun: status["replicas"].int(),
        summary: format!("{done} of {total} machines ready"),
        is_finished: done == total && status["replicas"].int() == total,
        message: unmet.map_or("", |condition| condition["message"].text()),
        failure: status["errorMessage"].as_str(),
    }
}

fn deployment<'a>(spec: &Value, status: &'a Value, available: Option<i64>) -> Progress<'a> {
    let (total, begun) = (spec["replicas"].as_i64().unwrap_or(1), status["updatedReplicas"].int());
    let old = status["replicas"].int().saturating_sub(begun);
    let done = available.unwrap_or(status["availableReplicas"].int().saturating_sub(old).max(0));
    let rest = if old > 0 { format!(", {old} old to go") } else { String::new() };
    Progress {
        total,
        done,
        begun,
        summary: format!("{done} of {total} pods current and available{rest}"),
        is_finished: done == total && old == 0,
        message: "",
        failure: when(status, "ReplicaFailure", "True").or(when(status, "Progressing", "False")),
    }
}

/// A Deployment's own status does not say which of its available pods are new.
fn available_in_newest_set(board: &Board, deployment: &Object, content: &Value) -> Option<i64> {
    let revision = content["metadata"]["annotations"][REVISION].as_str()?;
    let mut sets = board.view.dependents(&deployment.uid).map(|set| set.content());
    Some(sets.find(|set| set["metadata"]["annotations"][REVISION] == revision)?["status"]["availableReplicas"].int())
}

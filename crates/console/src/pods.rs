//! How a pod is doing, in one mark and in one word.

use berth_api::JsonExt;
use berth_view::{Phase, Pod};
use serde::Serialize;
use serde_json::Value;

/// In the order in which they deserve attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    Failing,
    Waiting,
    Leaving,
    Ready,
    Done,
}

/// The word is the one that `kubectl get pods` would show.
pub fn standing(pod: &Pod) -> (State, String) {
    match pod.phase {
        _ if pod.is_deleting() => (State::Leaving, "Terminating".into()),
        Phase::Succeeded => (State::Done, "Completed".into()),
        Phase::Running if pod.ready_since.is_some() => (State::Ready, "Running".into()),
        Phase::Pending if pod.node.is_none() => (State::Waiting, "Pending".into()),
        _ => unready(pod.phase, &pod.content()["status"]),
    }
}

fn unready(phase: Phase, status: &Value) -> (State, String) {
    let mut containers = status["initContainerStatuses"].items().iter().chain(status["containerStatuses"].items());
    match (status["reason"].as_str().or_else(|| containers.find_map(fault)), phase) {
        (Some(reason), _) => (State::Failing, reason.into()),
        (None, Phase::Failed) => (State::Failing, "Failed".into()),
        (None, Phase::Pending) => (State::Waiting, "Starting".into()),
        (None, _) => (State::Waiting, "Not ready".into()),
    }
}

fn fault(container: &Value) -> Option<&str> {
    let (waiting, ended) = (&container["state"]["waiting"], &container["state"]["terminated"]);
    let held = waiting["reason"].as_str().filter(|reason| !["ContainerCreating", "PodInitializing"].contains(reason));
    held.or_else(|| (ended["exitCode"].int() != 0).then(|| ended["reason"].as_str().unwrap_or("Error")))
}

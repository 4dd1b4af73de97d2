//! The status of a container.

use berth_api::JsonExt;
use serde_json::{Value, json};

use crate::container::{Delay, Run, State};
use crate::life::{Sandbox, Stage};
use crate::pod::Role;
use crate::process::{Cause, Health};
use crate::{ContainerId, Fault, Life, Pod};

impl Life {
    pub(super) fn container_status(&self, pod: &Pod, index: usize, document: &Value) -> Value {
        let (container, role) = (&self.containers[index], pod.role(index));
        let previous = container.previous.as_deref().zip(container.earlier_id());
        let (state, shown) = match &container.state {
            State::Running(process) if process.health > Health::InPostStart => {
                let started = &process.started;
                (json!({"running": {"startedAt": started.at}}), Some((Some(started), container.id.clone())))
            }
            State::Ended(run) => {
                (terminated(pod, index, &container.id, run), Some((run.started.as_ref(), container.id.clone())))
            }
            _ => {
                let (reason, message) = self.why_waiting(pod, index);
                let mut waiting = json!({"reason": reason});
                waiting.set("message", message);
                (json!({"waiting": waiting}), previous.clone().map(|(run, id)| (run.started.as_ref(), id)))
            }
        };
        let is_ready = match role {
            Role::Init => container.has_succeeded(),
            Role::Sidecar | Role::Main => container.is_ready(),
            Role::Ephemeral => false,
        };
        let mut status = json!({
            "name": container.id.name,
            "image": container.image,
            "imageID": shown.as_ref().and_then(|(started, _)| *started).map_or("", |started| &started.image_id),
            "restartCount": shown.as_ref().map_or(0, |(_, id)| id.run),
            "ready": is_ready,
            "state": state,
            "lastState": previous.map_or(json!({}), |(run, id)| terminated(pod, index, &id, run)),
        });
        let (spec, stated) = (pod.container_in(document, index), pod.containers[index].resources.allotment);
        if role != Role::Ephemeral {
            status.set("started", container.has_started());
        }
        if shown.is_some() {
            status.set("resources", container.applied.shown_over(&spec["resources"], stated));
            status
                .set("allocatedResources", container.granted.shown_over(&spec["resources"], stated).unset("requests"));
        }
        let user = shown.as_ref().and_then(|(started, _)| (*started)?.user.as_ref());
        status.set("user", user.map(|user| json!({"linux": user})));
        status.set("containerID", shown.map(|(_, id)| format!("berth://{id}")));
        spec["volumeMounts"].items().iter().for_each(|it| status.push_to("volumeMounts", mount(it)));
        status
    }

    fn why_waiting(&self, pod: &Pod, index: usize) -> (&'static str, Option<String>) {
        let container = &self.containers[index];
        let of_sandbox = match &self.sandbox {
            Sandbox::Waiting(Delay { fault, .. }) | Sandbox::Creating(fault) => fault.as_ref(),
            _ => None,
        };
        let of_pod = self.volumes.as_ref().and_then(|delay| delay.fault.as_ref()).or(of_sandbox);
        let usual = if self.current_init(pod).is_some() { "PodInitializing" } else { "ContainerCreating" };
        match (&self.stage, of_pod, &container.state, container.fault(), &container.previous) {
            (Stage::Refused(why), ..) => ("CreateContainerConfigError", Some(why.clone())),
            (_, Some(fault), ..) => (usual, Some(fault.explain(pod, index))),
            (_, _, State::Running(_), ..) => (usual, None),
            (_, _, State::Fetching(Some(fault @ (Fault::Pull(_) | Fault::ImageMissing))), ..) => {
                let message = format!("Back-off pulling image {:?}: {}", container.image, fault.explain(pod, index));
                ("ImagePullBackOff", Some(message))
            }
            (.., Some(fault), _) => (fault.reason(), Some(fault.explain(pod, index))),
            (.., Some(run)) if container.backoff_seconds() > 0 => {
                let (seconds, name, cause) =
                    (container.backoff_seconds(), &container.id.name, why_ended(pod, index, run));
                ("CrashLoopBackOff", Some(format!("back-off {seconds}s restarting container {name}: {cause}")))
            }
            _ => (usual, None),
        }
    }
}

fn why_ended(pod: &Pod, index: usize, run: &Run) -> String {
    match (&run.exit.fault, run.cause.and_then(Cause::failure)) {
        (Some(fault), _) => fault.explain(pod, index),
        (_, Some(check)) => format!("it failed its {check}"),
        _ => format!("it exited with {}", run.exit.code),
    }
}

fn terminated(pod: &Pod, index: usize, id: &ContainerId, Run { started, exit, last_words, .. }: &Run) -> Value {
    let mut state = json!({
        "containerID": format!("berth://{id}"),
        "exitCode": exit.code,
        "reason": exit.fault.as_ref().map_or(if exit.code == 0 { "Completed" } else { "Error" }, Fault::reason),
        "startedAt": started.as_ref().map_or(exit.at, |started| started.at),
        "finishedAt": exit.at,
    });
    let own = Some(last_words.clone()).filter(|words| !words.is_empty());
    let parts: Vec<_> = exit.fault.iter().map(|fault| fault.explain(pod, index)).chain(own).collect();
    state.set("message", Some(parts.join(": ")).filter(|message| !message.is_empty()));
    json!({"terminated": state})
}

fn mount(spec: &Value) -> Value {
    let mut shown = json!({"name": spec["name"], "mountPath": spec["mountPath"]});
    if spec["readOnly"].flag() {
        let is_recursive = ["Enabled", "IfPossible"].contains(&spec["recursiveReadOnly"].text());
        shown.set("readOnly", true);
        shown.set("recursiveReadOnly", if is_recursive { "Enabled" } else { "Disabled" });
    }
    shown
}

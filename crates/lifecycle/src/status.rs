//! What the API shows of a pod's life.

use berth_api::{Condition, JsonExt, Time, find_condition};
use serde_json::{Value, json};

use crate::container::{Container, Delay, Run, State};
use crate::life::{Sandbox, Stage};
use crate::{ContainerId, Fault, Life, Machine, Pod};

impl Life {
    /// The new status of `document`, the pod as the API has it. What others have put there is kept.
    pub fn status(&self, pod: &Pod, document: &Value, machine: &Machine, now: Time) -> Value {
        let mut status = document["status"].clone();
        if !pod.was_declared_finished() {
            status.set("phase", self.phase(pod));
        }
        status.set("observedGeneration", pod.object.generation);
        status.set("startTime", self.accepted_at);
        for (field, address) in [("hostIP", Some(machine.address)), ("podIP", self.address)] {
            status.set(field, address.map(|address| address.to_string()));
            status.set(&format!("{field}s"), address.map(|address| json!([{"ip": address}])));
        }
        let mut inits: Vec<_> = (0..self.containers.len()).map(|index| self.container_status(pod, index)).collect();
        let others = inits.split_off(pod.init_count);
        let unready: Vec<_> = others.iter().filter(|it| !it["ready"].flag()).map(|it| it["name"].text()).collect();
        self.set_conditions(pod, &document["spec"], &unready.join(" "), &mut status, now);
        status.set("initContainerStatuses", Some(inits).filter(|inits| !inits.is_empty()));
        status.set("containerStatuses", others);
        status
    }

    fn phase(&self, pod: &Pod) -> &'static str {
        let has_run =
            |it: &Container| it.previous.is_some() || matches!(it.state, State::Running(..) | State::Ended(_));
        match self.stage {
            Stage::Finished if self.containers.iter().all(Container::has_succeeded) => "Succeeded",
            Stage::Finished => "Failed",
            _ if self.containers[pod.init_count..].iter().all(has_run) => "Running",
            _ => "Pending",
        }
    }

    fn set_conditions(&self, pod: &Pod, spec: &Value, unready: &str, status: &mut Value, now: Time) {
        let containers = match self.phase(pod) {
            "Succeeded" => Some(("PodCompleted", String::new())),
            "Failed" => Some(("PodFailed", String::new())),
            _ if unready.is_empty() => None,
            _ => Some(("ContainersNotReady", format!("containers with unready status: [{unready}]"))),
        };
        let mut gates = spec["readinessGates"].items().iter().map(|gate| gate["conditionType"].text());
        let closed_gate = gates.find(|gate| find_condition(status, gate)["status"] != "True");
        let gate =
            closed_gate.map(|gate| ("ReadinessGatesNotReady", format!("the readiness gate {gate:?} is not True")));
        let init = self.current_init(pod).map(|index| {
            ("ContainersNotInitialized", format!("containers with incomplete status: [{}]", pod.containers[index].name))
        });
        let sandbox = (self.address.is_none() || self.is_finished()).then(|| ("", String::new()));
        let obstacles = [
            ("PodReadyToStartContainers", sandbox),
            ("Initialized", init),
            ("Ready", containers.clone().or(gate)),
            ("ContainersReady", containers),
            ("PodScheduled", None),
        ];
        for (kind, obstacle) in obstacles {
            let (reason, message) = obstacle.clone().unwrap_or_default();
            // A pod that was created on its node was bound from the start, and its tolerations run from then.
            let since = if kind == "PodScheduled" { pod.object.created } else { now };
            Condition::new(kind, obstacle.is_none(), reason, &message).set_in(status, since)["lastProbeTime"] =
                Value::Null;
        }
    }

    fn container_status(&self, pod: &Pod, index: usize) -> Value {
        let container = &self.containers[index];
        let is_running = matches!(container.state, State::Running(..));
        let previous = container.previous.as_ref().zip(container.earlier_id(1));
        let (state, shown) = match &container.state {
            State::Running(started, _) => {
                (json!({"running": {"startedAt": started.at}}), Some((Some(started), container.id.clone())))
            }
            State::Ended(run) => {
                (terminated(pod, index, &container.id, run), Some((run.started.as_ref(), container.id.clone())))
            }
            State::Waiting(Delay { fault, .. }) | State::Starting(fault) => {
                let (reason, message) = self.why_waiting(pod, index, fault.as_ref());
                let mut waiting = json!({"reason": reason});
                waiting.set("message", message);
                (json!({"waiting": waiting}), previous.clone().map(|(run, id)| (run.started.as_ref(), id)))
            }
        };
        let mut status = json!({
            "name": container.id.name,
            "image": container.image,
            "imageID": shown.as_ref().and_then(|(started, _)| *started).map_or("", |started| &started.image_id),
            "restartCount": shown.as_ref().map_or(0, |(_, id)| id.run),
            "started": is_running,
            "ready": if index < pod.init_count { container.has_succeeded() } else { is_running },
            "state": state,
            "lastState": previous.map_or(json!({}), |(run, id)| terminated(pod, index, &id, run)),
        });
        status.set("containerID", shown.map(|(_, id)| format!("berth://{id}")));
        status
    }

    fn why_waiting(&self, pod: &Pod, index: usize, fault: Option<&Fault>) -> (&'static str, Option<String>) {
        let container = &self.containers[index];
        match (&self.stage, &self.sandbox, fault, &container.previous) {
            (Stage::Refused(why), ..) => ("CreateContainerConfigError", Some(why.clone())),
            (_, Sandbox::Waiting(Delay { fault: Some(fault), .. }), ..) => {
                ("ContainerCreating", Some(fault.explain(pod, index)))
            }
            (_, _, Some(fault), _) => (fault.reason(), Some(fault.explain(pod, index))),
            (.., Some(Run { exit, .. })) if container.backoff_seconds() > 0 => {
                let cause = exit
                    .fault
                    .as_ref()
                    .map_or_else(|| format!("it exited with {}", exit.code), |it| it.explain(pod, index));
                let message = format!(
                    "back-off {}s restarting container {}: {cause}",
                    container.backoff_seconds(),
                    container.id.name
                );
                ("CrashLoopBackOff", Some(message))
            }
            _ if self.current_init(pod).is_some() => ("PodInitializing", None),
            _ => ("ContainerCreating", None),
        }
    }

    /// The run whose log `kubectl logs` shows, or why there is none.
    pub fn logged_run(&self, name: &str, previous: bool) -> Result<ContainerId, String> {
        let container =
            self.containers.iter().find(|it| it.id.name == name).ok_or_else(|| format!("no container {name:?}"))?;
        let before = container.previous.as_ref().and(container.earlier_id(1));
        match container.state {
            _ if previous => before.ok_or_else(|| format!("previous terminated container {name:?} not found")),
            State::Running(..) | State::Ended(_) => Ok(container.id.clone()),
            _ => before.ok_or_else(|| format!("container {name:?} is waiting to start")),
        }
    }
}

fn terminated(pod: &Pod, index: usize, id: &ContainerId, Run { started, exit }: &Run) -> Value {
    let mut state = json!({
        "containerID": format!("berth://{id}"),
        "exitCode": exit.code,
        "reason": exit.fault.as_ref().map_or(if exit.code == 0 { "Completed" } else { "Error" }, Fault::reason),
        "startedAt": started.as_ref().map_or(exit.at, |started| started.at),
        "finishedAt": exit.at,
    });
    state.set("message", exit.fault.as_ref().map(|fault| fault.explain(pod, index)));
    json!({"terminated": state})
}

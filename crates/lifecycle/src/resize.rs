//! Changes to the CPU and memory of a pod that runs: first the node grants them, then the runtime applies them.

use std::sync::Arc;

use berth_api::{Draft, JsonExt, Notice, Quantity, Time};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::container::Delay;
use crate::life::RETRY_SECONDS;
use crate::process::Cause;
use crate::{Chore, Fault, Life, Pod, Resources, Shortage, Step};

/// The request and the limit of each. Zero stands for none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Allotment {
    pub cpu_millis: [i64; 2],
    pub memory_bytes: [i64; 2],
}

/// A resize that the node has not granted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pending {
    pub generation: i64,
    pub shortage: Shortage,
}

fn spelled(text: String) -> Option<String> {
    Quantity::of(&text.into()).map(|quantity| quantity.to_string())
}

fn spelled_cpu(millis: i64) -> Option<String> {
    spelled(format!("{millis}m")).filter(|_| millis > 0)
}

pub fn spelled_bytes(bytes: i64) -> Option<String> {
    let is_binary = bytes % 1024 == 0 && bytes % 1_000_000 != 0;
    spelled(if is_binary { format!("{}Ki", bytes / 1024) } else { bytes.to_string() }).filter(|_| bytes > 0)
}

impl Allotment {
    pub fn enforced(self) -> Resources {
        let limit = |amounts: [i64; 2]| Some(amounts[1]).filter(|limit| *limit > 0);
        Resources {
            cpu_request_millis: self.cpu_millis[0],
            cpu_limit_millis: limit(self.cpu_millis),
            memory_limit_bytes: limit(self.memory_bytes),
        }
    }

    pub fn memory_limit(self) -> Option<String> {
        spelled_bytes(self.memory_bytes[1])
    }

    /// A container's `resources`, which amount to `stated`, with these amounts instead.
    pub fn shown_over(self, resources: &Value, stated: Self) -> Value {
        let mut resources = if resources.is_object() { resources.clone() } else { serde_json::json!({}) };
        for (side, list) in ["requests", "limits"].into_iter().enumerate().filter(|_| self != stated) {
            let mut amounts = resources.unset(list);
            amounts.set("cpu", spelled_cpu(self.cpu_millis[side]));
            amounts.set("memory", spelled_bytes(self.memory_bytes[side]));
            resources.set(list, Some(amounts).filter(|amounts| amounts.entries().next().is_some()));
        }
        resources
    }
}

impl Life {
    /// The pod with what the node has granted it, which during a resize is not what its spec asks for.
    pub fn as_granted(&self, pod: &Arc<Pod>) -> Arc<Pod> {
        if !self.asks_for_change(pod) {
            return pod.clone();
        }
        let mut document = pod.object.content();
        for (index, (container, spec)) in self.containers.iter().zip(&pod.containers).enumerate() {
            let (list, position) = pod.place_of(index);
            let stated = &mut document["spec"].items_in(list)[position];
            stated.set("resources", container.granted.shown_over(&stated["resources"], spec.resources.allotment));
        }
        let object = Draft::new(&pod.object.key.resource, &document).map(|draft| draft.at(pod.object.revision));
        object.and_then(|object| Pod::new(Arc::new(object), pod.is_gone)).map_or_else(|_| pod.clone(), Arc::new)
    }

    fn asks_for_change(&self, pod: &Pod) -> bool {
        self.containers.iter().zip(&pod.containers).any(|(it, spec)| it.granted != spec.resources.allotment)
    }

    pub(crate) fn pending_resize(&self, pod: &Pod) -> Option<&Pending> {
        self.pending_resize.as_deref().filter(|_| self.asks_for_change(pod) && !self.is_finished())
    }

    pub(crate) fn is_resizing(&self) -> bool {
        self.containers.iter().any(|it| it.applied != it.granted && it.is_active())
    }

    pub(crate) fn reservation(&self, pod: &Pod) -> Option<Chore> {
        let generation = pod.object.generation;
        match self.pending_resize(pod).filter(|pending| pending.generation == generation) {
            Some(pending) => (!pending.shortage.is_lasting).then_some(Chore::Reserve { generation, waits: true }),
            None => self.asks_for_change(pod).then_some(Chore::Reserve { generation, waits: false }),
        }
    }

    pub(crate) fn grant(&mut self, pod: &Pod) {
        self.pending_resize = None;
        for (container, spec) in self.containers.iter_mut().zip(&pod.containers) {
            (container.granted, container.failed_resize) = (spec.resources.allotment, None);
        }
    }

    pub(crate) fn reserved(&mut self, pod: &Pod, outcome: Result<(), Shortage>, step: &mut Step) {
        let Err(shortage) = outcome else {
            step.notices.push(Notice::normal(&pod.object, "ResizeStarted", "Pod resize started"));
            return self.grant(pod);
        };
        let reason = if shortage.is_lasting { "ResizeInfeasible" } else { "ResizeDeferred" };
        step.notices.push(Notice::warning(&pod.object, reason, &shortage.message));
        self.pending_resize = Some(Box::new(Pending { generation: pod.object.generation, shortage }));
    }

    /// Stops the containers whose `resizePolicy` wants a new run for what has changed.
    pub(crate) fn restart_for_resize(&mut self, pod: &Pod, now: Time) {
        for (index, container) in self.containers.iter_mut().enumerate() {
            let (old, new) = (container.applied, container.granted);
            let Some(process) = container.process_mut().filter(|it| it.stop.is_none() && old != new) else { continue };
            let wants_restart = |policy: &Value| match policy["resourceName"].text() {
                _ if policy["restartPolicy"] != "RestartContainer" => false,
                "cpu" => old.cpu_millis != new.cpu_millis,
                _ => old.memory_bytes != new.memory_bytes,
            };
            if pod.container_in(&pod.object.content(), index)["resizePolicy"].items().iter().any(wants_restart) {
                process.stop_by(now.plus_seconds(pod.grace_seconds), Cause::Resize, now);
            }
        }
    }

    pub(crate) fn resized(&mut self, pod: &Pod, index: usize, outcome: Result<(), String>, now: Time, step: &mut Step) {
        let container = &mut self.containers[index];
        let Err(why) = outcome else {
            (container.applied, container.failed_resize) = (container.granted, None);
            let notice = Notice::normal(&pod.object, "ResizeCompleted", "Pod resize completed");
            return step.notices.extend((!self.is_resizing()).then_some(notice));
        };
        let message = format!("cannot apply {}.resources: {why}", pod.path_of(index));
        if container.failed_resize.is_none() {
            step.notices.push(Notice::warning(&pod.object, "ResizeError", &message));
        }
        let delay = Delay { until: now.plus_seconds(RETRY_SECONDS), fault: Some(Fault::Node(message)) };
        container.failed_resize = Some(Box::new(delay));
    }
}

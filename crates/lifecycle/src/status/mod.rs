//! What the API shows of a pod's life.

mod conditions;
mod container;

use berth_api::{JsonExt, Time};
use serde_json::{Value, json};

use crate::container::Container;
use crate::life::Ground;
use crate::pod::Role;
use crate::{Life, Machine, Pod};

const LISTS: [(&str, &str); 3] = [
    ("initContainers", "initContainerStatuses"),
    ("containers", "containerStatuses"),
    ("ephemeralContainers", "ephemeralContainerStatuses"),
];

impl Life {
    /// The new status of `document`, the pod as the API has it. What others have put there is kept.
    pub fn status(&self, pod: &Pod, document: &Value, machine: &Machine, now: Time) -> Value {
        let mut status = document["status"].clone();
        if !pod.was_declared_finished() {
            status.set("phase", self.phase(pod));
        }
        status.set("observedGeneration", pod.object.generation);
        status.set("startTime", self.accepted_at);
        if let Some(verdict) = self.verdict.as_ref().filter(|_| self.is_finished()) {
            status.set("reason", verdict.reason.as_str());
            status.set("message", verdict.message.as_str());
            if verdict.ground == Ground::Admission {
                return status;
            }
        }
        for (field, address) in [("hostIP", Some(machine.address)), ("podIP", self.address)] {
            status.set(field, address.map(|address| address.to_string()));
            status.set(&format!("{field}s"), address.map(|address| json!([{"ip": address}])));
        }
        self.set_conditions(pod, &document["spec"], &mut status, now);
        for (list, field) in LISTS {
            let indexes = (0..self.containers.len()).filter(|index| pod.place_of(*index).0 == list);
            let shown: Vec<_> = indexes.map(|index| self.container_status(pod, index, document)).collect();
            status.set(field, Some(shown).filter(|shown| !shown.is_empty()));
        }
        status
    }

    /// Sidecars and ephemeral containers have no say in it.
    fn phase(&self, pod: &Pod) -> &'static str {
        let mains = || self.with_role(pod, Role::Main);
        match self.is_finished() {
            true if self.verdict.is_none() && mains().all(Container::has_succeeded) => "Succeeded",
            true => "Failed",
            false if mains().all(Container::has_run) => "Running",
            false => "Pending",
        }
    }
}

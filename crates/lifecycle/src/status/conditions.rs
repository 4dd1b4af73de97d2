//! The conditions of a pod.

use berth_api::{Condition, JsonExt, Time, find_condition};
use serde_json::Value;

use crate::life::Ground;
use crate::pod::Role;
use crate::{Life, Pod};

/// A reason and a message.
type Account = Option<(&'static str, String)>;

impl Life {
    pub(super) fn set_conditions(&self, pod: &Pod, spec: &Value, status: &mut Value, now: Time) {
        let containers = self.why_unready(pod);
        let mut gates = spec["readinessGates"].items().iter().map(|gate| gate["conditionType"].text());
        let closed_gate = gates.find(|gate| find_condition(status, gate)["status"] != "True");
        let gate =
            closed_gate.map(|gate| ("ReadinessGatesNotReady", format!("the readiness gate {gate:?} is not True")));
        let sandbox = (self.address.is_none() || self.is_finished()).then(|| ("", String::new()));
        let obstacles = [
            ("PodReadyToStartContainers", sandbox),
            ("Initialized", self.why_uninitialized(pod)),
            ("Ready", containers.clone().or(gate)),
            ("ContainersReady", containers),
            ("PodScheduled", None),
        ];
        let set = |status: &mut Value, kind: &str, holds: bool, account: Account| {
            let (reason, message) = account.unwrap_or_default();
            // A pod that was created on its node was bound from the start, and its tolerations run from then.
            let since = if kind == "PodScheduled" { pod.object.created } else { now };
            let condition = Condition::new(kind, holds, reason, &message).set_in(status, since);
            condition.set("observedGeneration", pod.object.generation);
            condition["lastProbeTime"] = Value::Null;
        };
        obstacles.into_iter().for_each(|(kind, obstacle)| set(status, kind, obstacle.is_none(), obstacle));
        if let Some(verdict) = self.verdict.as_ref().filter(|verdict| verdict.ground == Ground::Pressure) {
            set(status, "DisruptionTarget", true, Some(("TerminationByKubelet", verdict.message.clone())));
        }
        for (kind, account) in self.resize_conditions(pod) {
            match account {
                Some(_) => set(status, kind, true, account),
                None if find_condition(status, kind).is_null() => {}
                None => Condition::remove_from(status, kind),
            }
        }
    }

    fn why_unready(&self, pod: &Pod) -> Account {
        let lasting = self.with_role(pod, Role::Sidecar).chain(self.with_role(pod, Role::Main));
        let unready: Vec<_> = lasting.filter(|it| !it.is_ready()).map(|it| it.id.name.as_str()).collect();
        match self.phase(pod) {
            "Succeeded" => Some(("PodCompleted", String::new())),
            // Traffic should leave a pod as soon as its node has given up on it.
            phase if phase == "Failed" || self.verdict.is_some() => Some(("PodFailed", String::new())),
            _ if unready.is_empty() => None,
            _ => Some(("ContainersNotReady", format!("containers with unready status: [{}]", unready.join(" ")))),
        }
    }

    fn why_uninitialized(&self, pod: &Pod) -> Account {
        let left = &pod.containers[self.current_init(pod)?..pod.init_count];
        let names: Vec<_> = left.iter().map(|init| init.name.as_str()).collect();
        Some(("ContainersNotInitialized", format!("containers with incomplete status: [{}]", names.join(" "))))
    }

    fn resize_conditions(&self, pod: &Pod) -> [(&'static str, Account); 2] {
        let pending = self.pending_resize(pod).map(|pending| {
            (if pending.shortage.is_lasting { "Infeasible" } else { "Deferred" }, pending.shortage.message.clone())
        });
        let failure = self.containers.iter().find_map(|it| it.failed_resize.as_ref()?.fault.as_ref());
        let failure = failure.map(|fault| ("Error", fault.explain(pod, 0)));
        let progress = self.is_resizing().then(|| failure.unwrap_or_default());
        [("PodResizePending", pending), ("PodResizeInProgress", progress)]
    }
}

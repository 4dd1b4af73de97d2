//! The writes that carry out the scheduler's choices.

use std::sync::Arc;

use berth_api::{Action, Condition, JsonExt, Notice, Time, Write, find_condition};
use berth_view::{Decision, Pod, Rejections};
use serde_json::json;

use crate::NAME;
use crate::fleet::Nomination;

pub fn bind(pod: &Pod, node: &str, decision: &mut Decision) {
    let binding = json!({"metadata": {"uid": pod.uid}, "target": {"kind": "Node", "name": node}});
    let message = format!("Successfully assigned {}/{} to {node}", pod.key.namespace, pod.key.name);
    let write = Write { key: pod.key.clone(), subresource: "binding", action: Action::Create(binding) };
    decision.write_and_tell(write, Notice::normal(&pod.object, "Scheduled", message));
}

pub fn explain(
    pod: &Pod,
    rejections: &Rejections,
    nomination: Option<&Nomination>,
    now: Time,
    decision: &mut Decision,
) {
    let (mut value, mut message) = (pod.content(), rejections.to_string());
    let node = nomination.map(|nomination| nomination.node.as_str());
    message.extend(node.map(|node| format!(" It waits for pods of lower priority to leave {node}.")));
    if find_condition(&value["status"], "PodScheduled")["message"] != message.as_str()
        || pod.nominated.as_deref() != node
    {
        Condition::new("PodScheduled", false, "Unschedulable", &message).set_in(&mut value["status"], now);
        value["status"].set("nominatedNodeName", node);
        let notice = Notice::warning(&pod.object, "FailedScheduling", message);
        decision.write_and_tell(Write::update(pod, value).through("status"), notice);
    }
}

/// Victims are marked first, and deleted once the nomination is stored, so that a restart wastes none of them.
pub fn preempt(Nomination { pod, node, victims }: &Nomination, now: Time, decision: &mut Decision) {
    let mark = |victim: &Arc<Pod>| {
        let (mut value, message) =
            (victim.content(), format!("{NAME}: preempting to accommodate a higher priority pod"));
        Condition::new("DisruptionTarget", true, "PreemptionByScheduler", &message).set_in(&mut value["status"], now);
        Write::update(victim, value).through("status")
    };
    for victim in victims {
        if !victim.targeted {
            decision.write(mark(victim));
        } else if pod.nominated.as_ref() == Some(node) {
            let message = format!("Preempted by pod {} on node {node}", pod.uid);
            decision.write_and_tell(Write::delete(victim), Notice::normal(&victim.object, "Preempted", message));
        }
    }
}

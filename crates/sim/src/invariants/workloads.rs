//! What convergence means for StatefulSets, DaemonSets and Jobs.

use berth_api::{JsonExt, find_condition};
use serde_json::Value;

use super::{is_finished, is_ready, name_of, node_of};

/// `pods` are all that the workload owns.
pub fn stateful_set_is_done(set: &Value, pods: &[&Value]) -> bool {
    let (spec, status) = (&set["spec"], &set["status"]);
    let (start, replicas) = (spec["ordinals"]["start"].int(), spec["replicas"].int());
    let partition = spec["updateStrategy"]["rollingUpdate"]["partition"].int();
    let is_right = |place: i64| {
        let pod = pods.iter().find(|pod| name_of(pod) == format!("{}-{}", name_of(set), start + place));
        let may_lag = spec["updateStrategy"]["type"] == "OnDelete" || place < partition;
        pod.is_some_and(|pod| is_ready(pod) && (may_lag || has_template(pod, set)))
    };
    (0..replicas).all(is_right) && pods.len() as i64 == replicas && status["availableReplicas"] == replicas
}

/// Which nodes it is for is left to the scenario, which has chosen them.
pub fn daemon_set_is_done(set: &Value, pods: &[&Value]) -> bool {
    let status = &set["status"];
    let is_alone = |pod: &Value| pods.iter().filter(|other| node_of(other) == node_of(pod)).count() == 1;
    let may_lag = set["spec"]["updateStrategy"]["type"] == "OnDelete" || status["numberMisscheduled"] != 0;
    pods.iter().all(|pod| is_alone(pod) && !is_finished(pod) && (may_lag || has_template(pod, set)))
        && pods.len() as i64 == status["desiredNumberScheduled"].int() + status["numberMisscheduled"].int()
        && status["numberUnavailable"].is_null()
}

/// A Job has ended and let go of its pods, or is suspended and has stopped them.
pub fn job_is_done(job: &Value, pods: &[&Value]) -> bool {
    let holds = |condition: &str| find_condition(&job["status"], condition)["status"] == "True";
    let rests = holds("Complete") || holds("Failed") || (holds("Suspended") && job["spec"]["suspend"].flag());
    rests && pods.iter().all(|pod| is_finished(pod) && pod["metadata"]["finalizers"].is_null())
}

fn has_template(pod: &Value, set: &Value) -> bool {
    pod["spec"]["containers"][0]["image"] == set["spec"]["template"]["spec"]["containers"][0]["image"]
}

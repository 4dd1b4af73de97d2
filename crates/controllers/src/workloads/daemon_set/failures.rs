//! Deletes a DaemonSet's finished pods, ever more slowly on a node where they keep failing.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::{Notice, Object, Time, Write};
use berth_view::{Decision, Phase, Pod};
use smol_str::SmolStr;

use super::placement::node_of;
use crate::MAX_WRITES;

const LONGEST_PAUSE_SECONDS: i64 = 900;

/// By node. After a restart the pauses start short again.
#[derive(Default)]
pub struct Failures(BTreeMap<SmolStr, Streak>);

#[derive(Default)]
struct Streak {
    /// The UID of the last pod that was let go.
    pod: SmolStr,
    pause_seconds: i64,
    /// When the next may be.
    until: Time,
}

impl Failures {
    pub fn clear_away<'a>(
        &mut self,
        set: &Arc<Object>,
        pods: impl Iterator<Item = &'a Pod>,
        now: Time,
        decision: &mut Decision,
    ) {
        self.0.retain(|_, streak| now < streak.until.plus_seconds(LONGEST_PAUSE_SECONDS));
        for pod in pods.filter(|pod| pod.is_finished() && !pod.is_deleting()).take(MAX_WRITES) {
            let node = node_of(pod);
            let streak = self.0.entry(node.clone()).or_default();
            if streak.pod != pod.uid {
                if now < streak.until {
                    decision.wake_by(streak.until);
                    continue;
                }
                let pause_seconds = (streak.pause_seconds * 2).clamp(1, LONGEST_PAUSE_SECONDS);
                *streak = Streak { pod: pod.uid.clone(), pause_seconds, until: now.plus_seconds(pause_seconds) };
            }
            let message = |how| format!("Found {how} daemon pod {}/{} on node {node}", pod.key.namespace, pod.key.name);
            let notice = match pod.phase {
                Phase::Failed => Notice::warning(set, "FailedDaemonPod", message("failed")),
                _ => Notice::normal(set, "SucceededDaemonPod", message("succeeded")),
            };
            decision.write_and_tell(Write::delete(pod), notice);
        }
    }
}

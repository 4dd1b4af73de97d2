//! Takes back a DisruptionTarget condition that no deletion followed.

use berth_api::{Condition, Key, Time, Write, find_condition};
use berth_view::{Context, Decider, Decision, Delta, Pod, View};

const STALE_SECONDS: i64 = 120;

pub struct Reprieve;

fn is_marked(pod: &Pod) -> bool {
    pod.targeted && pod.is_active()
}

impl Decider for Reprieve {
    fn name(&self) -> &'static str {
        "disruption-controller"
    }

    fn observe(&mut self, _view: &View, delta: &Delta, due: &mut Vec<Key>) {
        due.extend(delta.pod.after.iter().filter(|pod| is_marked(pod)).map(|pod| pod.key.clone()));
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let Some(pod) = context.view.pod(key).filter(|pod| is_marked(pod)) else { return Decision::default() };
        let mut value = pod.content();
        let mark = find_condition(&value["status"], "DisruptionTarget");
        let stale_at = Time::of(&mark["lastTransitionTime"]).unwrap_or(pod.created).plus_seconds(STALE_SECONDS);
        // A node ends a pod without deleting it.
        if mark["reason"] == "TerminationByKubelet" {
            Decision::default()
        } else if context.now < stale_at {
            Decision { wake_at: Some(stale_at), ..Decision::default() }
        } else {
            Condition::new("DisruptionTarget", false, "", "").set_in(&mut value["status"], context.now);
            Write::update(pod, value).through("status").into()
        }
    }
}

//! Deletes pods whose node has a NoExecute taint that they do not, or no longer, tolerate.
//!
//! Deadlines are worked out from the objects each time, so they survive restarts and follow every edit.

use berth_api::{Condition, DeleteOptions, Effect, Key, Notice, Taint, Time, Write};
use berth_view::{Context, Decider, Decision, Delta, Node, Pod, View, Wait};

pub struct TaintEviction;

fn evicting_taints(node: &Node) -> impl Iterator<Item = &Taint> {
    node.taints.iter().filter(|taint| taint.effect == Effect::NoExecute)
}

/// The taint that evicts the pod first, and when.
fn deadline<'a>(view: &'a View, pod: &Pod) -> Option<(Time, &'a Taint)> {
    let of_taint = |taint: &'a Taint| {
        let seconds =
            taint.tolerated_by(&pod.shape.tolerations).map_or(Some(0), |toleration| toleration.toleration_seconds)?;
        let start = taint.time_added.unwrap_or_default().max(pod.bound_at).end_of_second();
        Some((if seconds > 0 { start.plus_seconds(seconds) } else { Time::default() }, taint))
    };
    evicting_taints(view.node(pod.node.as_ref()?)?).filter_map(of_taint).min().filter(|_| !pod.is_deleting())
}

impl Decider for TaintEviction {
    fn name(&self) -> &'static str {
        "taint-eviction-controller"
    }

    fn observe(&mut self, view: &View, delta: &Delta, due: &mut Vec<Key>) {
        due.extend(delta.pod.after.iter().filter(|pod| deadline(view, pod).is_some()).map(|pod| pod.key.clone()));
        if delta.node.before != delta.node.after && delta.node.iter().any(|node| evicting_taints(node).next().is_some())
        {
            due.extend(view.pods_on(&delta.key().name).map(|pod| pod.key.clone()));
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let mut decision = Decision::default();
        let Some(pod) = context.view.pod(key) else { return decision };
        let Some((until, taint)) = deadline(context.view, pod) else { return decision };
        if context.now < until {
            decision.wake_by(until);
            decision.waits.push(Wait::Toleration { taint: taint.clone(), until });
            return decision;
        }
        let message = format!("Its node has the taint {taint}; see spec.tolerations");
        if pod.targeted {
            // The guard spares a pod whose toleration has just been lengthened.
            let deletion = Write::delete_with(pod, DeleteOptions::of_unchanged(pod));
            decision.write_and_tell(deletion, Notice::normal(&pod.object, "TaintManagerEviction", message));
        } else {
            let mut value = pod.content();
            Condition::new("DisruptionTarget", true, "DeletionByTaintManager", &message)
                .set_in(&mut value["status"], context.now);
            decision.write(Write::update(pod, value).through("status"));
        }
        decision
    }
}

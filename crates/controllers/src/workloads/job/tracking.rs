//! The finalizer that keeps a pod until its Job has counted it.

use std::sync::Arc;

use berth_api::resource::JOBS;
use berth_api::{Object, Write};
use berth_view::{Context, Decision, Pod, View};
use serde_json::json;

use super::{ending, is_managed_elsewhere};
use crate::MAX_WRITES;
use crate::claim::Selectors;

pub const FINALIZER: &str = "batch.kubernetes.io/job-tracking";
/// How long a pod without a controller waits to see whether a Job that selects it adopts it.
const ADOPTION_SECONDS: i64 = 5;

pub fn is_tracked(pod: &Object) -> bool {
    pod.has_finalizer(FINALIZER)
}

pub fn set_tracked(pod: &Pod, tracked: bool) -> Write {
    let others = pod.finalizers.iter().map(|name| name.as_str()).filter(|name| *name != FINALIZER);
    let finalizers: Vec<_> = others.chain(tracked.then_some(FINALIZER)).collect();
    Write::amend(pod, json!({"metadata": {"finalizers": finalizers}}))
}

pub fn release_all<'a>(pods: impl Iterator<Item = &'a Pod>) -> Decision {
    pods.filter(|pod| is_tracked(pod)).take(MAX_WRITES).map(|pod| set_tracked(pod, false)).collect()
}

/// The Job that controls the pod, unless it is going or gone.
pub fn job_of<'a>(view: &'a View, pod: &Pod) -> Option<&'a Arc<Object>> {
    let owner = pod.controller()?;
    view.get(&pod.key.sibling(JOBS, owner.name.clone())).filter(|job| job.uid == owner.uid && !job.is_deleting())
}

/// Lets go of a pod that no Job will count.
pub fn release_stray(pod: &Pod, selectors: &Selectors, context: &Context) -> Decision {
    let (view, mut decision) = (context.view, Decision::default());
    if !is_tracked(pod) || job_of(view, pod).is_some() {
        return decision;
    }
    let mut suitors = selectors.selecting(JOBS, pod).filter_map(|key| view.get(&key)).filter(|job| !job.is_deleting());
    let adopts = |job: &Arc<Object>| {
        let job = job.content();
        ending(&job["status"]).is_none() && !is_managed_elsewhere(&job)
    };
    if pod.controller().is_none() && !pod.is_deleting() && suitors.any(adopts) {
        decision.wake_by(context.now.plus_seconds(ADOPTION_SECONDS));
    } else {
        decision.write(set_tracked(pod, false));
    }
    decision
}

//! StatefulSets, DaemonSets, Jobs, CronJobs and autoscalers.

mod autoscaler;
mod cron_job;
mod daemon_set;
mod history;
mod job;
mod refusal;
mod stateful_set;
pub mod usage;

use std::sync::Arc;

use berth_view::{Decider, Delta, Pod};

pub fn all(usage: Arc<dyn usage::PodUsage>) -> Vec<Box<dyn Decider>> {
    vec![
        Box::new(autoscaler::Autoscalers::new(usage)),
        Box::new(cron_job::CronJobs::default()),
        Box::new(daemon_set::DaemonSets::default()),
        Box::new(job::Expiry),
        Box::new(job::Jobs::default()),
        Box::new(stateful_set::StatefulSets::default()),
    ]
}

pub fn of_lasting_pods() -> Vec<Box<dyn Decider>> {
    vec![Box::new(daemon_set::DaemonSets::default()), Box::new(stateful_set::StatefulSets::default())]
}

pub fn jobs() -> Box<dyn Decider> {
    Box::new(job::Jobs::default())
}

/// Whether a pod changed in a way that bears on the set that it belongs to.
fn matters_to_set(delta: &Delta) -> bool {
    let seen = |pod: &Arc<Pod>| (pod.shape.clone(), pod.is_finished(), pod.is_deleting(), pod.ready_since);
    delta.pod.before.as_ref().map(seen) != delta.pod.after.as_ref().map(seen)
}

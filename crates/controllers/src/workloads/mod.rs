//! StatefulSets, DaemonSets, Jobs, CronJobs and autoscalers.

use berth_view::Decider;

pub fn all() -> Vec<Box<dyn Decider>> {
    Vec::new()
}

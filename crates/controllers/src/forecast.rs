//! The controllers that a forecast runs: those that make, count and remove pods and their claims. Autoscalers and
//! CronJobs are left out, since they go by what no snapshot has.

use std::collections::BTreeSet;
use std::time::Duration;

use berth_api::resource::{REPLICA_SETS, REPLICATION_CONTROLLERS};
use berth_view::{Decider, Pod};
use smol_str::SmolStr;

use crate::{access, budget, deployment, extensions, garbage, nodes, replicas, storage, workloads};

pub struct Forecasters {
    /// At the start they need not be shown the pods for which `is_plain` holds.
    pub deciders: Vec<Box<dyn Decider>>,
    /// It takes an owner that the view lacks for gone.
    pub garbage_collector: Box<dyn Decider>,
}

impl Forecasters {
    /// Every node but the `silent` ones counts as sending heartbeats.
    pub fn new(node_grace: Duration, silent: BTreeSet<SmolStr>) -> Self {
        let mut deciders = workloads::of_lasting_pods();
        deciders.push(Box::new(deployment::Deployments::default()));
        deciders.push(Box::new(replicas::Replicas::new(REPLICA_SETS, "replicaset-controller")));
        deciders.push(Box::new(replicas::Replicas::new(REPLICATION_CONTROLLERS, "replication-controller")));
        deciders.extend(nodes::all(node_grace, Some(silent)));
        deciders.push(Box::new(budget::Budgets::default()));
        deciders.extend([access::quotas(), workloads::jobs(), extensions::definitions()]);
        deciders.extend(storage::all());
        Self { deciders, garbage_collector: Box::new(garbage::GarbageCollector) }
    }

    /// Whether no controller remembers anything about the pod, or has anything to do for it.
    pub fn is_plain(pod: &Pod) -> bool {
        pod.is_healthy() && !pod.targeted && !pod.shape.has_claims() && pod.finalizers.is_empty()
    }
}

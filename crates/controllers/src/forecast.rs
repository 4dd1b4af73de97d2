//! The controllers that a forecast runs: those that make, count and remove pods and their claims. Autoscalers and
//! CronJobs are left out, since they go by what no snapshot has.

use std::collections::BTreeSet;
use std::time::Duration;

use berth_api::resource::{REPLICA_SETS, REPLICATION_CONTROLLERS};
use berth_view::Decider;
use smol_str::SmolStr;

use crate::{access, budget, deployment, extensions, garbage, nodes, replicas, storage, workloads};

pub struct Forecasters {
    /// Those of workloads. They keep nothing about pods, so they need not be shown the ones that exist at the start.
    pub owners: Vec<Box<dyn Decider>>,
    /// It takes an owner that the view lacks for gone.
    pub garbage_collector: Box<dyn Decider>,
    pub others: Vec<Box<dyn Decider>>,
}

impl Forecasters {
    /// Every node but the `silent` ones counts as sending heartbeats.
    pub fn new(node_grace: Duration, silent: BTreeSet<SmolStr>) -> Self {
        let mut owners = workloads::of_lasting_pods();
        owners.push(Box::new(deployment::Deployments::default()));
        owners.push(Box::new(replicas::Replicas::new(REPLICA_SETS, "replicaset-controller")));
        owners.push(Box::new(replicas::Replicas::new(REPLICATION_CONTROLLERS, "replication-controller")));
        let mut others = nodes::all(node_grace, Some(silent));
        others.extend([
            Box::new(budget::Budgets::default()),
            access::quotas(),
            workloads::jobs(),
            extensions::definitions(),
        ]);
        others.extend(storage::all());
        Self { owners, garbage_collector: Box::new(garbage::GarbageCollector), others }
    }
}

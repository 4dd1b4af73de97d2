//! The controllers. Each is a pure `Decider`: a view and the time in, writes out.

mod access;
mod budget;
mod claim;
mod deployment;
mod extensions;
mod forecast;
mod garbage;
mod housekeeping;
mod joining;
mod namespace;
mod namespace_defaults;
mod network;
mod nodes;
mod pods;
mod replicas;
mod room;
mod scale;
mod storage;
mod victims;
mod workloads;

use std::sync::Arc;
use std::time::Duration;

use berth_api::resource::{REPLICA_SETS, REPLICATION_CONTROLLERS};
use berth_view::Decider;

pub use access::issuers;
pub use forecast::Forecasters;
pub use nodes::AWAITS_MACHINE_LABEL;
pub use workloads::usage::{ContainerUsage, NoUsage, PodUsage, Sample};

/// The most writes in one decision. The rest follow in the next.
const MAX_WRITES: usize = 500;

pub struct Settings {
    /// How long a node may stay silent.
    pub node_grace: Duration,
    /// The cluster's CA certificate, published in every namespace.
    pub authority_pem: String,
    /// What autoscalers go by.
    pub usage: Arc<dyn PodUsage>,
}

pub fn all(settings: Settings) -> Vec<Box<dyn Decider>> {
    let core: Vec<Box<dyn Decider>> = vec![
        Box::new(budget::Budgets::default()),
        Box::new(deployment::Deployments::default()),
        Box::new(garbage::GarbageCollector),
        Box::new(namespace::NamespaceDeletion),
        Box::new(namespace_defaults::NamespaceDefaults { authority_pem: settings.authority_pem }),
        Box::new(replicas::Replicas::new(REPLICA_SETS, "replicaset-controller")),
        Box::new(replicas::Replicas::new(REPLICATION_CONTROLLERS, "replication-controller")),
    ];
    [
        core,
        nodes::all(settings.node_grace, None),
        access::all(),
        extensions::all(),
        housekeeping::all(),
        joining::all(),
        network::all(),
        storage::all(),
        workloads::all(settings.usage),
    ]
    .into_iter()
    .flatten()
    .collect()
}

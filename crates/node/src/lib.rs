//! The agent that runs a node's pods. It sees the cluster only through a `Client`, and containers only through a
//! `Runtime`. Each pod has one worker, which carries out what `berth_lifecycle` decides.

mod admission;
mod checks;
mod chores;
mod effects;
mod fan_out;
mod heartbeat;
mod images;
mod machine;
mod pods;
mod ports;
mod pressure;
mod records;
mod roster;
mod services;
mod site;
mod streams;
mod worker;

use std::sync::Arc;
use std::time::Duration;

use berth_api::resource::{NODES, PODS};
use berth_api::{Client, Clock, FieldSelector, Query, Update};
use berth_lifecycle::Machine;
use berth_runtime::Runtime;
use berth_volume::Volumes;
use futures_util::stream::BoxStream;

pub use fan_out::run_together;
pub use machine::{host_addresses, host_name, simulated_machine, this_machine};
pub use records::Records;

/// The source of the agent's Events. Tools look for this name.
const COMPONENT: &str = "kubelet";
const RETRY_PAUSE: Duration = Duration::from_secs(1);

type Updates = BoxStream<'static, Update>;

pub struct Agent {
    pub client: Arc<dyn Client>,
    pub runtime: Arc<dyn Runtime>,
    /// `None` on a simulated node.
    pub volumes: Option<Arc<Volumes>>,
    pub clock: Clock,
    pub machine: Machine,
    pub records: Records,
    pub heartbeat_interval: Duration,
}

impl Agent {
    /// Runs for ever. Dropping it leaves the containers running, for the next agent to adopt.
    pub async fn run(self: Arc<Self>) {
        let name = &self.machine.name;
        let Ok(fields) = FieldSelector::parse(PODS, &format!("spec.nodeName={name}")) else { return };
        let pods = self.client.follow(Query { fields, ..Query::all(PODS) });
        let node = self.client.follow(Query { fields: FieldSelector::default().and_name(name), ..Query::all(NODES) });
        self.run_on(node, pods).await;
    }

    async fn run_on(self: Arc<Self>, node: Updates, pods: Updates) {
        let site = site::Site::new(self);
        let tend_machine = async {
            if !site.machine.is_simulated {
                Box::pin(async { tokio::join!(site.services.follow(site.client.as_ref()), pressure::run(&site)) })
                    .await;
            }
        };
        tokio::join!(tend_machine, heartbeat::run(&site, node), pods::run(&site, pods));
    }
}

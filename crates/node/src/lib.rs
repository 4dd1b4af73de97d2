//! The agent that runs a node's pods. It sees the cluster only through a `Client`, and containers only through a
//! `Runtime`. Each pod has one worker, which carries out what `berth_lifecycle` decides.

mod heartbeat;
mod logs;
mod machine;
mod pods;
mod records;
mod worker;

use std::sync::Arc;
use std::time::Duration;

use berth_api::{Client, Clock};
use berth_lifecycle::Machine;
use berth_runtime::Runtime;

pub use machine::{host_addresses, host_name, this_machine};
pub use records::Records;

/// The source of the agent's Events. Tools look for this name.
const COMPONENT: &str = "kubelet";

pub struct Agent {
    pub client: Arc<dyn Client>,
    pub runtime: Arc<dyn Runtime>,
    pub clock: Clock,
    pub machine: Machine,
    pub records: Records,
    pub heartbeat_interval: Duration,
}

impl Agent {
    /// Runs for ever. Dropping it leaves the containers running, for the next agent to adopt.
    pub async fn run(self: Arc<Self>) {
        tokio::join!(heartbeat::run(&self), pods::run(&self));
    }
}

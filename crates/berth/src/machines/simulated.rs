//! The provider `simulated`: each host is a real agent in this process, whose containers only pretend to run.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use berth_api::resource::{NODES, PODS};
use berth_api::{Client, FieldSelector, Key, Query, stable_hash};
use berth_lifecycle::Machine;
use berth_machines::{Failure, Instance, Order, Provider};
use berth_node::{Agent, Records, simulated_machine};
use berth_registry::Registry;
use berth_runtime::Simulated;
use berth_view::SIMULATED_LABEL;
use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::task::JoinSet;

/// On a Node. Its agent is stopped while this is "true".
const SILENT: &str = "simulated.berth.dev/silent";

pub struct SimulatedHosts {
    registry: Arc<Registry>,
    heartbeat_interval: Duration,
    /// By the Machine's UID. `None` from a deletion until the check that confirms it.
    hosts: Mutex<BTreeMap<String, Option<JoinSet<()>>>>,
}

impl SimulatedHosts {
    pub fn new(registry: Arc<Registry>, heartbeat_interval: Duration) -> Self {
        Self { registry, heartbeat_interval, hosts: Mutex::default() }
    }

    fn start(&self, order: &Order) -> Instance {
        self.hosts.lock().entry(order.uid.clone()).or_default().get_or_insert_with(|| {
            JoinSet::from_iter([run(self.registry.clone(), machine(order), self.heartbeat_interval)])
        });
        Instance { provider_id: format!("simulated://{}", order.uid), state: "running".into() }
    }
}

#[async_trait]
impl Provider for SimulatedHosts {
    async fn create(&self, order: &Order) -> Result<Instance, Failure> {
        Ok(self.start(order))
    }

    /// A host that it has not heard of is from before a restart, and comes back.
    async fn status(&self, order: &Order) -> Result<Option<Instance>, Failure> {
        if matches!(self.hosts.lock().get(&order.uid), Some(None)) {
            self.hosts.lock().remove(&order.uid);
            return Ok(None);
        }
        Ok(Some(self.start(order)))
    }

    async fn delete(&self, order: &Order) -> Result<(), Failure> {
        let host = self.hosts.lock().insert(order.uid.clone(), None);
        if let Some(mut tasks) = host.flatten() {
            tasks.shutdown().await;
        }
        Ok(())
    }
}

fn machine(order: &Order) -> Machine {
    let [first, second, third, ..] = stable_hash(&order.uid).to_le_bytes();
    Machine {
        name: order.node_name.as_str().into(),
        // Reserved, like the addresses of --simulated-nodes, and apart from those.
        address: Ipv4Addr::new(241 + first % 14, second, third, 1).into(),
        labels: [order.node_labels(), vec![(SIMULATED_LABEL.into(), "true".into())]].concat(),
        ..simulated_machine(1, 1)
    }
}

async fn run(registry: Arc<Registry>, machine: Machine, heartbeat_interval: Duration) {
    let (name, clock, records) = (machine.name.clone(), registry.clock().clone(), Records::in_memory());
    let runtime = Arc::new(Simulated::new(machine.address, clock.clone()));
    if let Ok(fields) = FieldSelector::parse(PODS, &format!("spec.nodeName={name}")) {
        let pods = registry.store().list(&Query { fields, ..Query::all(PODS) }).items;
        pods.iter().for_each(|pod| runtime.adopt(&pod.value()));
    }
    let client = registry.clone();
    let agent = Arc::new(Agent { client, runtime, volumes: None, clock, machine, records, heartbeat_interval });
    let mut changes = registry.follow(Query { fields: FieldSelector::default().and_name(&name), ..Query::all(NODES) });
    let is_silent = || {
        let node = registry.store().get(&Key::node(name.clone()));
        node.is_some_and(|node| node.content()["metadata"]["annotations"][SILENT] == "true")
    };
    loop {
        while is_silent() && changes.next().await.is_some() {}
        tokio::select! {
            () = agent.clone().run() => return,
            () = async { while !is_silent() { changes.next().await; } } => {}
        }
    }
}

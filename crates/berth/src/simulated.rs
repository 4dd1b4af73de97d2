//! Nodes with real agents, whose containers only pretend to run.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use berth_api::Query;
use berth_api::resource::PODS;
use berth_node::{Agent, Records, simulated_machine};
use berth_registry::Registry;
use berth_runtime::Simulated;
use berth_view::counted;
use clap::value_parser;

use crate::output::note;

#[derive(Clone, Copy, clap::Args)]
pub struct Nodes {
    /// Instead of this machine, use N nodes on which pods only pretend to run
    #[arg(
        long = "simulated-nodes",
        value_name = "N",
        conflicts_with = "cri",
        default_value_t = 0,
        hide_default_value = true
    )]
    pub count: u16,
    /// Deal the simulated nodes to N zones
    #[arg(long, value_name = "N", default_value_t = 1, requires = "count", value_parser = value_parser!(u16).range(1..))]
    zones: u16,
}

impl Nodes {
    /// Returns their names. They run until the runtime ends.
    pub fn start(self, registry: &Arc<Registry>, heartbeat_interval: Duration) -> Vec<String> {
        if self.count == 0 {
            return Vec::new();
        }
        let (clock, mut runtimes, mut agents) = (registry.clock(), BTreeMap::new(), Vec::new());
        for machine in (1..=self.count).map(|number| simulated_machine(number, self.zones)) {
            let runtime = Arc::new(Simulated::new(machine.address, clock.clone()));
            runtimes.insert(machine.name.to_string(), runtime.clone());
            let (client, records) = (registry.clone(), Records::in_memory());
            agents.push(Agent {
                client,
                runtime,
                volumes: None,
                clock: clock.clone(),
                machine,
                records,
                heartbeat_interval,
            });
        }
        let (names, registry) = (runtimes.keys().cloned().collect(), registry.clone());
        tokio::spawn(async move {
            // Real containers outlive a restart of berth, so these do too.
            for pod in registry.store().list(&Query::all(PODS)).items {
                runtimes.get(pod.selected("spec.nodeName")).inspect(|runtime| runtime.adopt(&pod.content()));
                tokio::task::consume_budget().await;
            }
            berth_node::run_together(registry, agents).await;
        });
        let (nodes, zones) = (counted(self.count, "simulated node"), counted(self.zones.min(self.count), "zone"));
        note(format_args!("This cluster has {nodes} in {zones}. Its pods only pretend to run."));
        names
    }
}

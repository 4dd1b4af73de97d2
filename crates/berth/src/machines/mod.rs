//! The providers that this server offers to Machines.

mod program;
mod simulated;
mod tickets;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use berth_api::check_name;
use berth_machines::{Actuator, Provider};
use berth_registry::Registry;
use berth_view::Decider;
use rustix::fs::{Access, access};

use crate::data_dir::DataDir;
use crate::duration;
use program::Program;
use simulated::SimulatedHosts;
pub use tickets::Tickets;

#[derive(Clone, clap::Args)]
#[group(id = "machine_flags")]
pub struct Flags {
    /// Let Machines name this provider, whose program creates, checks and deletes hosts; may be repeated
    #[arg(long = "machine-provider", value_name = "NAME=PROGRAM", value_parser = registration)]
    programs: Vec<(String, PathBuf)>,
    /// How long one call of a provider's program may take
    #[arg(long = "machine-provider-timeout", value_name = "DURATION", default_value = "5m", value_parser = duration::parse)]
    timeout: Duration,
}

fn registration(text: &str) -> Result<(String, PathBuf), String> {
    let (name, program) = text.split_once('=').ok_or("expected NAME=PROGRAM")?;
    check_name(name).map_err(|why| format!("the name {why}"))?;
    if ["local", "simulated"].contains(&name) {
        return Err(format!("{name} is built in; choose another name"));
    }
    let path = std::path::absolute(program).ok().filter(|path| path.is_file() && access(path, Access::EXEC_OK).is_ok());
    Ok((name.into(), path.ok_or_else(|| format!("{program} is not the path of an executable file"))?))
}

pub struct Providers {
    registry: Arc<Registry>,
    heartbeat_interval: Duration,
    lasting: BTreeMap<String, Arc<dyn Provider>>,
}

impl Providers {
    /// `api` is where this server listens.
    pub fn new(
        flags: &Flags,
        data: &DataDir,
        registry: &Arc<Registry>,
        api: SocketAddr,
        heartbeat_interval: Duration,
    ) -> anyhow::Result<Self> {
        let mut providers = Self { registry: registry.clone(), heartbeat_interval, lasting: BTreeMap::new() };
        for (name, path) in &flags.programs {
            anyhow::ensure!(!providers.lasting.contains_key(name), "--machine-provider names {name} twice");
            let program = Program::new(path.clone(), flags.timeout, data, Tickets::new(registry.clone()), api);
            providers = providers.with(name, Arc::new(program));
        }
        Ok(providers)
    }

    pub fn with(mut self, name: &str, provider: Arc<dyn Provider>) -> Self {
        self.lasting.insert(name.into(), provider);
        self
    }

    /// For one term as the leader. Simulated hosts end with it, and the next leader brings them back.
    pub fn deciders(&self) -> Vec<Box<dyn Decider>> {
        let mut providers = self.lasting.clone();
        let simulated = SimulatedHosts::new(self.registry.clone(), self.heartbeat_interval);
        providers.insert("simulated".into(), Arc::new(simulated));
        let mut deciders = berth_machines::deciders(providers.keys().cloned().collect());
        deciders.push(Box::new(Actuator::new(self.registry.clone(), self.registry.clock().clone(), providers)));
        deciders
    }
}

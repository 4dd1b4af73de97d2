//! Assembles this machine's node, in a server's process or on its own.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use berth_api::{Client, JsonExt, Key, Time};
use berth_lifecycle::Thresholds;
use berth_network::Network;
use berth_node::{Agent, Records};
use berth_runtime::BuiltIn;
use berth_volume::Volumes;
use tokio::net::TcpListener;

use crate::configure;
use crate::data_dir::DataDir;
use crate::engine::Engine;

pub const AGENT_PORT: u16 = 10250;

#[derive(Default)]
pub struct Settings {
    pub name: String,
    pub engine: Engine,
    /// Where other machines reach this one, in place of its first address.
    pub address: Option<IpAddr>,
    pub labels: Vec<(String, String)>,
    pub heartbeat_interval: Duration,
    /// Where the API listens, if that is in this process.
    pub local_api: Option<SocketAddr>,
    /// Where the agent serves logs and sessions.
    pub agent_port: Option<u16>,
    pub guards: Guards,
    pub executable: Option<Arc<dyn configure::Executable>>,
}

/// How a node protects its machine from its pods and its cluster.
#[derive(Clone, Default, clap::Args)]
pub struct Guards {
    /// Evict pods when less than this is left, as in `memory.available<1Gi,nodefs.available<5%`
    #[arg(long, value_name = "THRESHOLDS")]
    eviction_hard: Option<Thresholds>,
    /// Let pods set these sysctls beside the safe ones; a name may end in `*`
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    allowed_unsafe_sysctls: Vec<String>,
    #[command(flatten)]
    configure: configure::Flags,
}

#[derive(Debug, thiserror::Error)]
pub enum Unprivileged {
    #[error("Containers need root")]
    NotRoot,
    #[error("Containers need root with its full privileges ({0})")]
    Confined(String),
}

/// The name is kept in the data folder, so that renaming the machine does not strand its pods.
pub fn name(data: &DataDir, wanted: Option<&str>) -> Result<String> {
    let name = data.read_or_create("node-name", || Ok(wanted.map_or_else(berth_node::host_name, str::to_owned)))?;
    berth_api::check_subdomain(name.trim())
        .map_err(|why| anyhow!("the name in {} {why}", data.path().join("node-name").display()))?;
    Ok(name.trim().into())
}

/// Before a server's node first takes the host name. Two machines with one name would each run all of its pods.
///
/// A silent Node may be taken over, since a restored cluster still has those of the machines that were lost.
pub async fn check_name_is_free(data: &DataDir, client: &dyn Client, grace: Duration) -> Result<()> {
    let (name, file) = (berth_node::host_name(), data.path().join("node-name"));
    if file.exists() {
        return Ok(());
    }
    let node = client.get(&Key::node(name.as_str())).await?;
    let Some((node, lease)) = node.zip(client.get(&Key::node_lease(name.as_str())).await?) else { return Ok(()) };
    let Ok(address) = node.content()["status"]["addresses"][0]["address"].text().parse::<IpAddr>() else {
        return Ok(());
    };
    let renewed = Time::of(&lease.content()["spec"]["renewTime"]);
    let is_silent = renewed.is_none_or(|renewed| crate::real_clock().now().since(renewed) > grace);
    ensure!(
        is_silent || address.is_loopback() || berth_node::host_addresses().contains(&address),
        "the node name {name} is taken by the machine at {address}; change this one's host name, or write another \
         name in {}. If that machine is gone, start again when --node-grace has passed",
        file.display()
    );
    Ok(())
}

/// For the agent of a server's own node. If the usual port is taken, any will do, since the Node says which it is.
pub async fn listen(address: Option<IpAddr>) -> Result<TcpListener> {
    let address = address.or(berth_node::host_addresses().first().copied()).unwrap_or(Ipv4Addr::LOCALHOST.into());
    let listener = TcpListener::bind(&[AGENT_PORT, 0].map(|port| SocketAddr::new(address, port))[..]).await;
    listener.with_context(|| format!("cannot listen on {address} for the other servers"))
}

/// The node runs until the runtime ends.
pub async fn start(data: &DataDir, client: Arc<dyn Client>, settings: Settings) -> Result<Arc<Agent>> {
    if !crate::is_root() {
        return Err(Unprivileged::NotRoot.into());
    }
    let executable = settings.executable.unwrap_or_else(|| Arc::new(configure::Fixed));
    let configure = settings.guards.configure.open(data, client.clone(), &settings.name, executable)?;
    let clock = crate::real_clock();
    let owner = BuiltIn::claim(&data.containers()).context("cannot create the folder for containers")?;
    let (runtime, bridge) = settings.engine.open(data, &owner).await?;
    let mut machine = berth_node::this_machine(&settings.name, data.path());
    machine.address = settings.address.unwrap_or(machine.address);
    machine.labels.extend(settings.labels);
    machine.agent_port = settings.agent_port;
    let network = berth_network::Settings { owner, node: settings.name, bridge, local_api: settings.local_api };
    let network = Network::start(client.clone(), clock.clone(), network).await?;
    machine.name_server = Some(network.address.into());
    machine.labels.extend(network.labels);
    machine.thresholds = settings.guards.eviction_hard.unwrap_or_default();
    machine.allowed_sysctls = settings.guards.allowed_unsafe_sysctls;
    let volumes = Arc::new(Volumes::open(data.path().join("volumes"), client.clone(), machine.clone(), clock.clone()));
    tokio::spawn(volumes.clone().run());
    let agent = Arc::new(Agent {
        client,
        runtime,
        volumes: Some(volumes),
        clock,
        machine,
        records: Records::open(data.pod_records()).context("cannot create the folder for pod records")?,
        heartbeat_interval: settings.heartbeat_interval,
    });
    tokio::spawn(agent.clone().run());
    tokio::spawn(configure);
    Ok(agent)
}

//! `berth join`: this machine's node, for a cluster whose servers are elsewhere.

mod certificate;
mod journal;
mod membership;
mod server;

use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use berth_api::{Client, Time, check_label_key, check_label_value, check_subdomain};
use berth_registry::access::is_protected_label;
use berth_server::{Leaf, Trust};
use tokio::net::TcpListener;

use crate::client::{Endpoint, Failover, Remote};
use crate::data_dir::{DataDir, DataDirFlag};
use crate::engine::Engine;
use crate::output::{self, note};
use crate::release::Executable;
use crate::servers::holds_a_cluster;
use crate::token::JoinToken;
use crate::{node, up};
use journal::Journaled;
use membership::Membership;
pub use membership::refuse_joined;
pub use server::{Certificates, announce};

const RETRY_PAUSE: Duration = Duration::from_secs(5);

/// Run this machine as a node of a cluster
///
/// The data folder keeps --server and the --node-* flags, so a later start needs neither them nor the token.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth join --server https://192.0.2.10:6443 --token \"$TOKEN\"")]
pub struct Join {
    #[command(flatten)]
    data: DataDirFlag,
    /// One or more of the cluster's servers; the others are learnt from it
    #[arg(long, value_name = "URL,...", value_delimiter = ',')]
    server: Vec<Endpoint>,
    /// What `berth token create` printed
    #[arg(long, env = "BERTH_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// The node's name [default: the host name]
    #[arg(long, value_name = "NAME", value_parser = node_name)]
    node_name: Option<String>,
    /// Labels with which the node registers
    #[arg(long, value_name = "KEY=VALUE,...", value_delimiter = ',', value_parser = label)]
    node_labels: Vec<(String, String)>,
    /// Where other machines reach this one [default: the address from which it reaches the servers]
    #[arg(long, value_name = "ADDRESS")]
    node_ip: Option<IpAddr>,
    /// Where servers reach this node for logs and sessions [default: 10250]
    #[arg(long, value_name = "PORT")]
    node_port: Option<u16>,
    #[command(flatten)]
    engine: Engine,
    #[command(flatten)]
    guards: node::Guards,
    #[command(flatten)]
    upgrades: crate::release::Upgrades,
}

fn node_name(text: &str) -> Result<String, &'static str> {
    // It is also the value of a label.
    check_subdomain(text).and_then(|()| check_label_value(text)).map(|()| text.into())
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    check_label_key(key).and_then(|()| check_label_value(value))?;
    if is_protected_label(key) {
        return Err("a node may not give itself this label; set it with `kubectl label node`");
    }
    Ok((key.into(), value.into()))
}

impl Join {
    pub fn run(self) -> Result<()> {
        output::start_logging();
        let token = self.token.as_deref().filter(|token| !token.is_empty()).map(str::parse).transpose()?;
        ensure!(crate::is_root(), "a node runs containers, and so needs root");
        let data = DataDir::create(&self.data.path()?)?;
        let path = data.path().display();
        let is_a_servers = data.kubeconfig().exists() || holds_a_cluster(&data)?;
        ensure!(!is_a_servers, "{path} is a server's data folder; pass another --data-dir");
        let _lock = data.lock()?;
        up::raise_file_limit();
        tokio::runtime::Runtime::new()?.block_on(async {
            let mut interrupts = up::Interrupts::new(false)?;
            let executable = Executable::new(&data, self.upgrades)?;
            tokio::select! {
                started = self.start(&data, token, &executable) => started?,
                _ = interrupts.next() => return Ok(()),
            }
            if executable.is_due_before(interrupts.next()).await {
                return executable.restart(None);
            }
            note("berth has stopped. Containers keep running until `berth down`.");
            Ok(())
        })
    }

    /// The node runs until the runtime ends.
    async fn start(&self, data: &DataDir, token: Option<JoinToken>, executable: &Arc<Executable>) -> Result<()> {
        let (name, mut membership) = self.settle(data, token.as_ref())?;
        let address = membership.address.or_else(|| address_towards(&membership.servers()));
        let listener = listen(address, membership.port.unwrap_or(node::AGENT_PORT)).await?;
        let leaf = Arc::new(match (certificate::load(data)?, &token) {
            (Some(leaf), _) if crate::real_clock().now() < leaf.expiry() => leaf,
            (_, Some(token)) => enrol(data, &name, &mut membership, token).await?,
            (Some(leaf), None) => bail!(certificate::expired(&name, &leaf)),
            (None, None) => bail!("this machine has not joined yet; pass --token, from `berth token create`"),
        });
        let trust = Trust::from_pem(&membership.authority).context("the data folder has no certificate authority")?;
        let failover = Failover::new(membership.servers(), trust.to_servers(Some(leaf.clone()))?, None);
        let client: Arc<dyn Client> = Arc::new(Remote::over(failover.clone()));
        let settings = node::Settings {
            name: name.clone(),
            address,
            engine: self.engine.clone(),
            guards: self.guards.clone(),
            executable: Some(executable.clone()),
            labels: membership.labels.clone(),
            heartbeat_interval: membership.learn_heartbeat(client.as_ref()).await,
            agent_port: Some(listener.local_addr()?.port()),
            ..node::Settings::default()
        };
        membership.save(data)?;
        tokio::spawn(membership.learn_servers(data.clone(), client.clone(), failover.clone()));
        let tls = trust.from_servers(leaf.clone())?;
        tokio::spawn(certificate::renew(data.clone(), name.clone(), leaf, client.clone(), failover));
        let journaled =
            Journaled::open(&data.path().join("journals"), client.clone()).context("cannot keep journals")?;
        let agent = node::start(data, Arc::new(journaled), settings).await?;
        crate::release::announce(executable, client.clone(), berth_api::Key::node(name.as_str()));
        tokio::spawn(berth_server::serve_agent(agent, client, listener, tls));
        note(format_args!("berth is running the node {name}"));
        Ok(())
    }

    /// The node's name and membership: what the folder holds, and the flags over that.
    fn settle(&self, data: &DataDir, token: Option<&JoinToken>) -> Result<(String, Membership)> {
        let (path, earlier) = (data.path().display(), Membership::load(data)?);
        let name = match &earlier {
            Some(_) => node::name(data, None)?,
            None => self.node_name.clone().unwrap_or_else(berth_node::host_name),
        };
        let is_same = self.node_name.as_ref().is_none_or(|wanted| *wanted == name);
        ensure!(is_same, "{path} has joined as {name}; leave out --node-name, or pass another --data-dir");
        if let Some(earlier) = &earlier {
            let joined = Trust::from_pem(&earlier.authority)?.fingerprint();
            let is_same = token.is_none_or(|token| token.fingerprint == joined);
            ensure!(is_same, "{path} has joined another cluster than the token's; pass another --data-dir");
            if !self.node_labels.is_empty() && self.node_labels != earlier.labels {
                note("--node-labels applies when a node registers; change this one's with `kubectl label node`.");
            }
        }
        let mut membership = earlier.unwrap_or_default();
        if !self.server.is_empty() {
            membership.given_servers = self.server.clone();
        }
        if !self.node_labels.is_empty() {
            membership.labels = self.node_labels.clone();
        }
        (membership.address, membership.port) =
            (self.node_ip.or(membership.address), self.node_port.or(membership.port));
        ensure!(!membership.given_servers.is_empty(), "this machine has not joined yet; pass --server and --token");
        Ok((name, membership))
    }
}

/// The folder is bound to a name and a cluster only once the cluster has agreed.
async fn enrol(data: &DataDir, name: &str, membership: &mut Membership, token: &JoinToken) -> Result<Leaf> {
    let trust = certificate::find_authority(&membership.servers(), token).await?;
    let pem = certificate::enrol(data, name, membership.servers(), &trust, token).await.context("cannot join")?;
    membership.authority = trust.pem();
    node::name(data, Some(name))?;
    membership.save(data)?;
    certificate::save(data, &pem)
}

/// Connecting a datagram socket only looks up the route.
fn address_towards(servers: &[Endpoint]) -> Option<IpAddr> {
    servers.iter().find_map(|server| {
        let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).ok()?;
        socket.connect((server.host.as_str(), server.port)).ok()?;
        Some(socket.local_addr().ok()?.ip()).filter(|address| !address.is_loopback())
    })
}

async fn listen(address: Option<IpAddr>, port: u16) -> Result<TcpListener> {
    let address = SocketAddr::new(address.unwrap_or(Ipv4Addr::UNSPECIFIED.into()), port);
    let listener = TcpListener::bind(address).await;
    listener.map_err(|error| anyhow!("cannot listen on {address}: {error}; see --node-ip and --node-port"))
}

/// Looks at the clock each hour, since timers stand still while a machine is suspended.
async fn sleep_until(time: Time) {
    let clock = crate::real_clock();
    while clock.now() < time {
        tokio::time::sleep(time.since(clock.now()).min(Duration::from_secs(3600))).await;
    }
}

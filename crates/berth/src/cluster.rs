//! Assembles a cluster from its parts and starts them.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use berth_node::Agent;
use berth_registry::Registry;
use berth_server::{Authority, Credentials, Gateway, Keys, Meter, Nodes, ProxyIdentity, Server};

use crate::address::{bind, reachable, server_names};
use crate::data_dir::DataDir;
use crate::engine::Engine;
use crate::output::note;
use crate::servers::{AUTHORITY_FILE, Candidacy, PROXY_FILE, Storage, TOKEN_KEY_FILE, Vault};
use crate::usage::Metered;
use crate::{join, local, machines, node, simulated};

const LONGEST_HEARTBEAT: Duration = Duration::from_secs(10);
const BACKLOG: u32 = 1024;

pub struct Settings {
    pub listen: String,
    pub storage: Storage,
    pub with_node: bool,
    pub engine: Engine,
    pub simulated: simulated::Nodes,
    pub machines: machines::Flags,
    pub upgrades: crate::release::Upgrades,
    pub node_grace: Duration,
    pub certificates: join::Certificates,
    pub guards: node::Guards,
    pub executable: Arc<crate::release::Executable>,
    pub audit_log: Option<PathBuf>,
}

impl Settings {
    fn heartbeat_interval(&self) -> Duration {
        LONGEST_HEARTBEAT.min(self.node_grace / 4)
    }
}

pub struct Cluster {
    pub registry: Arc<Registry>,
    pub candidacy: Candidacy,
    pub url: String,
    /// The name of the node in this process.
    pub node: Option<String>,
    /// The names of the simulated nodes.
    pub simulated: Vec<String>,
}

/// Everything that can refuse is tried before anything that exists is changed. The parts run until the runtime ends.
pub async fn start(data: &DataDir, settings: &Settings) -> Result<Cluster> {
    let clock = crate::real_clock();
    let socket = bind(&settings.listen).with_context(|| format!("cannot listen on {}", settings.listen))?;
    let bound = socket.local_addr()?;
    let store = settings.storage.open(data).await?;
    let vault = Vault { data, store: &store };
    let pem = vault.read_or_create(AUTHORITY_FILE, || Ok(Authority::generate(clock.now())?)).await?;
    let (authority, credentials) = settings.certificates.open(&pem).with_context(|| vault.damaged(AUTHORITY_FILE))?;
    vault.check_same_cluster(authority.certificate_pem())?;
    let pem = vault.read_or_create(TOKEN_KEY_FILE, || Ok(Keys::generate()?)).await?;
    let keys = Keys::new(&pem, authority.clone()).with_context(|| vault.damaged(TOKEN_KEY_FILE))?;
    let pem = vault.read_or_create(PROXY_FILE, || Ok(ProxyIdentity::generate(clock.now())?)).await?;
    let proxy = ProxyIdentity::from_pem(&pem).with_context(|| vault.damaged(PROXY_FILE))?;

    let registry = Arc::new(Registry::new(store.clone(), clock.clone(), random_seed()?));
    registry.sign_with(Arc::new(keys));
    if let Some(path) = &settings.audit_log {
        let log = berth_server::open_audit_log(path);
        registry.audit_with(log.with_context(|| format!("cannot open the audit log {}", path.display()))?);
    }
    // No node can be live without a lone server, whatever the Leases in a fresh backup say.
    if settings.with_node && crate::is_root() && store.etcd().is_some() {
        node::check_name_is_free(data, registry.as_ref(), settings.node_grace).await?;
    }
    registry.bootstrap().await?;
    let gateway = Gateway::start(&registry, proxy, authority.certificate_pem()).await;
    let nodes = Arc::new(Nodes::new(registry.clone(), credentials.clone()));
    let meter = Arc::new(Meter::new(registry.clone(), nodes.clone()));
    let providers =
        machines::Providers::new(&settings.machines, data, &registry, bound, settings.heartbeat_interval())?;
    let local = local::Local::start(local::Server {
        data: data.clone(),
        registry: registry.clone(),
        api: bound,
        has_node: settings.with_node,
        agent_flags: settings.upgrades.arguments(),
    });
    let providers = providers.with(local::NAME, Arc::new(local));
    let candidacy = start_driver(data, &registry, &authority, &meter, providers, bound, settings)?;
    let agent = start_node(data, &registry, &credentials, bound, settings).await?;
    let node_address = agent.as_ref().and_then(|agent| agent.machine.name_server);
    if let Some(api) = berth_network::api_endpoint(bound, node_address, &berth_node::host_addresses()) {
        tokio::spawn(berth_network::advertise(registry.clone(), clock.clone(), api, store.etcd().is_some()));
    }
    let simulated = settings.simulated.start(&registry, settings.heartbeat_interval());

    let address = reachable(bound);
    let url = format!("https://{address}");
    let tls =
        credentials.as_api([server_names(address, &settings.listen), settings.certificates.names.clone()].concat());
    let tls = tls.with_context(|| vault.damaged(AUTHORITY_FILE))?;
    settings.certificates.keep_kubeconfig(data, &authority, &url)?;
    tokio::spawn(join::announce(registry.clone(), settings.heartbeat_interval()));
    let listener = socket.listen(BACKLOG).with_context(|| format!("cannot listen on {}", settings.listen))?;
    let node = agent.as_ref().map(|agent| agent.machine.name.to_string());
    if let Some(agent) = agent {
        nodes.set_local(agent);
    }
    let server = Server { registry: registry.clone(), gateway, nodes, meter };
    tokio::spawn(berth_server::serve(server, listener, tls));
    Ok(Cluster { registry, candidacy, url, node, simulated })
}

#[expect(clippy::disallowed_methods, reason = "the binary owns the real seed")]
fn random_seed() -> Result<u64> {
    let mut bytes = [0; 8];
    getrandom::fill(&mut bytes).map_err(|error| anyhow!("cannot get random numbers: {error}"))?;
    Ok(u64::from_le_bytes(bytes))
}

fn start_driver(
    data: &DataDir,
    registry: &Arc<Registry>,
    authority: &Authority,
    meter: &Arc<Meter>,
    providers: machines::Providers,
    api: SocketAddr,
    settings: &Settings,
) -> Result<Candidacy> {
    let (node_grace, pem, signer) =
        (settings.node_grace, authority.certificate_pem().to_owned(), registry.signer().cloned());
    let usage = Arc::new(Metered(meter.clone()));
    let store = registry.store().clone();
    let upgrader = crate::release::upgraders(data, registry);
    let deciders = move || {
        let mut deciders = berth_controllers::all(berth_controllers::Settings {
            node_grace,
            authority_pem: pem.clone(),
            usage: usage.clone(),
        });
        if let Some(signer) = &signer {
            deciders.extend(berth_controllers::issuers(signer.clone(), pem.clone()));
        }
        deciders.extend(providers.deciders());
        deciders.extend(crate::configure::deciders(&store));
        deciders.push(Box::new(berth_scheduler::Scheduler::default()));
        deciders.push(upgrader());
        deciders
    };
    Ok(Candidacy::start(registry.clone(), format!("{} ({api})", berth_node::host_name()), random_seed()?, deciders))
}

/// A machine that cannot run containers still gets its control plane.
async fn start_node(
    data: &DataDir,
    registry: &Arc<Registry>,
    credentials: &Credentials,
    api: SocketAddr,
    settings: &Settings,
) -> Result<Option<Arc<Agent>>> {
    if !settings.with_node {
        return Ok(None);
    }
    let address = Some(api.ip()).filter(|address| !address.is_loopback() && !address.is_unspecified());
    // Only other servers would call, so a server that is alone opens no port.
    let listener = if settings.storage.etcd.is_empty() { None } else { Some(node::listen(address).await?) };
    let settings = node::Settings {
        address,
        agent_port: listener.as_ref().map(|listener| listener.local_addr()).transpose()?.map(|it| it.port()),
        name: node::name(data, None)?,
        engine: settings.engine.clone(),
        labels: crate::configure::server_labels(),
        heartbeat_interval: settings.heartbeat_interval(),
        local_api: Some(api),
        guards: settings.guards.clone(),
        executable: Some(Arc::new(crate::release::OfServer(settings.executable.clone()))),
    };
    let agent = match node::start(data, registry.clone(), settings).await {
        Err(error) if error.is::<node::Unprivileged>() => {
            note(format_args!("{error}, so this is a control plane with no node."));
            return Ok(None);
        }
        agent => agent?,
    };
    tokio::spawn(crate::configure::label_server(registry.clone(), berth_api::Key::node(agent.machine.name.clone())));
    if let Some(listener) = listener {
        let tls = credentials.as_node(&agent.machine.name)?;
        tokio::spawn(berth_server::serve_agent(agent.clone(), registry.clone(), listener, tls));
    }
    Ok(Some(agent))
}

//! A server's local machines: makes them, keeps them running, and removes them.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use berth_api::Query;
use berth_api::resource::MACHINES;
use berth_machines::{Instance, Order};
use berth_network::{Hub, advertise_instead, relay};
use berth_registry::Registry;
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tokio::task::{AbortHandle, JoinSet};

use super::folder::{self, Folder, Record};
use super::power::{self, Process};
use crate::data_dir::DataDir;
use crate::machines::Tickets;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub struct Server {
    pub data: DataDir,
    pub registry: Arc<Registry>,
    /// Where the API listens.
    pub api: SocketAddr,
    pub has_node: bool,
    /// Those of the server's that its machines' agents get too.
    pub agent_flags: Vec<String>,
}

pub struct Fleet {
    server: Server,
    /// Held for each change to a machine, so that no two overlap.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// With the tasks that last as long as it does.
    hub: Option<(Hub, JoinSet<()>)>,
    /// The task that looks after each machine, by node name.
    keepers: BTreeMap<String, AbortHandle>,
    /// Why a machine is off, by node name.
    failures: BTreeMap<String, String>,
}

/// A running machine, and the listener through which it reaches the API.
type Running = (Process, TcpListener);

impl Fleet {
    pub fn new(server: Server) -> Arc<Self> {
        Arc::new(Self { server, state: Mutex::default() })
    }

    /// A machine that the cluster does not know, as after a restore, is stopped but keeps its files.
    pub async fn resume(self: Arc<Self>) {
        let mut state = self.state.lock().await;
        for folder in Folder::all(&self.server.data) {
            match folder {
                Ok(folder) if self.is_wanted(&folder) => self.look_after(&mut state, folder, None),
                Ok(folder) => {
                    let path = folder.own.path().display();
                    match power::stop(&self.server.data, &folder, false).await {
                        Ok(()) => tracing::warn!("{path} belongs to no Machine, so it stays off; you can delete it"),
                        Err(error) => tracing::warn!("{path} belongs to no Machine, and will not stop: {error:#}"),
                    }
                }
                Err(error) => tracing::warn!("{error:#}"),
            }
        }
    }

    pub async fn create(self: Arc<Self>, order: Order) -> Result<Instance> {
        let (mut state, data) = (self.state.lock().await, &self.server.data);
        let path = Folder::path_for(data, &order.node_name).context("that is no name for a node")?;
        let folder = match Folder::at(&path)? {
            Some(folder) if folder.record.uid == order.uid => folder,
            namesake => {
                if let Some(namesake) = namesake {
                    ensure!(!self.is_wanted(&namesake), "another Machine has the node name {}", order.node_name);
                    self.remove(&mut state, &namesake).await?;
                }
                Folder::create(data, &path, Record::new(&order, self.free_port()?))?
            }
        };
        if !state.keepers.contains_key(&order.node_name) {
            let running = self.ensure_running(&mut state, &folder).await?;
            self.look_after(&mut state, folder.clone(), Some(running));
        }
        Ok(describe(&state, &folder))
    }

    /// A machine that is off still exists, and is started.
    pub async fn status(self: Arc<Self>, order: Order) -> Result<Option<Instance>> {
        let mut state = self.state.lock().await;
        let Some(path) = Folder::path_for(&self.server.data, &order.node_name) else { return Ok(None) };
        let Some(folder) = Folder::at(&path)?.filter(|folder| folder.record.uid == order.uid) else { return Ok(None) };
        self.look_after(&mut state, folder.clone(), None);
        Ok(Some(describe(&state, &folder)))
    }

    pub async fn delete(self: Arc<Self>, order: Order) -> Result<()> {
        let (mut state, data) = (self.state.lock().await, &self.server.data);
        let path = Folder::path_for(data, &order.node_name).filter(|_| folder::is_in_use(data));
        let Some(path) = path else { return Ok(()) };
        match Folder::at(&path)? {
            Some(folder) if folder.record.uid == order.uid => self.remove(&mut state, &folder).await?,
            Some(_) => {}
            None => folder::remove_tree(&path)?,
        }
        if Folder::all(data).is_empty() {
            if let Some((_, mut tasks)) = state.hub.take() {
                tasks.shutdown().await;
            }
            Hub::remove(&power::owner(data)?).await?;
        }
        Ok(())
    }

    fn is_wanted(&self, folder: &Folder) -> bool {
        let machines = self.server.registry.store().list(&Query::all(MACHINES)).items;
        machines.iter().any(|machine| machine.uid == folder.record.uid)
    }

    fn free_port(&self) -> Result<u8> {
        let taken: Vec<_> = Folder::all(&self.server.data).into_iter().flatten().map(|it| it.record.port).collect();
        let mut ports = Hub::PORTS;
        let port = ports.find(|port| !taken.contains(port));
        port.with_context(|| format!("a server has at most {} local machines", Hub::PORTS.count()))
    }

    async fn remove(&self, state: &mut State, folder: &Folder) -> Result<()> {
        state.keepers.remove(&folder.record.node_name).inspect(|keeper| keeper.abort());
        state.failures.remove(&folder.record.node_name);
        power::stop(&self.server.data, folder, false).await?;
        let (folder, data) = (folder.clone(), self.server.data.clone());
        tokio::task::spawn_blocking(move || folder.remove(&data)).await?
    }

    fn look_after(self: &Arc<Self>, state: &mut State, folder: Folder, running: Option<Running>) {
        let name = folder.record.node_name.clone();
        state.keepers.entry(name).or_insert_with(|| tokio::spawn(self.clone().keep(folder, running)).abort_handle());
    }

    /// Carries the machine's calls to the API, and starts it again whenever it ends.
    async fn keep(self: Arc<Self>, folder: Folder, mut running: Option<Running>) {
        let (name, mut pause) = (&folder.record.node_name, FIRST_PAUSE);
        loop {
            if let Some((process, listener)) = running.take() {
                tokio::select! {
                    () = relay(listener, self.server.api) => {}
                    () = process.ended() => tracing::warn!("the local machine {name} has ended, and will start again"),
                }
                pause = FIRST_PAUSE;
                tokio::time::sleep(pause).await;
            }
            let mut state = self.state.lock().await;
            match self.ensure_running(&mut state, &folder).await {
                Ok(started) => {
                    state.failures.remove(name);
                    running = Some(started);
                }
                Err(error) => {
                    tracing::warn!("cannot start the local machine {name}, and will try again: {error:#}");
                    state.failures.insert(name.clone(), format!("{error:#}"));
                    drop(state);
                    tokio::time::sleep(pause).await;
                    pause = LONGEST_PAUSE.min(pause * 2);
                }
            }
        }
    }

    async fn ensure_running(&self, state: &mut State, folder: &Folder) -> Result<Running> {
        let (hub, _) = match &mut state.hub {
            Some(open) => open,
            closed => closed.insert(self.open_hub().await?),
        };
        let process = match Process::of(folder)? {
            Some(process) => process,
            None => {
                power::stop(&self.server.data, folder, false).await?;
                power::start(folder, hub, self.token_for(folder).await?, &self.server.agent_flags).await?
            }
        };
        let listener = process.listen().await.context("cannot offer the API to the machine")?;
        Ok((process, listener))
    }

    async fn token_for(&self, folder: &Folder) -> Result<Option<String>> {
        if folder.agent_data()?.path().join("node.pem").exists() {
            return Ok(None);
        }
        let issued = Tickets::new(self.server.registry.clone()).issue(&folder.record.order()).await;
        issued.map(Some).map_err(|failure| anyhow!(failure.message))
    }

    async fn open_hub(&self) -> Result<(Hub, JoinSet<()>)> {
        let Server { data, registry, api, has_node, .. } = &self.server;
        let hub = Hub::open(&power::owner(data)?).await.context("cannot set up the local machines' network")?;
        let mut tasks = JoinSet::new();
        // Otherwise pods have an address for the API already: the host's, or that of the server's own node.
        if api.ip().is_loopback() && !has_node {
            let address = SocketAddr::from((hub.address(), api.port()));
            tasks.spawn(relay(TcpListener::bind(address).await.context("cannot offer the API to pods")?, *api));
            tasks.spawn(advertise_instead(registry.clone(), address));
        }
        Ok((hub, tasks))
    }
}

fn describe(state: &State, folder: &Folder) -> Instance {
    let name = &folder.record.node_name;
    let failure = state.failures.get(name).map(|why| format!("off: {why}"));
    let state = failure.or_else(|| std::fs::read_to_string(folder.trouble()).ok());
    Instance { provider_id: format!("local://{name}"), state: state.unwrap_or_else(|| "running".into()) }
}

//! A runtime that has containerd or CRI-O run the containers, with their CNI plugins and their images.

mod client;
mod config;
mod folder;
mod images;
mod messages;
mod pods;
mod runs;
mod stream;

use std::ffi::OsString;
use std::net::IpAddr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use async_trait::async_trait;
use berth_api::Clock;
use berth_api::session::{Inputs, Outputs};
use berth_lifecycle::{ContainerId, Exit, Fault, Launch, Resources, Sandbox, Signal, Started};
use futures_util::future::join_all;
use tokio::net::TcpStream;

use crate::builtin::turns::Turns;
use crate::builtin::{disk, rotated, sandbox};
use crate::faults::{node_fault, report};
use crate::folders::{pod_uids, remove_tree};
use crate::{Exec, Pull, Runtime, StoredImage, Usage};
use client::Client;
use config::Features;
use folder::{LAST_WORDS, LOG, Record, RunFolder, run_name};
use messages::{AttachRequest, ExecRequest, Flag, Name, Stats, StatsAnswer, UpdateContainer, Version};

const PODS: &str = "pods";
const PULLED: &str = "pulled";
/// The path of the runtime's socket, from the start until `berth down`.
const SOCKET: &str = "socket";

const GREETING_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Cri {
    client: Client,
    root: PathBuf,
    version: String,
    features: Features,
    clock: Clock,
    turns: Arc<Turns>,
    rotation: Arc<tokio::sync::Mutex<()>>,
}

impl Cri {
    /// `root` is an absolute path. A runtime that is still starting gets a few seconds.
    pub async fn open(socket: &Path, root: PathBuf, clock: Clock) -> Result<Self, String> {
        let client = Client::new(socket)?;
        let greeting = async {
            drop(tokio::time::timeout(GREETING_PATIENCE / 2, client.insist::<()>("Version", ())).await);
            let version: Version = client.call("Version", ()).await?;
            Ok::<_, String>((version, client.call("Status", Flag { is_set: true }).await?))
        };
        let greeting = tokio::time::timeout(GREETING_PATIENCE, greeting).await;
        let (Version { name, version }, status) = greeting.map_err(|_| format!("{} is silent", socket.display()))??;
        let create = |name| fs::DirBuilder::new().recursive(true).mode(0o700).create(root.join(name));
        let created = create(PODS).and(create(PULLED));
        let created = created.and_then(|()| folder::replace(&root.join(SOCKET), socket.as_os_str().as_bytes()));
        created.map_err(|error| format!("cannot write to {}: {error}", root.display()))?;
        let (version, features) = (format!("{name}://{version}"), Features::of(&status));
        Ok(Self { client, root, version, features, clock, turns: Arc::default(), rotation: Arc::default() })
    }

    /// The socket of the runtime that may still run pods from `root`.
    pub fn socket_in_use(root: &Path) -> Option<PathBuf> {
        fs::read(root.join(SOCKET)).ok().map(|bytes| OsString::from_vec(bytes).into())
    }

    /// Stops every container under `root`, and removes it from the runtime. Logs and exit codes stay.
    ///
    /// A container gets its grace period, or its pod's `patience` if that is shorter.
    pub async fn tear_down(root: &Path, clock: Clock, patience: impl Fn(&str) -> Duration) -> Result<(), String> {
        let Some(socket) = Self::socket_in_use(root) else { return Ok(()) };
        let uids = pod_uids(&root.join(PODS));
        if !uids.is_empty() {
            let advise = |why| format!("{why}; start it, or remove {} if it is gone for good", root.display());
            let cri = Self::open(&socket, root.into(), clock).await.map_err(advise)?;
            join_all(uids.iter().map(|uid| cri.stop_pod(uid, patience(uid))))
                .await
                .into_iter()
                .collect::<Result<(), _>>()?;
        }
        fs::remove_file(root.join(SOCKET)).map_err(|error| error.to_string())
    }

    fn pod_folder(&self, pod_uid: &str) -> PathBuf {
        self.root.join(PODS).join(pod_uid)
    }

    fn run_folder(&self, id: &ContainerId) -> RunFolder {
        RunFolder(self.pod_folder(&id.pod_uid).join(run_name(id)))
    }

    fn running(&self, id: &ContainerId) -> Result<Record, String> {
        self.run_folder(id).record().filter(|it| it.outcome.is_none()).ok_or("the container is not running".into())
    }

    async fn stats(&self, id: &ContainerId) -> Option<Stats> {
        self.client.call::<StatsAnswer>("ContainerStats", Name::of(self.running(id).ok()?.id)).await.ok()?.stats
    }
}

#[async_trait]
impl Runtime for Cri {
    fn version(&self) -> String {
        self.version.clone()
    }

    async fn create_sandbox(&self, sandbox: Sandbox) -> Result<IpAddr, Fault> {
        let (cri, turn) = (self.clone(), self.turns.alone(&sandbox.pod_uid).await);
        let created = tokio::spawn(async move {
            let _turn = turn;
            cri.ensure_sandbox(&sandbox).await
        });
        created.await.map_err(node_fault("create the sandbox"))?.map_err(|fault| disk::blame(&self.root, fault))
    }

    async fn remove_sandbox(&self, pod_uid: &str) {
        report("remove a sandbox", self.clear(pod_uid).await);
    }

    async fn start(&self, launch: Launch) -> Result<Started, Fault> {
        let (cri, turn) = (self.clone(), self.turns.together(&launch.id.pod_uid).await);
        let started = tokio::spawn(async move {
            let _turn = turn;
            cri.launch(&launch).await
        });
        started.await.map_err(node_fault("start the container"))?.map_err(|fault| disk::blame(&self.root, fault))
    }

    async fn inspect(&self, id: &ContainerId) -> Option<(Started, Option<Exit>)> {
        self.look(&self.run_folder(id)).await
    }

    async fn signal(&self, id: &ContainerId, signal: Signal) {
        let (Ok(record), cri, run) = (self.running(id), self.clone(), self.run_folder(id)) else { return };
        match signal {
            Signal::Stop => drop(tokio::spawn(async move { cri.ask_to_stop(&run, record.id).await })),
            Signal::Kill => cri.stop(record.id, 0).await,
        }
    }

    async fn wait(&self, id: &ContainerId) -> Exit {
        self.await_exit(&self.run_folder(id)).await.unwrap_or_else(|| Exit::lost(self.clock.now()))
    }

    fn log_file(&self, id: &ContainerId) -> PathBuf {
        self.run_folder(id).0.join(LOG)
    }

    async fn discard(&self, id: &ContainerId) {
        report("remove a container", self.remove_run(id).await);
    }

    fn pods(&self) -> Vec<String> {
        pod_uids(&self.root.join(PODS))
    }

    /// While the runtime has any of it, the folder stays, so that the next agent tries again.
    async fn discard_pod(&self, pod_uid: &str) {
        let remove = |()| remove_tree(&self.pod_folder(pod_uid)).map_err(|error| error.to_string());
        report("remove a pod", self.clear(pod_uid).await.and_then(remove));
    }

    async fn last_words(&self, id: &ContainerId) -> String {
        disk::read_last_words(&self.run_folder(id).0.join(LAST_WORDS))
    }

    async fn resize(&self, id: &ContainerId, resources: Resources) -> Result<(), String> {
        let limit_and_usage = resources.memory_limit_bytes.zip(self.usage(id).await);
        if limit_and_usage.is_some_and(|(limit, usage)| usage.memory_bytes > limit.unsigned_abs()) {
            return Err(format!("container {} uses more memory than its new limit", id.name));
        }
        let request = UpdateContainer { id: self.running(id)?.id, limits: Some(config::limits(resources)) };
        self.client.call("UpdateContainerResources", request).await
    }

    async fn usage(&self, id: &ContainerId) -> Option<Usage> {
        let stats = self.stats(id).await?;
        Some(Usage { cpu_nanos: stats.cpu_nanos?.amount?.value, memory_bytes: stats.working_set_bytes?.amount?.value })
    }

    async fn disk_usage(&self, id: &ContainerId) -> u64 {
        let layer_bytes = self.stats(id).await.and_then(|stats| stats.layer?.bytes).map_or(0, |bytes| bytes.value);
        layer_bytes + disk::bytes_under(vec![self.log_file(id), rotated(&self.log_file(id))])
    }

    async fn exec(&self, id: &ContainerId, exec: Exec, input: Inputs) -> Result<Outputs, String> {
        let Exec { command, stdin, tty } = exec;
        let request = ExecRequest { id: self.running(id)?.id, command, tty, stdin, stdout: true, stderr: !tty };
        stream::open(&self.client.call::<Name>("Exec", request).await?.name, stdin, tty, input).await
    }

    async fn attach(&self, id: &ContainerId, stdin: bool, input: Inputs) -> Result<Outputs, String> {
        let Record { id, terminal, .. } = self.running(id)?;
        let (stdin, tty) = (stdin && terminal.stdin, terminal.tty);
        let request = AttachRequest { id, stdin, tty, stdout: true, stderr: !tty };
        stream::open(&self.client.call::<Name>("Attach", request).await?.name, stdin, tty, input).await
    }

    async fn dial(&self, pod_uid: &str, port: u16) -> io::Result<TcpStream> {
        sandbox::dial(self.network_of(pod_uid).await.map_err(io::Error::other)?, port).await
    }

    async fn has_image(&self, image: &str) -> bool {
        matches!(self.use_image(image).await, Ok(Some(_)))
    }

    async fn pull(&self, pull: Pull) -> Result<(), Fault> {
        self.pull_image(pull).await
    }

    async fn images(&self) -> Vec<StoredImage> {
        let images = self.list_images().await.into_iter().flatten();
        images.map(|it| StoredImage { names: [it.digests, it.tags].concat(), size_bytes: it.size_bytes }).collect()
    }

    async fn collect_images(&self, bytes: u64) -> u64 {
        self.remove_unused_images(bytes)
            .await
            .inspect_err(|why| tracing::warn!("cannot collect images: {why}"))
            .unwrap_or(0)
    }
}

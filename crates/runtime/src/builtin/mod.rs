//! The built-in runtime. Each container has a shim, a small process that starts it, keeps its log and records its exit.

mod attach;
pub(crate) mod cgroup;
pub(crate) mod disk;
pub(crate) mod etc;
mod run_folder;
pub(crate) mod sandbox;
mod sealed;
pub(crate) mod session;
mod shelf;
mod shim;
pub(crate) mod stop_signal;
mod sysctl;
mod teardown;
pub(crate) mod turns;
mod wire;

use std::io;
use std::net::IpAddr;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use berth_api::Clock;
use berth_api::session::{Inputs, Outputs};
use berth_image::Images;
use berth_lifecycle::{ContainerId, Exit, Fault, Launch, Resources, Sandbox, Signal, Started};
use berth_network::Bridge;
use tokio::net::TcpStream;
use tokio::sync::{OnceCell, Semaphore};

use crate::faults::{node_fault, report};
use crate::folders::{pod_uids, remove_tree};
use crate::{Exec, Pull, Runtime, StoredImage, Usage};
use cgroup::Cgroup;
pub(crate) use run_folder::rotated;
use run_folder::{Plan, RunFolder};
use sandbox::PodFolder;
use sealed::SealedExecutable;
use shelf::Shelf;
pub use shim::{close_inherited, run_shim};
use turns::Turns;

/// The hidden subcommand that must call `run_shim` before any thread is started.
pub const SHIM_COMMAND: &str = "shim";

/// Bounds the threads and processes of a burst of starts.
const MAX_STARTS_AT_ONCE: usize = 16;

/// A log is rotated at this size, and one earlier file is kept.
pub(crate) const MAX_LOG_BYTES: u64 = 10 << 20;

/// What a container that is not privileged may not see, and may not change.
pub(crate) const MASKED_PATHS: &str = "/proc/acpi /proc/asound /proc/interrupts /proc/kcore /proc/keys /proc/latency_stats \
    /proc/sched_debug /proc/scsi /proc/timer_list /proc/timer_stats /sys/devices/virtual/powercap /sys/firmware";
pub(crate) const READ_ONLY_PATHS: &str = "/proc/bus /proc/fs /proc/irq /proc/sys /proc/sysrq-trigger";

pub struct BuiltIn {
    root: PathBuf,
    images: Shelf,
    bridge: Arc<Bridge>,
    clock: Clock,
    executable: OnceCell<Arc<SealedExecutable>>,
    starts: Semaphore,
    turns: Turns,
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

/// Tells this node's bridge and cgroups from others on the machine. It follows a folder that is moved, but not a copy.
fn identity(root: &Path) -> String {
    root.metadata()
        .map(|folder| format!("{} {} {:?}", folder.dev(), folder.ino(), folder.created().ok()))
        .unwrap_or_default()
}

impl BuiltIn {
    /// Creates `root`, and returns the name under which its node owns links and rules.
    pub fn claim(root: &Path) -> io::Result<String> {
        // It holds the containers' environments, and so Secrets.
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(root)?;
        Ok(identity(root))
    }

    /// `root` is an absolute path that has been claimed.
    pub fn open(root: PathBuf, images: Images, bridge: Arc<Bridge>, clock: Clock) -> Self {
        for uid in pod_uids(&root) {
            let folder = PodFolder::new(&root, &uid);
            if let Some(IpAddr::V4(address)) = folder.network().and(folder.live_address()) {
                bridge.reserve(&uid, address);
            }
        }
        let (executable, starts) = (OnceCell::new(), Semaphore::new(MAX_STARTS_AT_ONCE));
        Self {
            images: Shelf::new(images, root.clone()),
            root,
            bridge,
            clock,
            executable,
            starts,
            turns: Turns::default(),
        }
    }

    /// Whether any pod under `root` may still be running.
    pub fn has_pods(root: &Path) -> bool {
        pod_uids(root).iter().any(|uid| PodFolder::new(root, uid).live_address().is_some())
    }

    fn run_folder(&self, id: &ContainerId) -> RunFolder {
        RunFolder::of(&self.root, id)
    }

    async fn executable(&self) -> Result<Arc<SealedExecutable>, Fault> {
        let sealed = self.executable.get_or_try_init(|| blocking(|| SealedExecutable::of_this_process().map(Arc::new)));
        sealed.await.cloned().map_err(node_fault("copy berth into memory"))
    }

    async fn start_shim(&self, folder: &RunFolder, plan: Plan) -> Result<Started, Fault> {
        let mut command = self.executable().await?.shim(folder.path());
        let (turn, own_folder) = (self.turns.together(&plan.launch.id.pod_uid).await, folder.clone());
        // The shim of a start that was dropped has carried on.
        if !folder.is_live().await {
            let spawned = blocking(move || {
                let _turn = turn;
                // The socket exists before the shim does, so a later agent never finds a shim that it cannot reach.
                command.stdin(std::os::fd::OwnedFd::from(own_folder.create(&plan)?)).spawn().map(drop)
            });
            spawned.await.map_err(node_fault("start the container"))?;
        }
        folder.await_start().await.unwrap_or_else(|| Err(Fault::StartFailed("its shim was killed".into())))
    }

    /// Also ends any process that has outlived its shim.
    async fn remove_cgroup(&self, folder: &RunFolder) {
        let cgroup = Cgroup::of_run(folder.path());
        report("remove a cgroup", blocking(move || cgroup.destroy()).await);
    }
}

#[async_trait]
impl Runtime for BuiltIn {
    fn version(&self) -> String {
        concat!("berth://", env!("CARGO_PKG_VERSION")).into()
    }

    async fn create_sandbox(&self, sandbox: Sandbox) -> Result<IpAddr, Fault> {
        let (folder, turn) = (PodFolder::new(&self.root, &sandbox.pod_uid), self.turns.alone(&sandbox.pod_uid).await);
        if let Some(address) = folder.live_address() {
            return Ok(address);
        }
        let (executable, bridge) = (self.executable().await?, self.bridge.clone());
        let _place = self.starts.acquire().await;
        let created = tokio::spawn(async move {
            let _turn = turn;
            folder.create(&sandbox, &bridge, &executable).await
        });
        created.await.map_err(node_fault("create the sandbox"))?.map_err(|fault| disk::blame(&self.root, fault))
    }

    async fn remove_sandbox(&self, pod_uid: &str) {
        let (folder, _turn) = (PodFolder::new(&self.root, pod_uid), self.turns.alone(pod_uid).await);
        report("remove a sandbox", teardown::stop_pod(&folder, Duration::ZERO).await);
        self.bridge.release(pod_uid);
    }

    async fn start(&self, launch: Launch) -> Result<Started, Fault> {
        let (folder, (image, layers)) = (self.run_folder(&launch.id), self.images.take(&launch.image).await?);
        let _place = self.starts.acquire().await;
        let started = self.start_shim(&folder, Plan { layers, image, launch }).await;
        if started.is_err() {
            self.remove_cgroup(&folder).await;
        }
        started.map_err(|fault| disk::blame(&self.root, fault))
    }

    async fn inspect(&self, id: &ContainerId) -> Option<(Started, Option<Exit>)> {
        let folder = self.run_folder(id);
        let Some(Ok(started)) = folder.await_start().await else {
            self.remove_cgroup(&folder).await;
            return None;
        };
        Some((started, if folder.is_live().await { None } else { Some(self.wait(id).await) }))
    }

    async fn signal(&self, id: &ContainerId, signal: Signal) {
        self.run_folder(id).signal(signal).await;
    }

    async fn wait(&self, id: &ContainerId) -> Exit {
        let folder = self.run_folder(id);
        let exit = folder.await_exit().await;
        self.remove_cgroup(&folder).await;
        exit.unwrap_or_else(|| Exit::lost(self.clock.now()))
    }

    fn log_file(&self, id: &ContainerId) -> PathBuf {
        self.run_folder(id).log_file()
    }

    async fn discard(&self, id: &ContainerId) {
        let folder = self.run_folder(id);
        report("remove a container's files", blocking(move || folder.remove()).await);
    }

    fn pods(&self) -> Vec<String> {
        pod_uids(&self.root)
    }

    async fn discard_pod(&self, pod_uid: &str) {
        let (folder, _turn) = (PodFolder::new(&self.root, pod_uid), self.turns.alone(pod_uid).await);
        report("stop a pod", teardown::stop_pod(&folder, Duration::ZERO).await);
        report("remove a pod's files", blocking(move || remove_tree(folder.path())).await);
        self.bridge.release(pod_uid);
    }

    async fn last_words(&self, id: &ContainerId) -> String {
        disk::read_last_words(&self.run_folder(id).last_words_file())
    }

    async fn resize(&self, id: &ContainerId, resources: Resources) -> Result<(), String> {
        let cgroup = Cgroup::of_run(self.run_folder(id).path());
        blocking(move || cgroup.limit(resources)).await.map_err(|error| match error.kind() {
            io::ErrorKind::ResourceBusy => format!("container {} uses more memory than its new limit", id.name),
            _ => format!("cannot change the limits of container {}: {error}", id.name),
        })
    }

    async fn usage(&self, id: &ContainerId) -> Option<Usage> {
        Cgroup::of_run(self.run_folder(id).path()).usage()
    }

    async fn disk_usage(&self, id: &ContainerId) -> u64 {
        let paths = self.run_folder(id).written_paths();
        blocking(|| Ok(disk::bytes_under(paths))).await.unwrap_or(0)
    }

    async fn exec(&self, id: &ContainerId, exec: Exec, input: Inputs) -> Result<Outputs, String> {
        session::exec(&self.run_folder(id), exec, input).await
    }

    async fn attach(&self, id: &ContainerId, stdin: bool, input: Inputs) -> Result<Outputs, String> {
        attach::attach(self.run_folder(id), stdin, input).await
    }

    async fn dial(&self, pod_uid: &str, port: u16) -> io::Result<TcpStream> {
        let (folder, turn) = (PodFolder::new(&self.root, pod_uid), self.turns.together(pod_uid).await);
        let network = folder.live_address().map(|_| folder.network());
        drop(turn);
        sandbox::dial(network.ok_or_else(|| io::Error::other("the pod is not running"))?, port).await
    }

    async fn has_image(&self, image: &str) -> bool {
        self.images.has(image)
    }

    async fn pull(&self, pull: Pull) -> Result<(), Fault> {
        self.images.pull(pull).await
    }

    async fn images(&self) -> Vec<StoredImage> {
        self.images.list()
    }

    async fn collect_images(&self, bytes: u64) -> u64 {
        self.images.collect(bytes).await
    }
}

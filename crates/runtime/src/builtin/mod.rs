//! The built-in runtime. Each container has a shim, a small process that starts it, keeps its log and records its exit.

mod cgroup;
mod run_folder;
mod sandbox;
mod sealed;
mod shelf;
mod shim;
mod teardown;

use std::io;
use std::net::IpAddr;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use berth_api::Clock;
use berth_image::Images;
use berth_lifecycle::{ContainerId, Exit, Fault, Launch, Sandbox, Signal, Started};
use berth_network::Bridge;
use tokio::sync::{OnceCell, Semaphore};

use crate::{Pull, Runtime, StoredImage};
use cgroup::Cgroup;
use run_folder::{Plan, RunFolder};
use sandbox::PodFolder;
use sealed::SealedExecutable;
use shelf::Shelf;
pub use shim::run_shim;

/// The hidden subcommand that must call `run_shim` before any thread is started.
pub const SHIM_COMMAND: &str = "shim";

/// Bounds the threads and processes of a burst of starts.
const MAX_STARTS_AT_ONCE: usize = 16;

pub struct BuiltIn {
    root: PathBuf,
    images: Shelf,
    bridge: Arc<Bridge>,
    clock: Clock,
    executable: OnceCell<SealedExecutable>,
    starts: Semaphore,
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

fn subfolders(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()).collect()
}

/// Tells this node's bridge and cgroups from others on the machine. It follows a folder that is moved, but not a copy.
fn identity(root: &Path) -> String {
    root.metadata()
        .map(|folder| format!("{} {} {:?}", folder.dev(), folder.ino(), folder.created().ok()))
        .unwrap_or_default()
}

fn pod_uids(root: &Path) -> Vec<String> {
    subfolders(root).iter().filter_map(|folder| Some(folder.file_name()?.to_str()?.to_owned())).collect()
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
            PodFolder::new(&root, &uid).live_address().into_iter().for_each(|address| bridge.reserve(&uid, address));
        }
        let (executable, starts) = (OnceCell::new(), Semaphore::new(MAX_STARTS_AT_ONCE));
        Self { images: Shelf::new(images, root.clone()), root, bridge, clock, executable, starts }
    }

    fn run_folder(&self, id: &ContainerId) -> RunFolder {
        RunFolder::of(&self.root, id)
    }

    async fn spawn_shim(&self, folder: &RunFolder, plan: Plan) -> io::Result<()> {
        let executable = self.executable.get_or_try_init(|| blocking(SealedExecutable::of_this_process)).await?;
        let mut command = tokio::process::Command::new(executable.path());
        command.arg0("berth").arg(SHIM_COMMAND).arg(folder.path()).env_clear().process_group(0);
        let folder = folder.clone();
        blocking(move || {
            // The socket exists before the shim does, so a later agent never finds a live shim that it cannot reach.
            let listener = folder.create(&plan)?;
            command
                .stdin(std::os::fd::OwnedFd::from(listener))
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .map(drop)
        })
        .await
    }

    /// Also ends any process that has outlived its shim.
    async fn remove_cgroup(&self, folder: &RunFolder) {
        let cgroup = Cgroup::of_run(folder.path());
        report("remove a cgroup", blocking(move || cgroup.destroy()).await);
    }
}

fn report(action: &str, outcome: io::Result<()>) {
    outcome.unwrap_or_else(|error| tracing::warn!("cannot {action}: {error}"));
}

#[async_trait]
impl Runtime for BuiltIn {
    fn version(&self) -> String {
        concat!("berth://", env!("CARGO_PKG_VERSION")).into()
    }

    async fn create_sandbox(&self, sandbox: Sandbox) -> Result<IpAddr, Fault> {
        let _turn = self.starts.acquire().await;
        let created = PodFolder::new(&self.root, &sandbox.pod_uid).ensure(&sandbox, &self.bridge).await;
        created.map(IpAddr::V4).map_err(|error| Fault::Node(format!("cannot set up the pod's network: {error}")))
    }

    async fn remove_sandbox(&self, pod_uid: &str) {
        let folder = PodFolder::new(&self.root, pod_uid);
        report("remove a sandbox", blocking(move || folder.release()).await);
        self.bridge.release(pod_uid);
    }

    async fn start(&self, launch: Launch) -> Result<Started, Fault> {
        let (folder, (image, layers)) = (self.run_folder(&launch.id), self.images.take(&launch.image).await?);
        let plan = Plan { layers, image, launch };
        let _turn = self.starts.acquire().await;
        self.spawn_shim(&folder, plan)
            .await
            .map_err(|error| Fault::Node(format!("cannot start the container: {error}")))?;
        let started = folder.await_start().await;
        let started =
            started.unwrap_or_else(|| Err(Fault::StartFailed("its shim was killed, or the disk is full".into())));
        if started.is_err() {
            self.remove_cgroup(&folder).await;
        }
        started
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
        let folder = PodFolder::new(&self.root, pod_uid);
        report("stop a pod", teardown::stop_pod(&folder, Duration::ZERO).await);
        report("remove a pod's files", blocking(move || remove_tree(folder.path())).await);
        self.bridge.release(pod_uid);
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

fn remove_tree(path: &Path) -> io::Result<()> {
    unless_missing(std::fs::remove_dir_all(path))
}

fn unless_missing(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

//! What a node needs from whatever runs its containers.

use std::io;
use std::net::IpAddr;
use std::path::PathBuf;

use async_trait::async_trait;
use berth_api::session::{Inputs, Outputs};
use berth_lifecycle::{ContainerId, Exit, Fault, Launch, Resources, Sandbox, Signal, Started};
use tokio::net::TcpStream;

const RUNS_NOTHING: &str = "this node only pretends to run containers";

/// Containers outlive the process that started them, so every call also works on what an earlier process left.
///
/// The provided methods suit a runtime that runs no programs.
#[async_trait]
pub trait Runtime: Send + Sync {
    /// As `NAME://VERSION`.
    fn version(&self) -> String;

    /// Returns the pod's address. A sandbox that exists is kept.
    async fn create_sandbox(&self, sandbox: Sandbox) -> Result<IpAddr, Fault>;

    /// Frees the pod's address and namespaces. Its logs stay.
    async fn remove_sandbox(&self, pod_uid: &str);

    /// The image must be on the node.
    async fn start(&self, launch: Launch) -> Result<Started, Fault>;

    /// `None` if that run never started.
    async fn inspect(&self, id: &ContainerId) -> Option<(Started, Option<Exit>)>;

    /// Does nothing to a run that has ended.
    async fn signal(&self, id: &ContainerId, signal: Signal);

    async fn wait(&self, id: &ContainerId) -> Exit;

    /// A file of lines in the CRI format: `TIME STREAM F|P TEXT`.
    fn log_file(&self, id: &ContainerId) -> PathBuf;

    async fn discard(&self, id: &ContainerId);

    /// The UIDs of the pods of which anything is left.
    fn pods(&self) -> Vec<String>;

    /// Kills and removes whatever is left of a pod.
    async fn discard_pod(&self, pod_uid: &str);

    /// The first 4 KiB that a run wrote to its termination message path.
    async fn last_words(&self, _id: &ContainerId) -> String {
        String::new()
    }

    /// Changes the limits of a run without stopping it. The error says why it cannot be done now.
    async fn resize(&self, _id: &ContainerId, _resources: Resources) -> Result<(), String> {
        Ok(())
    }

    /// `None` unless it runs. It is cheap.
    async fn usage(&self, _id: &ContainerId) -> Option<Usage> {
        None
    }

    /// The bytes of its writable layer and logs. It may walk many files.
    async fn disk_usage(&self, _id: &ContainerId) -> u64 {
        0
    }

    /// Starts another process in a run, with that run's user, environment and confinement.
    /// Dropping the output kills the process.
    async fn exec(&self, _id: &ContainerId, _exec: Exec, _input: Inputs) -> Result<Outputs, String> {
        Err(RUNS_NOTHING.into())
    }

    /// Joins the streams of a run's own process from now on. `stdin` is whether the client will write to it.
    async fn attach(&self, _id: &ContainerId, _stdin: bool, _input: Inputs) -> Result<Outputs, String> {
        Err(RUNS_NOTHING.into())
    }

    /// Connects to a port on the pod's own loopback.
    async fn dial(&self, _pod_uid: &str, _port: u16) -> io::Result<TcpStream> {
        Err(io::Error::other(RUNS_NOTHING))
    }

    async fn has_image(&self, _image: &str) -> bool {
        true
    }

    /// Fetches the image, or confirms that the node's copy is current. It may be dropped at any point.
    async fn pull(&self, _pull: Pull) -> Result<(), Fault> {
        Ok(())
    }

    async fn images(&self) -> Vec<StoredImage> {
        Vec::new()
    }

    /// Removes pulled images that no run uses, least recently used first, until `bytes` are free. Returns the bytes freed.
    async fn collect_images(&self, _bytes: u64) -> u64 {
        0
    }
}

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Exec {
    pub command: Vec<String>,
    pub stdin: bool,
    pub tty: bool,
}

#[derive(Clone)]
pub struct Pull {
    pub image: String,
    /// The decoded `.dockerconfigjson` or `.dockercfg` of each pull secret.
    pub secrets: Vec<Vec<u8>>,
}

#[derive(Clone, Debug)]
pub struct StoredImage {
    pub names: Vec<String>,
    pub size_bytes: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// Since the run began.
    pub cpu_nanos: u64,
    /// The working set: what the kernel could not reclaim at once.
    pub memory_bytes: u64,
}

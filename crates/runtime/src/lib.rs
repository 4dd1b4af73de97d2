//! What a node needs from whatever runs its containers, the runtime that is built in, and one that pretends.

mod builtin;
mod simulated;

use std::net::IpAddr;
use std::path::PathBuf;

use async_trait::async_trait;
use berth_lifecycle::{ContainerId, Exit, Fault, Launch, Sandbox, Signal, Started};

pub use builtin::{BuiltIn, SHIM_COMMAND, run_shim};
pub use simulated::Simulated;

/// Containers outlive the process that started them, so every call also works on what an earlier process left.
#[async_trait]
pub trait Runtime: Send + Sync {
    /// As `NAME://VERSION`.
    fn version(&self) -> String;

    /// Returns the pod's address. A sandbox that exists is kept.
    async fn create_sandbox(&self, sandbox: Sandbox) -> Result<IpAddr, Fault>;

    /// Frees the pod's address and namespaces. Its logs stay.
    async fn remove_sandbox(&self, pod_uid: &str);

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
}

//! What the server asks of a node.

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::BoxStream;
use serde::Deserialize;
use smol_str::SmolStr;

use crate::session::{Inputs, Outputs};
use crate::{Key, Object, Status, Time};

#[async_trait]
pub trait NodeStreams: Send + Sync {
    fn name(&self) -> &str;

    async fn logs(&self, pod: &Object, request: LogRequest) -> Result<BoxStream<'static, Bytes>, Status>;

    async fn process(&self, pod: &Object, request: &ProcessRequest, input: Inputs) -> Result<Outputs, Status>;

    /// One TCP connection to the pod, in the guise of a process's standard input and output.
    async fn forward(&self, pod: &Object, port: u16, input: Inputs) -> Result<Outputs, Status>;

    async fn usage(&self) -> Result<NodeUsage, Status>;
}

#[derive(Clone, Debug, Default)]
pub struct LogRequest {
    pub container: SmolStr,
    pub follow: bool,
    /// Of the run before the current one.
    pub previous: bool,
    pub timestamps: bool,
    pub since: Option<Time>,
    /// Counted on the node's clock, which stamped the lines.
    pub since_seconds: Option<u32>,
    pub tail_lines: Option<usize>,
    pub limit_bytes: Option<usize>,
}

/// It has the fields of `PodExecOptions`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ProcessRequest {
    pub container: SmolStr,
    /// Empty to attach to the container's own process.
    pub command: Vec<String>,
    pub stdin: bool,
    pub stdout: bool,
    pub stderr: bool,
    pub tty: bool,
}

#[derive(Clone, Debug, Default)]
pub struct NodeUsage {
    pub machine: Option<Sample>,
    pub containers: Vec<ContainerSample>,
}

#[derive(Clone, Debug)]
pub struct ContainerSample {
    pub pod: Key,
    pub name: SmolStr,
    pub started: Option<Time>,
    pub sample: Sample,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Sample {
    pub at: Time,
    /// Since it started.
    pub cpu_nanos: u64,
    /// The working set.
    pub memory_bytes: u64,
}

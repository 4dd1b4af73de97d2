//! What the server asks of a node.

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::BoxStream;
use smol_str::SmolStr;

use crate::{Status, Time};

#[async_trait]
pub trait NodeStreams: Send + Sync {
    fn name(&self) -> &str;

    async fn logs(&self, request: LogRequest) -> Result<BoxStream<'static, Bytes>, Status>;
}

#[derive(Clone, Debug)]
pub struct LogRequest {
    pub pod_uid: SmolStr,
    pub container: SmolStr,
    pub follow: bool,
    /// Of the run before the current one.
    pub previous: bool,
    pub timestamps: bool,
    pub since: Option<Time>,
    pub tail_lines: Option<usize>,
    pub limit_bytes: Option<usize>,
}

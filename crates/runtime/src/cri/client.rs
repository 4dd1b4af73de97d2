//! Calls to the runtime's socket.

use std::path::{Path, PathBuf};
use std::time::Duration;

use prost::Message;
use serde_json::Value;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Status};
use tonic_prost::ProstCodec;

use super::messages::Labels;

const RETRY_PAUSE: Duration = Duration::from_millis(500);
const MAX_ANSWER_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub struct Client {
    channel: Channel,
    socket: PathBuf,
}

impl Client {
    /// It connects when first used, and again whenever the runtime has been restarted.
    pub fn new(socket: &Path) -> Result<Self, String> {
        let endpoint = Endpoint::from_shared(format!("unix://{}", socket.display()));
        Ok(Self { channel: endpoint.map_err(|error| error.to_string())?.connect_lazy(), socket: socket.into() })
    }

    pub async fn call<A: Message + Default + 'static>(
        &self,
        method: &str,
        request: impl Message + 'static,
    ) -> Result<A, String> {
        self.send(method, request).await.map_err(|status| self.describe(&status))
    }

    /// Waits for as long as the runtime is away. `None` if it does not know what was asked about.
    pub async fn insist<A: Message + Default + 'static>(
        &self,
        method: &str,
        request: impl Message + Clone + 'static,
    ) -> Result<Option<A>, String> {
        loop {
            match self.send(method, request.clone()).await {
                Ok(answer) => return Ok(Some(answer)),
                Err(status) if status.code() == Code::NotFound => return Ok(None),
                Err(status) if !is_absence(&status) => return Err(self.describe(&status)),
                Err(_) => tokio::time::sleep(RETRY_PAUSE).await,
            }
        }
    }

    async fn send<A: Message + Default + 'static>(
        &self,
        method: &str,
        request: impl Message + 'static,
    ) -> Result<A, Status> {
        let service = if method.contains("Image") { "ImageService" } else { "RuntimeService" };
        let path = format!("/runtime.v1.{service}/{method}").parse().map_err(|_| Status::internal(method))?;
        let mut grpc = tonic::client::Grpc::new(self.channel.clone()).max_decoding_message_size(MAX_ANSWER_BYTES);
        grpc.ready().await.map_err(|error| Status::unavailable(error.to_string()))?;
        Ok(grpc.unary(Request::new(request), path, ProstCodec::default()).await?.into_inner())
    }

    fn describe(&self, status: &Status) -> String {
        let socket = self.socket.display();
        match status.code() {
            _ if is_absence(status) => format!("no container runtime answers at {socket}: {}", status.message()),
            Code::Unimplemented => format!("{socket} does not offer CRI v1; enable the runtime's CRI plugin"),
            _ => status.message().into(),
        }
    }
}

/// A status has a source only if it stands for a broken connection.
fn is_absence(status: &Status) -> bool {
    status.code() == Code::Unavailable
        || std::error::Error::source(status).is_some()
        || status.message().contains("not initialized yet")
}

/// What containerd and CRI-O add to a verbose status.
pub fn details(info: &Labels) -> Value {
    info.get("info").and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

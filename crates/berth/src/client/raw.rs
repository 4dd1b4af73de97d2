//! Reading what is not one of the built-in objects: discovery, logs, and lists of any kind.

use std::time::Duration;

use berth_api::{Reason, Status};
use http_body_util::BodyExt;
use hyper::body::Bytes;
use hyper::{Method, Response};

use super::{ANSWER_TIME, JSON, Remote, unreachable};

/// How often a request is repeated that a busy server turns away.
const RETRIES: u32 = 4;

impl Remote {
    pub async fn fetch(&self, path: &str) -> Result<Response<Bytes>, Status> {
        for attempt in 0..RETRIES {
            match self.fetch_once(path).await {
                Err(status) if status.reason == Reason::TooManyRequests => {}
                outcome => return outcome,
            }
            tokio::time::sleep(Duration::from_millis(250 << attempt)).await;
        }
        self.fetch_once(path).await
    }

    async fn fetch_once(&self, path: &str) -> Result<Response<Bytes>, Status> {
        let exchange = async {
            let (head, body) = self.open(Method::GET, path, JSON, None).await?.into_parts();
            Ok(Response::from_parts(head, body.collect().await.map_err(unreachable)?.to_bytes()))
        };
        tokio::time::timeout(ANSWER_TIME, exchange).await.map_err(unreachable)?
    }

    /// That of the kubeconfig's context.
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }
}

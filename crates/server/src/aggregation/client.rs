//! An HTTPS client that keeps a few connections open between calls.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use berth_registry::custom::{Destination, Outbound};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http1::SendRequest;
use hyper::header::{ACCEPT, CONTENT_TYPE, HOST};
use hyper::http::request::Builder;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::timeout;

use super::{ProxyIdentity, trust};
use crate::proxy::connect::{self, Failure};

const MAX_IDLE_CONNECTIONS: usize = 32;
/// A conversion webhook answers with a whole list.
const MAX_ANSWER_BYTES: usize = 128 << 20;

type Connection = SendRequest<Full<Bytes>>;

pub struct Client {
    identity: Option<ProxyIdentity>,
    /// The oldest first.
    idle: Mutex<VecDeque<(Destination, Connection)>>,
}

pub fn request(to: &Destination, path: &str) -> Builder {
    let host = if to.name.contains(':') { format!("[{}]", to.name) } else { to.name.clone() };
    hyper::Request::builder().uri(path).header(HOST, if to.port == 443 { host } else { format!("{host}:{}", to.port) })
}

impl Client {
    pub fn new(identity: Option<ProxyIdentity>) -> Self {
        Self { identity, idle: Mutex::default() }
    }

    pub async fn connect(&self, to: &Destination) -> Result<Connection, Failure> {
        let config = Arc::new(trust::config(to, self.identity.as_ref())?);
        connect::speak_http(connect::secure(connect::dial(&to.addresses).await?, &to.name, config).await?).await
    }

    /// The JSON of a successful answer.
    pub async fn fetch(
        &self,
        to: &Destination,
        request: Builder,
        body: Bytes,
        patience: Duration,
    ) -> Result<Value, String> {
        let exchange =
            async { self.exchange(to, request.header(ACCEPT, "application/json").body(Full::new(body))?).await };
        let outcome =
            timeout(patience, exchange).await.map_err(|_| format!("no answer within {}s", patience.as_secs()))?;
        outcome.map_err(|error| error.to_string())
    }

    fn take_idle(&self, to: &Destination) -> Option<Connection> {
        let mut idle = self.idle.lock();
        idle.retain(|(_, connection)| !connection.is_closed());
        let index = idle.iter().rposition(|(known, connection)| known == to && connection.is_ready())?;
        idle.remove(index).map(|(_, connection)| connection)
    }

    async fn exchange(&self, to: &Destination, request: hyper::Request<Full<Bytes>>) -> Result<Value, Failure> {
        // The other side may close an idle connection just as it is used, so a failure there gets a second try.
        let reused = match self.take_idle(to) {
            Some(mut connection) => connection.send_request(request.clone()).await.ok().map(|it| (it, connection)),
            None => None,
        };
        let (response, connection) = match reused {
            Some(answered) => answered,
            None => {
                let mut connection = self.connect(to).await?;
                (connection.send_request(request).await?, connection)
            }
        };
        let status = response.status();
        let body = Limited::new(response.into_body(), MAX_ANSWER_BYTES).collect().await?.to_bytes();
        let mut idle = self.idle.lock();
        if idle.len() == MAX_IDLE_CONNECTIONS {
            idle.pop_front();
        }
        idle.push_back((to.clone(), connection));
        drop(idle);
        // The body of a failure is left out: whoever chose the address must not get to read what is there.
        if !status.is_success() {
            return Err(format!("the server answered {status}").into());
        }
        serde_json::from_slice(&body).map_err(|error| format!("the answer is not JSON: {error}").into())
    }
}

#[async_trait]
impl Outbound for Client {
    async fn post(&self, to: &Destination, path: &str, body: &Value, patience: Duration) -> Result<Value, String> {
        let request = request(to, path).method("POST").header(CONTENT_TYPE, "application/json");
        self.fetch(to, request, body.to_string().into(), patience).await
    }
}

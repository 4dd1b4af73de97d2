//! A node in another process: a berth agent or a kubelet.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use berth_api::session::{Inputs, Outputs};
use berth_api::{LogRequest, NodeStreams, NodeUsage, Object, ProcessRequest, Reason, Status};
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use http_body_util::{BodyExt, Empty, Limited};
use hyper::body::Incoming;
use hyper::client::conn::http1::SendRequest;
use hyper::header::HOST;
use hyper::http::request::Builder;
use hyper::{Response, StatusCode};
use rustls::ClientConfig;
use serde_json::Value;
use tokio::time::timeout;

use super::exposition;
use crate::proxy::connect::{self, Failure};
use crate::proxy::relay::Passed;
use crate::sessions::upstream::Purpose;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_TEXT_BYTES: usize = 4 << 20;

pub struct Remote {
    pub name: String,
    pub address: (String, u16),
    pub tls: Arc<ClientConfig>,
}

/// A request about a pod. Parameters without a value are left out.
fn request(action: &str, pod: &Object, container: &str, parameters: Vec<(&str, Option<String>)>) -> Builder {
    let path = format!("/{action}/{}/{}/{container}", pod.key.namespace, pod.key.name);
    let given = parameters.into_iter().filter_map(|(name, value)| Some((name, value?)));
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
    Builder::new().uri(format!("{}?{query}", path.trim_end_matches('/')))
}

fn flag(is_set: bool) -> Option<String> {
    is_set.then(|| "1".into())
}

impl Remote {
    pub fn authority(&self) -> String {
        berth_api::network::authority(&self.address.0, self.address.1)
    }

    pub async fn connect(&self) -> Result<SendRequest<Passed>, Failure> {
        let stream = connect::dial(std::slice::from_ref(&self.address)).await?;
        connect::speak_http(connect::secure(stream, &self.address.0, self.tls.clone()).await?).await
    }

    fn unreachable(&self, why: impl Display) -> Status {
        Reason::ServiceUnavailable.because(format!("cannot reach node {}: {why}", self.name))
    }

    async fn send(&self, request: Builder, expected: StatusCode) -> Result<Response<Incoming>, Status> {
        let exchange = async {
            let request = request.header(HOST, self.authority()).body(Passed::Right(Empty::new()))?;
            Ok::<_, Failure>(self.connect().await?.send_request(request).await?)
        };
        let answer = self.in_time(exchange).await?;
        let code = answer.status();
        if code == expected {
            return Ok(answer);
        }
        let text = self.text(answer).await?;
        let status = serde_json::from_str::<Value>(&text).unwrap_or_default();
        let message = status["message"].as_str().unwrap_or(text.trim());
        Err(match code {
            StatusCode::BAD_REQUEST => Reason::BadRequest.because(message),
            StatusCode::NOT_FOUND => Reason::NotFound.because(message),
            _ => Reason::InternalError.because(format!("node {} answered {code}: {message}", self.name)),
        })
    }

    async fn text(&self, answer: Response<Incoming>) -> Result<String, Status> {
        let body = self.in_time(Limited::new(answer.into_body(), MAX_TEXT_BYTES).collect()).await?;
        Ok(String::from_utf8_lossy(&body.to_bytes()).into_owned())
    }

    async fn in_time<T>(&self, step: impl Future<Output = Result<T, Failure>>) -> Result<T, Status> {
        let outcome = timeout(ANSWER_TIMEOUT, step).await.map_err(|_| self.unreachable("it does not answer"))?;
        outcome.map_err(|why| self.unreachable(why))
    }

    async fn session(&self, request: Builder, purpose: Purpose<'_>, input: Inputs) -> Result<Outputs, Status> {
        let answer = self.send(purpose.ask(request), StatusCode::SWITCHING_PROTOCOLS).await?;
        purpose.start(hyper::upgrade::on(answer), input).await.ok_or_else(|| self.unreachable("it took no streams"))
    }
}

#[async_trait]
impl NodeStreams for Remote {
    fn name(&self) -> &str {
        &self.name
    }

    async fn logs(&self, pod: &Object, wanted: LogRequest) -> Result<BoxStream<'static, Bytes>, Status> {
        let parameters = vec![
            ("follow", flag(wanted.follow)),
            ("previous", flag(wanted.previous)),
            ("timestamps", flag(wanted.timestamps)),
            ("sinceTime", wanted.since.map(|time| time.to_string())),
            ("sinceSeconds", wanted.since_seconds.map(|seconds| seconds.to_string())),
            ("tailLines", wanted.tail_lines.map(|lines| lines.to_string())),
            ("limitBytes", wanted.limit_bytes.map(|bytes| bytes.to_string())),
        ];
        let answer = self.send(request("containerLogs", pod, &wanted.container, parameters), StatusCode::OK).await?;
        Ok(answer.into_body().into_data_stream().scan((), |(), chunk| std::future::ready(chunk.ok())).boxed())
    }

    async fn process(&self, pod: &Object, wanted: &ProcessRequest, input: Inputs) -> Result<Outputs, Status> {
        let flags = [("input", wanted.stdin), ("output", wanted.stdout), ("error", wanted.stderr), ("tty", wanted.tty)];
        let mut parameters = flags.map(|(name, is_set)| (name, flag(is_set))).to_vec();
        parameters.extend(wanted.command.iter().map(|word| ("command", Some(word.clone()))));
        let action = if wanted.command.is_empty() { "attach" } else { "exec" };
        self.session(request(action, pod, &wanted.container, parameters), Purpose::Process(wanted), input).await
    }

    async fn forward(&self, pod: &Object, port: u16, input: Inputs) -> Result<Outputs, Status> {
        self.session(request("portForward", pod, "", Vec::new()), Purpose::Port(port), input).await
    }

    async fn usage(&self) -> Result<NodeUsage, Status> {
        let answer = self.send(Builder::new().uri("/metrics/resource"), StatusCode::OK).await?;
        Ok(exposition::read(&self.text(answer).await?))
    }
}

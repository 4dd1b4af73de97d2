//! A client for any Kubernetes cluster, berth or not. It finds the cluster as kubectl does.

mod failover;
mod follower;
mod mirror;
mod raw;
mod transport;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use berth_api::resource::NAMESPACES;
use berth_api::{
    Action, Cause, Client, Draft, JsonExt, Key, Kind, Kinds, Object, Patch, Query, Reason, Reply, Revision, Status,
    Update, Write, Written,
};
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use hyper::{Method, Request, Response};
use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};

pub use failover::{Endpoint, Failover};
pub use follower::Follower;
pub use mirror::Scope;

/// The server takes it from the user agent.
pub const FIELD_MANAGER: &str = "berth-client";
const ANSWER_TIME: Duration = Duration::from_secs(60);

/// The flags that choose a cluster.
#[derive(clap::Args)]
pub struct Target {
    /// The kubeconfig to use, in place of $KUBECONFIG or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use, in place of its current one
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

#[derive(Clone)]
pub struct Remote {
    client: kube::Client,
    pub kinds: Kinds,
    /// The server's host and port, if there is just one.
    pub authority: String,
    /// Each watch is ended this soon, in case nothing else notices that its connection has died.
    watch_time: Duration,
}

impl Target {
    pub async fn connect(&self) -> Result<Remote> {
        let config = self.config().await.context("cannot find a cluster; set KUBECONFIG or pass --kubeconfig")?;
        let authority = config.cluster_url.authority().and_then(|it| it.as_str().rsplit('@').next());
        let authority = authority.unwrap_or_default().into();
        let client = transport::client(config).context("cannot use the kubeconfig")?;
        Ok(Remote { client, authority, kinds: Kinds::built_in(), watch_time: Duration::from_secs(60) })
    }

    async fn config(&self) -> Result<kube::Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        Ok(match &self.kubeconfig {
            Some(path) => kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
            None if self.context.is_some() => kube::Config::from_kubeconfig(&options).await?,
            None => kube::Config::infer().await?,
        })
    }
}

#[async_trait]
impl Client for Remote {
    async fn get(&self, key: &Key) -> Result<Option<Arc<Object>>, Status> {
        match self.call(Method::GET, &self.path(key)?, JSON, None).await {
            Err(status) if status.reason == Reason::NotFound => Ok(None),
            answer => object(self.kind(&key.resource)?, answer?).map(Some),
        }
    }

    async fn write(&self, write: Write) -> Result<Written, Status> {
        let Write { key, subresource, action } = write;
        let is_new = subresource.is_empty() && matches!(action, Action::Create(_));
        let mut path = self.path(&key.sibling(&key.resource, if is_new { "" } else { &key.name }))?;
        path.extend([if subresource.is_empty() { "" } else { "/" }, subresource]);
        let (method, content_type, body) = match action {
            Action::Create(body) => (Method::POST, JSON, body),
            Action::Update(body) => (Method::PUT, JSON, body),
            Action::Patch(Patch::Merge(body)) => (Method::PATCH, "application/merge-patch+json", body),
            Action::Patch(Patch::Strategic(body)) => (Method::PATCH, "application/strategic-merge-patch+json", body),
            Action::Patch(Patch::Json(body)) => (Method::PATCH, "application/json-patch+json", body),
            Action::Apply { object, force } => {
                path += &format!("?fieldManager={FIELD_MANAGER}&force={force}");
                (Method::PATCH, "application/apply-patch+yaml", object)
            }
            Action::Delete(options) => {
                let guard = &options.preconditions;
                let body = json!({
                    "gracePeriodSeconds": options.grace_period_seconds,
                    "propagationPolicy": options.propagation_policy.map(|policy| format!("{policy:?}")),
                    "preconditions": {"uid": guard.uid, "resourceVersion": guard.resource_version},
                    "dryRun": options.dry_run,
                });
                (Method::DELETE, JSON, body)
            }
        };
        let (created, kind) = (method == Method::POST, self.kind(&key.resource)?);
        let answer = self.call(method, &path, content_type, Some(body)).await?;
        let revision = revision_of(&answer).unwrap_or_default();
        let is_object = answer["kind"] == kind.kind.as_str();
        let reply = if is_object { Reply::Object(object(kind, answer)?) } else { Reply::Other(answer) };
        Ok(Written { reply, revision, created, warnings: Vec::new() })
    }

    async fn revision(&self) -> Result<Revision, Status> {
        let path = self.collection(&Query::all(NAMESPACES), &[("limit", "1")])?;
        revision_of(&self.call(Method::GET, &path, JSON, None).await?)
    }

    fn follow(&self, query: Query) -> BoxStream<'static, Update> {
        let updates = stream::unfold(Follower::new(self.clone(), query), |mut follower| async {
            Some((follower.next(report).await, follower))
        });
        updates.boxed()
    }
}

/// Whoever keeps the connection reports an outage, once for all watches.
fn report(query: &Query, status: Status) {
    if status.reason != Reason::ServiceUnavailable {
        tracing::warn!("cannot watch {}, and will keep trying: {status}", query.resource);
    }
}

impl Remote {
    pub fn over(servers: Arc<Failover>) -> Self {
        let service = tower::service_fn(move |request| servers.clone().send(request));
        let watch_time = Duration::from_secs(30 * 60);
        Self {
            client: kube::Client::new(service, "default"),
            authority: String::new(),
            kinds: Kinds::built_in(),
            watch_time,
        }
    }

    fn kind(&self, resource: &str) -> Result<&Kind, Status> {
        let kind = self.kinds.by_resource(resource).map(AsRef::as_ref);
        kind.ok_or_else(|| Reason::NotFound.because(format!("{resource} is not a built-in resource")))
    }

    /// An empty name stands for the collection.
    fn path(&self, key: &Key) -> Result<String, Status> {
        let kind = self.kind(&key.resource)?;
        let scope = if key.namespace.is_empty() { String::new() } else { format!("/namespaces/{}", key.namespace) };
        Ok(format!("/{}{scope}/{}/{}", kind.root_path(), kind.plural(), key.name).trim_end_matches('/').into())
    }

    async fn call(&self, method: Method, path: &str, content_type: &str, body: Option<Value>) -> Result<Value, Status> {
        let exchange = async {
            let body = self.open(method, path, content_type, body).await?.into_body();
            serde_json::from_slice(&body.collect_bytes().await.map_err(unreachable)?).map_err(unreachable)
        };
        tokio::time::timeout(ANSWER_TIME, exchange).await.map_err(unreachable)?
    }

    async fn open(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: Option<Value>,
    ) -> Result<Response<Body>, Status> {
        let request = Request::builder().method(method).uri(path).header("Content-Type", content_type);
        let request = request.header("User-Agent", FIELD_MANAGER);
        let body = body.map_or_else(Body::empty, |body| body.to_string().into_bytes().into());
        let response = self.client.send(request.body(body).map_err(unreachable)?).await.map_err(unreachable)?;
        if response.status().is_success() {
            return Ok(response);
        }
        let code = response.status();
        let body = response.into_body().collect_bytes().await.unwrap_or_default();
        Err(refusal(code.as_u16(), &serde_json::from_slice(&body).unwrap_or(json!({"message": code.to_string()}))))
    }
}

const JSON: &str = "application/json";

fn object(kind: &Kind, mut value: Value) -> Result<Arc<Object>, Status> {
    // The items of a list do not say what they are.
    value.set("apiVersion", kind.api_version.as_str());
    value.set("kind", kind.kind.as_str());
    Ok(Arc::new(Draft::new(&kind.storage, &value).map_err(unreachable)?.at(revision_of(&value)?)))
}

fn revision_of(value: &Value) -> Result<Revision, Status> {
    value["metadata"]["resourceVersion"].text().parse().map_err(unreachable)
}

fn refusal(code: u16, status: &Value) -> Status {
    use Reason::*;
    let reasons = [BadRequest, Unauthorized, Forbidden, NotFound, Conflict, Expired, Invalid, TooManyRequests];
    let reason = reasons.into_iter().chain([ServiceUnavailable, Timeout]).find(|reason| reason.code() == code);
    let reason = if status["reason"] == "AlreadyExists" { AlreadyExists } else { reason.unwrap_or(InternalError) };
    let causes = status["details"]["causes"].items().iter().filter_map(|cause| {
        let reason = ["DisruptionBudget", "NamespaceTerminating", "ResourceVersionTooLarge"]
            .into_iter()
            .find(|known| cause["reason"] == *known)?;
        Some(Cause { reason, field: String::new(), message: cause["message"].text().into() })
    });
    causes.fold(reason.because(status["message"].text()), Status::with_cause)
}

fn unreachable(error: impl Into<anyhow::Error>) -> Status {
    Reason::ServiceUnavailable.because(format!("no usable answer from the cluster: {}", error.into().root_cause()))
}

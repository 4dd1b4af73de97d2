//! Calls to etcd. All go to one member, until that one fails and the next takes its turn.

use std::collections::BTreeMap;
use std::error::Error as _;
use std::fmt;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use hyper::http::uri::PathAndQuery;
use prost::Message;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tonic::client::Grpc;
use tonic::metadata::MetadataValue;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};
use tonic::{Code, ConnectError, Request, Status, Streaming};
use tonic_prost::ProstCodec;

use super::wire::{Events, WATCH, WatchRequest};
use crate::{Error, OpenError};

/// As long as etcd itself tries, which outlasts an election.
pub const PATIENCE: Duration = Duration::from_secs(7);
pub const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// For calls that move much data. Pings find a dead member sooner.
pub const LONG_PATIENCE: Duration = Duration::from_secs(300);
/// Doubles with each try, so that a silent member is left soon and a slow cluster still gets through.
const FIRST_TRY: Duration = Duration::from_secs(1);
/// etcd hangs up on a client that pings more often than every five seconds.
const PING_INTERVAL: Duration = Duration::from_secs(10);

/// PEM texts.
pub struct Tls {
    pub authority: Vec<u8>,
    pub certificate_and_key: Option<(Vec<u8>, Vec<u8>)>,
}

pub struct Members {
    endpoints: Vec<Endpoint>,
    current: watch::Sender<Link>,
    /// etcd may hang up on such a client without a word.
    lacks_certificate: bool,
}

#[derive(Clone)]
pub struct Link {
    turn: usize,
    channel: Channel,
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// The call was certainly not carried out, and another member might take it.
    #[error("{0}")]
    Unreachable(String),
    #[error("{0}")]
    Unknown(String),
    #[error("{0}")]
    Refused(String),
    #[error("it has reached its quota of space")]
    Full,
    #[error("an object is larger than its --max-request-bytes")]
    TooLarge,
    #[error("it has compacted the revision that was being read")]
    Compacted,
}

impl Members {
    /// Connects to none yet. It needs a runtime.
    pub fn new(urls: &[String], tls: Option<&Tls>) -> Result<Self, OpenError> {
        let unusable = |url: &str, reason| OpenError::Unusable { place: format!("etcd at {url:?}"), reason };
        let endpoints = urls.iter().map(|url| endpoint(url, tls).map_err(|reason| unusable(url, reason)));
        let endpoints: Vec<_> = endpoints.collect::<Result<_, _>>()?;
        let channel = endpoints.first().ok_or_else(|| unusable("", "no member is named".into()))?.connect_lazy();
        let lacks_certificate = tls.is_some_and(|tls| tls.certificate_and_key.is_none());
        Ok(Self { endpoints, lacks_certificate, current: watch::Sender::new(Link { turn: 0, channel }) })
    }

    pub(super) fn current(&self) -> Link {
        self.current.borrow().clone()
    }

    pub(super) fn each(&self) -> impl Iterator<Item = Link> {
        (0..self.endpoints.len()).map(|turn| self.link(turn))
    }

    /// A new connection each time, since one that fell silent can take minutes to notice that the network is back.
    fn link(&self, turn: usize) -> Link {
        Link { turn, channel: self.endpoints[turn % self.endpoints.len()].connect_lazy() }
    }

    /// Many calls fail together, and only the first of them moves on.
    pub(super) fn leave(&self, link: &Link) {
        self.current.send_if_modified(|current| {
            let is_current = current.turn == link.turn;
            if is_current {
                *current = self.link(link.turn + 1);
            }
            is_current
        });
    }

    pub(super) async fn left(&self, link: &Link) {
        self.current.subscribe().wait_for(|current| current.turn != link.turn).await.ok();
    }

    /// For a call that does no harm if it is carried out twice.
    pub(super) async fn ask<A: Message + Default + 'static>(
        &self,
        path: &'static str,
        request: impl Message + Clone + 'static,
    ) -> Result<A, Fault> {
        self.persist(path, request, true).await
    }

    /// Tries again only when it is certain that nothing happened.
    pub(super) async fn tell<A: Message + Default + 'static>(
        &self,
        path: &'static str,
        request: impl Message + Clone + 'static,
    ) -> Result<A, Fault> {
        self.persist(path, request, false).await
    }

    async fn persist<A: Message + Default + 'static>(
        &self,
        path: &'static str,
        request: impl Message + Clone + 'static,
        may_repeat: bool,
    ) -> Result<A, Fault> {
        let (deadline, mut reasons) = (Instant::now() + PATIENCE, BTreeMap::new());
        let mut patience = if may_repeat { FIRST_TRY } else { PATIENCE };
        while Instant::now() < deadline {
            let (link, began) = (self.current(), Instant::now());
            let reason = match link.call(path, request.clone(), patience).await {
                Err(Fault::Unreachable(reason)) => reason,
                Err(Fault::Unknown(reason)) if may_repeat => reason,
                outcome => return outcome,
            };
            self.leave(&link);
            reasons.insert(link.turn % self.endpoints.len(), reason);
            if began.elapsed() >= patience {
                patience *= 2;
            }
            sleep(RETRY_PAUSE).await;
        }
        let reasons = reasons.iter().map(|(index, reason)| format!("{}: {reason}", address(&self.endpoints[*index])));
        let reasons = reasons.collect::<Vec<_>>().join("; ");
        let hint = if self.lacks_certificate { ", or wants a client certificate from --etcd-certfile" } else { "" };
        Err(Fault::Unreachable(format!("it is unreachable or has no quorum ({reasons}){hint}")))
    }

    pub(super) fn unusable(&self, reason: impl fmt::Display) -> OpenError {
        OpenError::Unusable { place: self.to_string(), reason: reason.to_string() }
    }
}

impl fmt::Display for Members {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "etcd at {}", self.endpoints.iter().map(address).collect::<Vec<_>>().join(","))
    }
}

fn address(endpoint: &Endpoint) -> String {
    endpoint.uri().to_string().trim_end_matches('/').into()
}

fn endpoint(url: &str, tls: Option<&Tls>) -> Result<Endpoint, String> {
    let expected = "expected http://HOST:PORT or https://HOST:PORT";
    let endpoint = Endpoint::from_shared(url.to_owned()).map_err(|_| expected)?;
    let endpoint = endpoint.http2_keep_alive_interval(PING_INTERVAL).keep_alive_timeout(PATIENCE);
    let uri = endpoint.uri().clone();
    match (uri.scheme_str().filter(|_| uri.path() == "/"), uri.host().filter(|host| !host.is_empty()), tls) {
        (Some("http"), Some(_), None) => Ok(endpoint),
        (Some("http"), Some(_), Some(_)) => Err("certificates were given, so the address must start with https".into()),
        (Some("https"), Some(_), None) => Err("pass the CA of its certificate with --etcd-cafile".into()),
        (Some("https"), Some(host), Some(tls)) => {
            let mut config = ClientTlsConfig::new().domain_name(host.trim_matches(['[', ']']));
            config = config.ca_certificate(Certificate::from_pem(&tls.authority));
            if let Some((certificate, key)) = &tls.certificate_and_key {
                config = config.identity(Identity::from_pem(certificate, key));
            }
            let configured = endpoint.tls_config(config);
            configured.map_err(|error| format!("its certificate files cannot be used: {}", root_cause(&error)))
        }
        _ => Err(expected.into()),
    }
}

impl Link {
    pub async fn call<A: Message + Default + 'static>(
        &self,
        path: &'static str,
        request: impl Message + 'static,
        patience: Duration,
    ) -> Result<A, Fault> {
        let path = PathAndQuery::from_static(path);
        let call = async { Ok(self.ready().await?.unary(with_quorum(request), path, ProstCodec::new()).await?) };
        let outcome = timeout(patience, call).await;
        let silence = || Fault::Unknown(format!("no answer in {} s", patience.as_secs()));
        outcome.unwrap_or_else(|_| Err(silence())).map(tonic::Response::into_inner)
    }

    pub async fn watch(&self, request: WatchRequest) -> Result<Streaming<Events>, Fault> {
        let path = PathAndQuery::from_static(WATCH);
        let requests = with_quorum(stream::iter([request]).chain(stream::pending()));
        Ok(self.ready().await?.streaming(requests, path, ProstCodec::new()).await?.into_inner())
    }

    async fn ready(&self) -> Result<Grpc<Channel>, Fault> {
        let mut grpc = Grpc::new(self.channel.clone()).max_decoding_message_size(usize::MAX);
        grpc.ready().await.map_err(|error| Fault::Unreachable(root_cause(&error)))?;
        Ok(grpc)
    }
}

/// Makes a member that is cut off from the others refuse at once, and end its watches.
fn with_quorum<T>(message: T) -> Request<T> {
    let mut request = Request::new(message);
    request.metadata_mut().insert("hasleader", MetadataValue::from_static("true"));
    request
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

impl From<Status> for Fault {
    fn from(status: Status) -> Self {
        let says = |words| status.message().contains(words);
        let reason = status.source().map_or_else(|| status.message().into(), root_cause);
        let mut causes = std::iter::successors(status.source(), |cause| (*cause).source());
        match status.code() {
            _ if says("database space exceeded") => Self::Full,
            _ if says("request is too large") || says("larger than max") => Self::TooLarge,
            _ if says("has been compacted") => Self::Compacted,
            _ if says("etcdserver: no leader") => Self::Unreachable("it has no leader".into()),
            _ if says("etcdserver: too many requests") || causes.any(|cause| cause.is::<ConnectError>()) => {
                Self::Unreachable(reason)
            }
            Code::InvalidArgument | Code::NotFound | Code::PermissionDenied | Code::Unauthenticated => {
                Self::Refused(reason)
            }
            _ => Self::Unknown(reason),
        }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Full => Self::Full("etcd has reached its quota; if this lasts, raise its --quota-backend-bytes"),
            Fault::TooLarge => Self::TooLarge,
            Fault::Unknown(reason) => Self::Unknown(format!("etcd: {reason}")),
            fault => Self::Unavailable(format!("etcd: {fault}")),
        }
    }
}

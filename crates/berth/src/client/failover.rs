//! One HTTP/2 connection to whichever server answers. When that server fails, all requests and watches move to the next.

use std::fmt;
use std::io::{self, ErrorKind};
use std::net::{Shutdown, SocketAddr};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper::header::{AUTHORIZATION, HeaderValue};
use hyper::{Request, Response, Uri};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use kube::client::Body;
use parking_lot::Mutex;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use serde::{Deserialize, Serialize};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

const CONNECT_TIME: Duration = Duration::from_secs(4);
/// A connection that is silent this long gets a ping, and is dead if that has no answer in as long again.
const SILENCE: Duration = Duration::from_secs(3);
/// Long enough for a webhook to time out first.
const ANSWER_TIME: Duration = Duration::from_secs(15);
/// Those who queued behind a failed round share its result.
const FAILURE_HOLDS: Duration = Duration::from_millis(250);
const STREAM_WINDOW_BYTES: u32 = 256 << 10;
/// So large that watches which nobody reads cannot hold up the others.
const CONNECTION_WINDOW_BYTES: u32 = 1 << 30;

/// Where a server listens.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Endpoint {
    pub host: String,
    pub port: u16,
}

impl FromStr for Endpoint {
    type Err = &'static str;

    fn from_str(url: &str) -> Result<Self, Self::Err> {
        let read = |uri: Uri| {
            let host = uri.host()?.trim_matches(['[', ']']).to_owned();
            let has_port = !uri.authority()?.as_str().ends_with(uri.host()?);
            let is_plain =
                uri.scheme_str() == Some("https") && uri.path() == "/" && ServerName::try_from(&*host).is_ok();
            is_plain.then_some(Self { port: if has_port { uri.port_u16()? } else { 443 }, host })
        };
        url.trim().parse().ok().and_then(read).ok_or("expected https://HOST:PORT")
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.parse() {
            Ok(address) => write!(f, "https://{}", SocketAddr::new(address, self.port)),
            Err(_) => write!(f, "https://{}:{}", self.host, self.port),
        }
    }
}

impl Endpoint {
    pub async fn handshake(&self, tls: Arc<ClientConfig>) -> io::Result<TlsStream<TcpStream>> {
        let attempt = async {
            let stream = TcpStream::connect((self.host.as_str(), self.port)).await?;
            stream.set_nodelay(true)?;
            let name = ServerName::try_from(self.host.clone()).map_err(io::Error::other)?;
            TlsConnector::from(tls).connect(name, stream).await
        };
        timeout(CONNECT_TIME, attempt).await.unwrap_or_else(|_| Err(ErrorKind::TimedOut.into()))
    }

    /// What a failed handshake means, and what to do about it.
    pub fn diagnose(&self, error: &io::Error) -> String {
        use rustls::CertificateError::{BadSignature, NotValidForName, NotValidForNameContext, UnknownIssuer};
        let fault = error.get_ref().and_then(|inner| inner.downcast_ref());
        let why = match (error.kind(), fault) {
            (ErrorKind::ConnectionRefused, _) => format!(
                "refuses connections: it is not running, or listens only on loopback (start it with --listen 0.0.0.0:{})",
                self.port
            ),
            (ErrorKind::TimedOut, _) => "does not answer; check the address, the network and its firewall".into(),
            (_, Some(rustls::Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }))) => {
                format!("has no certificate for that name; use its address, or start it with --tls-san {}", self.host)
            }
            (_, Some(rustls::Error::InvalidCertificate(UnknownIssuer | BadSignature))) => {
                "has another cluster's certificate authority".into()
            }
            _ => format!("cannot be reached: {error}"),
        };
        format!("{self} {why}")
    }
}

pub struct Failover {
    /// In the order in which they are tried.
    servers: Mutex<Vec<Endpoint>>,
    tls: Arc<ClientConfig>,
    authorization: Option<HeaderValue>,
    state: tokio::sync::Mutex<State>,
}

enum State {
    Closed,
    Open(Arc<Connection>),
    Failed(Instant, String),
}

struct Connection {
    server: Endpoint,
    sender: SendRequest<Body>,
    /// Only the socket can end the watches that are in progress.
    socket: std::net::TcpStream,
}

impl Failover {
    pub fn new(servers: Vec<Endpoint>, tls: ClientConfig, token: Option<&str>) -> Arc<Self> {
        let authorization = token.and_then(|token| format!("Bearer {token}").try_into().ok());
        Arc::new(Self { servers: Mutex::new(servers), tls: Arc::new(tls), authorization, state: State::Closed.into() })
    }

    /// Applies from the next connection.
    pub fn set_servers(&self, servers: Vec<Endpoint>) {
        *self.servers.lock() = servers;
    }

    /// The next request makes a new connection, and so shows the current certificate.
    pub async fn reconnect(&self) {
        if let State::Open(connection) = std::mem::replace(&mut *self.state.lock().await, State::Closed) {
            connection.socket.shutdown(Shutdown::Both).ok();
        }
    }

    /// A request is never sent twice, since a write may have been carried out though its answer was lost.
    pub(super) async fn send(self: Arc<Self>, mut request: Request<Body>) -> io::Result<Response<Incoming>> {
        let connection = self.connection().await.map_err(io::Error::other)?;
        let server = &connection.server;
        *request.uri_mut() = format!("{server}{}", request.uri()).parse().map_err(io::Error::other)?;
        request.headers_mut().extend(self.authorization.clone().map(|value| (AUTHORIZATION, value)));
        let answer = match timeout(ANSWER_TIME, connection.sender.clone().send_request(request)).await {
            Ok(answer) => answer.map_err(|error| format!("{server}: {:#}", anyhow::Error::from(error))),
            Err(_) => Err(format!("{server} does not answer")),
        };
        // A server that has lost its store still answers pings, and its watches only fall silent.
        let has_failed = answer.as_ref().map_or(true, |response| response.status().is_server_error());
        if has_failed && self.servers.lock().len() > 1 {
            self.leave(&connection).await;
        }
        answer.map_err(io::Error::other)
    }

    async fn leave(&self, connection: &Arc<Connection>) {
        let mut state = self.state.lock().await;
        if matches!(&*state, State::Open(current) if Arc::ptr_eq(current, connection)) {
            *state = State::Closed;
            self.demote(&connection.server);
            // The answers that are on their way get a moment to arrive.
            let connection = connection.clone();
            tokio::spawn(async move {
                tokio::time::sleep(FAILURE_HOLDS).await;
                connection.socket.shutdown(Shutdown::Both).ok();
            });
        }
    }

    fn demote(&self, server: &Endpoint) {
        self.servers.lock().sort_by_key(|other| other == server);
    }

    async fn connection(&self) -> Result<Arc<Connection>, String> {
        let mut state = self.state.lock().await;
        match &*state {
            State::Open(connection) if !connection.sender.is_closed() => return Ok(connection.clone()),
            State::Open(connection) => self.demote(&connection.server),
            State::Failed(at, why) if Instant::now() < *at + FAILURE_HOLDS => return Err(why.clone()),
            _ => {}
        }
        let (servers, mut failures) = (self.servers.lock().clone(), Vec::new());
        for server in servers {
            match self.connect(&server).await {
                Ok(connection) => {
                    *state = State::Open(connection.clone());
                    return Ok(connection);
                }
                Err(error) => failures.push(server.diagnose(&error)),
            }
        }
        *state = State::Failed(Instant::now(), failures.join("; "));
        Err(failures.join("; "))
    }

    async fn connect(&self, server: &Endpoint) -> io::Result<Arc<Connection>> {
        let stream = server.handshake(self.tls.clone()).await?;
        let socket = std::os::fd::AsFd::as_fd(stream.get_ref().0).try_clone_to_owned()?.into();
        let mut builder = Builder::new(TokioExecutor::new());
        builder.timer(TokioTimer::new()).keep_alive_interval(SILENCE).keep_alive_timeout(SILENCE);
        builder.initial_stream_window_size(STREAM_WINDOW_BYTES).initial_connection_window_size(CONNECTION_WINDOW_BYTES);
        let (sender, driver) = builder.handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
        tokio::spawn(driver);
        Ok(Arc::new(Connection { server: server.clone(), sender, socket }))
    }
}

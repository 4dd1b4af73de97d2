//! Accepts connections, and turns every error of a request into a response.

use std::convert::Infallible;
use std::net::IpAddr;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use berth_api::Reason;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use hyper::body::Incoming;
use hyper::header::{CACHE_CONTROL, HeaderValue};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use crate::access::Peer;
use crate::encoding::Media;
use crate::limits::{HangUp, Lingering, MAX_HEADER_BYTES};
use crate::request::Request;
use crate::response::{self, Response};
use crate::{Server, health, metrics, sessions};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than clients keep an idle connection, so that the two never close it at once.
const IDLE_TIMEOUT: Duration = Duration::from_secs(600);
/// Accepting fails when descriptors run out, which takes a moment to mend.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// Finds the HTTP/2 clients that went away without a word.
const PING_INTERVAL: Duration = Duration::from_secs(90);
/// Each watch of a client takes one.
const MAX_STREAMS: u32 = 1000;

/// Answers the requests of one connection.
pub type Answerer = Box<dyn Fn(Request) -> BoxFuture<'static, Response> + Send + Sync>;
/// Gets the client's address, and the certificate that TLS has verified.
type Greeter = Arc<dyn Fn(Option<IpAddr>, Option<&[u8]>) -> Answerer + Send + Sync>;

pub async fn serve(server: Server, listener: TcpListener, tls: rustls::ServerConfig) {
    let server = Arc::new(server);
    let greet = move |address, certificate: Option<&[u8]>| -> Answerer {
        let (server, peer) = (server.clone(), Arc::new(Peer::new(address, certificate)));
        Box::new(move |request| answer(server.clone(), peer.clone(), request).boxed())
    };
    accept_all(listener, tls, Arc::new(greet)).await;
}

pub async fn accept_all(listener: TcpListener, tls: rustls::ServerConfig, greet: Greeter) {
    let acceptor = TlsAcceptor::from(Arc::new(tls));
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::spawn(connection(greet.clone(), acceptor.clone(), stream))),
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

async fn connection(greet: Greeter, acceptor: TlsAcceptor, stream: TcpStream) {
    drop(stream.set_nodelay(true));
    let address = stream.peer_addr().ok().map(|address| address.ip());
    let Ok(Ok(stream)) = tokio::time::timeout(HANDSHAKE_TIMEOUT, acceptor.accept(Lingering::new(stream))).await else {
        return;
    };
    let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
    let answer = greet(address, certificate.map(AsRef::as_ref));
    let hang_up = HangUp::default();
    let service = service_fn(|mut request: hyper::Request<Incoming>| {
        request.extensions_mut().insert(hang_up.clone());
        answer(Request::new(request)).map(Ok::<_, Infallible>)
    });
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).max_buf_size(MAX_HEADER_BYTES as usize);
    builder.http2().max_concurrent_streams(MAX_STREAMS).max_header_list_size(MAX_HEADER_BYTES);
    builder.http2().timer(TokioTimer::new()).keep_alive_interval(PING_INTERVAL).keep_alive_timeout(PING_INTERVAL);
    tokio::select! {
        outcome = builder.serve_connection_with_upgrades(TokioIo::new(stream), service) => {
            outcome.unwrap_or_else(|error| tracing::debug!("a connection ended: {error}"));
        }
        () = hang_up.asked() => tracing::debug!("hung up on a client that stopped reading"),
    }
}

async fn answer(server: Arc<Server>, peer: Arc<Peer>, mut request: Request) -> Response {
    sessions::move_token_to_header(&mut request);
    let (timing, media) = (metrics::Timing::start(&server, &request), Media::preferred(&request));
    let outcome = AssertUnwindSafe(health::when_current(&server, &peer, request)).catch_unwind().await;
    let outcome = outcome.unwrap_or_else(|_| Err(Reason::InternalError.because("the request hit a bug in berth")));
    let mut response = media.recode(outcome.unwrap_or_else(|status| response::failure(&status)));
    response.headers_mut().entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-cache, private"));
    timing.finish(response.status());
    response
}

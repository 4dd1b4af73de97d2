//! The steps of opening an HTTP connection to another server.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use hyper::body::Body;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

/// Short enough to leave time for the next address.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);

pub type Failure = Box<dyn Error + Send + Sync>;

/// Takes the first host and port that answers.
pub async fn dial(addresses: &[(String, u16)]) -> Result<TcpStream, Failure> {
    let mut failure = String::new();
    for (host, port) in addresses {
        match timeout(CONNECT_TIMEOUT, TcpStream::connect((host.as_str(), *port))).await {
            Ok(Ok(stream)) => return Ok(stream.set_nodelay(true).map(|()| stream)?),
            Ok(Err(error)) => failure = format!("cannot connect to {host}:{port}: {error}"),
            Err(_) => failure = format!("{host}:{port} does not answer"),
        }
    }
    Err(failure.into())
}

pub async fn secure(stream: TcpStream, name: &str, config: Arc<ClientConfig>) -> Result<TlsStream<TcpStream>, Failure> {
    let handshake = TlsConnector::from(config).connect(ServerName::try_from(name.to_owned())?, stream);
    Ok(timeout(2 * CONNECT_TIMEOUT, handshake).await??)
}

pub async fn speak_http<B>(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> Result<SendRequest<B>, Failure>
where
    B: Body<Data: Send, Error: Into<Failure>> + Send + 'static,
{
    let (reader, writer) = tokio::io::split(stream);
    let (sender, connection) = http1::handshake(TokioIo::new(tokio::io::join(AnyEnd(reader), writer))).await?;
    tokio::spawn(connection.with_upgrades());
    Ok(sender)
}

/// Many servers close without TLS's `close_notify`. HTTP still notices a body that is shorter than it was said to be.
struct AnyEnd<R>(R);

impl<R: AsyncRead + Unpin> AsyncRead for AnyEnd<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        match Pin::new(&mut self.0).poll_read(context, buffer) {
            Poll::Ready(Err(error)) if error.kind() == ErrorKind::UnexpectedEof => Poll::Ready(Ok(())),
            outcome => outcome,
        }
    }
}

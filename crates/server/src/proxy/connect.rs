//! The steps of opening an HTTP connection to another server.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Body;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

/// Short enough to leave time for the next address.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);

pub type Failure = Box<dyn Error + Send + Sync>;

/// `HOST:PORT`, as a URL has it.
pub fn authority(host: &str, port: u16) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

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
    let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection.with_upgrades());
    Ok(sender)
}

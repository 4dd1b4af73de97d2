//! Agreeing on a protocol, and taking over the connection.

use base64::Engine;
use berth_api::{Reason, Status};
use hyper::StatusCode;
use hyper::header::{
    AUTHORIZATION, CONNECTION, HeaderName, HeaderValue, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY,
    SEC_WEBSOCKET_PROTOCOL, UPGRADE,
};
use hyper::upgrade::OnUpgrade;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;

use super::Link;
use super::spdy::{self, Side};
use crate::request::Request;
use crate::response::{self, Response};

pub const SPDY: &str = "SPDY/3.1";
pub const SPDY_PROTOCOL: HeaderName = HeaderName::from_static("x-stream-protocol-version");
const TOKEN_PREFIX: &str = "base64url.bearer.authorization.k8s.io.";

pub struct Accepted {
    pub response: Response,
    /// It carries nothing until the response has been sent.
    pub link: Link,
    pub protocol: &'static str,
}

pub fn is_websocket(request: &Request) -> bool {
    request.header(UPGRADE).eq_ignore_ascii_case("websocket")
}

pub fn is_base64(protocol: &str) -> bool {
    protocol.contains("base64.")
}

/// Takes the first of the client's protocols that is known. The empty one stands for a client that names none.
pub fn accept(request: &mut Request, websocket: &[&'static str], spdy: &[&'static str]) -> Result<Accepted, Status> {
    let required = || Reason::BadRequest.because("Upgrade request required: use WebSocket or SPDY/3.1 over HTTP/1.1");
    let is_websocket = is_websocket(request);
    let (name, header, known) = match request.header(UPGRADE) {
        _ if is_websocket && !request.header(SEC_WEBSOCKET_KEY).is_empty() => {
            ("websocket", SEC_WEBSOCKET_PROTOCOL, websocket)
        }
        name if name.eq_ignore_ascii_case(SPDY) => (SPDY, SPDY_PROTOCOL, spdy),
        _ => return Err(required()),
    };
    let protocol = choose(request.listed(header.clone()).collect(), known)?;
    let upgrade = request.head.extensions.remove::<OnUpgrade>().ok_or_else(required)?;
    let mut response = response::with_code(StatusCode::SWITCHING_PROTOCOLS, Response::default());
    let headers = response.headers_mut();
    headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(UPGRADE, HeaderValue::from_static(name));
    headers.extend((!protocol.is_empty()).then(|| (header, HeaderValue::from_static(protocol))));
    let link = if is_websocket {
        let proof = derive_accept_key(request.header(SEC_WEBSOCKET_KEY).as_bytes());
        headers.extend(HeaderValue::try_from(proof).map(|proof| (SEC_WEBSOCKET_ACCEPT, proof)));
        Link::websocket(upgrade, is_base64(protocol))
    } else {
        Link::bare(upgrade, spdy::heartbeat(Side::Server))
    };
    Ok(Accepted { response, link, protocol })
}

fn choose(offered: Vec<&str>, known: &[&'static str]) -> Result<&'static str, Status> {
    let offered = if offered.is_empty() { vec![""] } else { offered };
    offered.iter().find_map(|offer| known.iter().find(|known| *known == offer)).copied().ok_or_else(|| {
        Reason::BadRequest.because(format!("unable to upgrade: the client speaks {offered:?}, the server {known:?}"))
    })
}

/// A browser cannot set headers on a WebSocket, so it sends its token as one of the protocols.
pub fn move_token_to_header(request: &mut Request) {
    let (tokens, protocols): (Vec<_>, Vec<_>) =
        request.listed(SEC_WEBSOCKET_PROTOCOL).partition(|offer| offer.starts_with(TOKEN_PREFIX));
    let Some(encoded) = tokens.first().and_then(|offer| offer.strip_prefix(TOKEN_PREFIX)) else { return };
    let token = base64::prelude::BASE64_URL_SAFE_NO_PAD.decode(encoded).unwrap_or_else(|_| encoded.into());
    let credentials = HeaderValue::try_from([b"Bearer ".to_vec(), token].concat());
    let protocols = HeaderValue::try_from(protocols.join(", ")).ok().filter(|value| !value.is_empty());
    let headers = &mut request.head.headers;
    headers.remove(SEC_WEBSOCKET_PROTOCOL);
    headers.extend(protocols.map(|protocols| (SEC_WEBSOCKET_PROTOCOL, protocols)));
    headers.extend(credentials.map(|credentials| (AUTHORIZATION, credentials)));
}

//! Passes one request on to another server and its answer back, as both arrive. An upgrade joins the two connections.

use bytes::Bytes;
use http_body_util::{BodyExt, Either, Empty};
use hyper::body::{Body, Incoming};
use hyper::client::conn::http1::SendRequest;
use hyper::header::{CONNECTION, COOKIE, HeaderValue, TRANSFER_ENCODING};
use hyper::upgrade::OnUpgrade;
use hyper::{HeaderMap, StatusCode};
use hyper_util::rt::TokioIo;

use super::connect::Failure;
use crate::request::Request;
use crate::response::{self, Response};

/// Credentials, and what concerns only one connection.
const WITHHELD: [&str; 8] =
    ["authorization", "connection", "expect", "host", "keep-alive", "proxy-authorization", "te", "transfer-encoding"];

/// The body of a client's request, or none.
pub type Passed = Either<Incoming, Empty<Bytes>>;

/// The headers that another server may see, and that `keep` agrees to.
pub fn passed_on(request: &Request, keep: impl Fn(&str) -> bool) -> HeaderMap {
    let is_passed = |name: &str| !WITHHELD.contains(&name) && !name.starts_with("impersonate-") && keep(name);
    let passed = request.head.headers.iter().filter(|(name, _)| is_passed(name.as_str()));
    let mut headers: HeaderMap = passed.map(|(name, value)| (name.clone(), value.clone())).collect();
    // HTTP/2 sends each cookie by itself, which HTTP/1.1 forbids.
    let cookies: Vec<_> = headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes).collect();
    if let Ok(joined) = HeaderValue::try_from(cookies.join(&b"; "[..]))
        && !joined.is_empty()
    {
        headers.insert(COOKIE, joined);
    }
    if request.is_upgrade() {
        headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    }
    headers
}

pub async fn exchange<B: Body + 'static>(
    mut connection: SendRequest<B>,
    outgoing: hyper::Request<B>,
    request: &mut Request,
) -> Result<Response, Failure> {
    let mut answer = connection.send_request(outgoing).await?;
    if answer.status() == StatusCode::SWITCHING_PROTOCOLS {
        let caller = request.head.extensions.remove::<OnUpgrade>().ok_or("it switched protocols unasked")?;
        tokio::spawn(splice(caller, hyper::upgrade::on(&mut answer)));
    } else {
        answer.headers_mut().remove(CONNECTION);
    }
    let (mut head, body) = answer.into_parts();
    head.headers.remove(TRANSFER_ENCODING);
    head.headers.remove("keep-alive");
    let mut response = response::with_code(head.status, Response::new(body.boxed_unsync()));
    *response.headers_mut() = head.headers;
    Ok(response)
}

async fn splice(caller: OnUpgrade, other: OnUpgrade) {
    if let (Ok(caller), Ok(other)) = tokio::join!(caller, other) {
        drop(tokio::io::copy_bidirectional(&mut TokioIo::new(caller), &mut TokioIo::new(other)).await);
    }
}

//! Passes a request on to an extension server, with the caller's identity in place of their credentials.

use std::future::ready;

use berth_api::{Reason, Status};
use bytes::Bytes;
use futures_util::StreamExt;
use http_body_util::{BodyExt, Full};
use hyper::header::{CONNECTION, HeaderName, HeaderValue, TRANSFER_ENCODING, UPGRADE};
use hyper::upgrade::OnUpgrade;
use hyper::{HeaderMap, StatusCode};
use hyper_util::rt::TokioIo;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::Route;
use super::client::{self, Failure};
use crate::Server;
use crate::request::Request;
use crate::response::{self, Response};

/// Credentials, and what concerns only one connection.
const WITHHELD: [&str; 9] = [
    "authorization",
    "connection",
    "content-length",
    "expect",
    "host",
    "keep-alive",
    "proxy-authorization",
    "te",
    "transfer-encoding",
];
const ESCAPED_IN_NAMES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// `None` if the path is not that of an aggregated API.
pub async fn proxy(server: &Server, path: &[&str], request: &mut Request) -> Option<Result<Response, Status>> {
    let ["apis", group, version, ..] = path else { return None };
    let route = {
        let routes = server.gateway.routes.read();
        routes.first_key_value().and_then(|_| routes.get(format!("{version}.{group}").as_str()).cloned())?
    };
    // The other server might resolve these, and so act on a path that was not the one authorized.
    if path.iter().flat_map(|part| part.split('/')).any(|part| part == ".." || part == ".") {
        return Some(Err(Reason::BadRequest.because("the path must not contain . or ..")));
    }
    let unavailable = |why| Reason::ServiceUnavailable.because(format!("{group}/{version} is unavailable: {why}"));
    Some(match request.bytes().await {
        Ok(body) => Box::pin(forward(server, &route, request, body)).await.map_err(unavailable),
        Err(status) => Err(status),
    })
}

async fn forward(server: &Server, route: &Route, request: &mut Request, body: Bytes) -> Result<Response, Failure> {
    route.resources.as_ref().map_err(String::clone)?;
    let to = server.registry.destination(&route.spec).map_err(|unreachable| unreachable.message)?;
    let path = request.head.uri.path_and_query().map_or("/", |path| path.as_str());
    let mut outgoing = client::request(&to, path).method(request.head.method.clone()).body(Full::new(body))?;
    outgoing.headers_mut().extend(headers(request)?);
    let mut answer = server.gateway.client.connect(&to).await?.send_request(outgoing).await?;
    if answer.status() != StatusCode::SWITCHING_PROTOCOLS {
        answer.headers_mut().remove(CONNECTION);
    } else if let Some(caller) = request.head.extensions.remove::<OnUpgrade>() {
        tokio::spawn(splice(caller, hyper::upgrade::on(&mut answer)));
    }
    let (mut head, body) = answer.into_parts();
    head.headers.remove(TRANSFER_ENCODING);
    let chunks = body.into_data_stream().scan((), |(), chunk| ready(chunk.ok()));
    let mut response = response::with_code(head.status, response::streamed(response::JSON, chunks));
    *response.headers_mut() = head.headers;
    Ok(response)
}

fn headers(request: &Request) -> Result<HeaderMap, Failure> {
    let is_passed =
        |name: &str| !WITHHELD.contains(&name) && !name.starts_with("x-remote-") && !name.starts_with("impersonate-");
    let passed = request.head.headers.iter().filter(|(name, _)| is_passed(name.as_str()));
    let mut headers: HeaderMap = passed.map(|(name, value)| (name.clone(), value.clone())).collect();
    if headers.contains_key(UPGRADE) {
        headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    }
    let user = &request.user;
    let own = [("user", &user.name), ("uid", &user.uid)].into_iter().filter(|(_, value)| !value.is_empty());
    let named =
        own.chain(user.groups.iter().map(|group| ("group", group))).map(|(name, value)| (name.to_owned(), value));
    let extra = user.extra.iter().flat_map(|(key, values)| {
        values.iter().map(|value| (format!("extra-{}", utf8_percent_encode(key, ESCAPED_IN_NAMES)), value))
    });
    for (name, value) in named.chain(extra) {
        headers.try_append(
            HeaderName::try_from(format!("x-remote-{name}"))?,
            HeaderValue::from_bytes(value.as_bytes())?,
        )?;
    }
    Ok(headers)
}

async fn splice(caller: OnUpgrade, other: OnUpgrade) {
    if let (Ok(caller), Ok(other)) = tokio::join!(caller, other) {
        drop(tokio::io::copy_bidirectional(&mut TokioIo::new(caller), &mut TokioIo::new(other)).await);
    }
}

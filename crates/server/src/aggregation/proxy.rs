//! Passes a request on to an extension server, with the caller's identity in place of their credentials.

use berth_api::{Reason, Status};
use bytes::Bytes;
use http_body_util::Full;
use hyper::HeaderMap;
use hyper::header::{HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Route, client};
use crate::Server;
use crate::proxy::connect::Failure;
use crate::proxy::relay;
use crate::request::Request;
use crate::response::Response;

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
    relay::exchange(server.gateway.client.connect(&to).await?, outgoing, request).await
}

fn headers(request: &Request) -> Result<HeaderMap, Failure> {
    let mut headers = relay::passed_on(request, |name| name != "content-length" && !name.starts_with("x-remote-"));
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

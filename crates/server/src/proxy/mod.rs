//! The `proxy` subresource of pods, Services and nodes.

mod backend;
pub mod connect;
mod links;
pub mod relay;

use std::net::IpAddr;
use std::sync::Arc;

use berth_api::{JsonExt, Reason, Status, network};
use berth_registry::custom::Destination;
use http_body_util::Empty;
use hyper::client::conn::http1::SendRequest;
use hyper::header::{HeaderValue, LOCATION};
use hyper::{Method, StatusCode};
use serde_json::json;

use crate::aggregation::trust;
use crate::request::Request;
use crate::response::{self, Response, TEXT};
use crate::route::{self, Target};
use crate::{Server, nodes, sessions};
use backend::{Backend, Wanted};
use connect::Failure;
use links::Links;
use relay::Passed;

pub async fn proxy(server: &Server, target: &Target, mut request: Request) -> Result<Response, Status> {
    let (uri, depth) = (request.head.uri.clone(), if target.kind.namespaced { 7 } else { 5 });
    let (prefix, path) = split_after(uri.path(), depth);
    let mut settings = json!({});
    settings.set("path", Some(path).filter(|path| !path.is_empty()));
    let warnings = sessions::admit(server, target, &request, &mut settings).await?;
    let wanted = Wanted::parse(&target.key)?;
    let backend = wanted.find(server.registry.store())?;
    let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    if path.is_empty() && matches!(request.head.method, Method::GET | Method::HEAD) && !request.is_upgrade() {
        // Relative links in the answer need the slash.
        return Ok(redirect(&format!("{prefix}/{query}")));
    }
    let path = settings["path"].text();
    let path = format!("/{}{query}", path.strip_prefix('/').unwrap_or(path));
    let connection = match (backend, server.nodes.local(&wanted.key.name)) {
        (Backend::Agent, Some(node)) => {
            let segments = route::segments(&request);
            let rest = segments.get(depth..).unwrap_or_default();
            return nodes::answer(node, &*server.registry, rest, request).await;
        }
        (Backend::Agent, None) => {
            let node = server.nodes.remote(&wanted.key.name)?;
            node.connect().await.map(|connection| (connection, node.authority()))
        }
        (Backend::Address(address, port), _) => {
            let authority = network::authority(&address.to_string(), port);
            open(address, port, wanted.is_https).await.map(|connection| (connection, authority))
        }
    };
    let (connection, authority) = connection.map_err(unreachable)?;
    let links = Links { prefix: prefix.into(), hosts: [authority, request.host().into()] };
    let answer = pass(connection, &path, &links, &mut request).await.map_err(unreachable)?;
    let mut response = links.apply(answer);
    response::warn(&mut response, warnings.iter().map(String::as_str));
    Ok(response)
}

/// With the causes, since hyper's own words for a broken connection say nothing.
fn unreachable(failure: Failure) -> Status {
    let causes = std::iter::successors(failure.source(), |cause| (*cause).source());
    let causes: String = causes.map(|cause| format!(": {cause}")).collect();
    Reason::ServiceUnavailable.because(format!("error trying to reach service: {failure}{causes}"))
}

/// Splits a path after its first segments, and leaves its spelling alone.
fn split_after(path: &str, segments: usize) -> (&str, &str) {
    let mut ends = path.match_indices('/').map(|(index, _)| index).filter(|index| !path[..=*index].ends_with("//"));
    path.split_at(ends.nth(segments).unwrap_or(path.len()))
}

fn redirect(to: &str) -> Response {
    let mut response = response::with_code(StatusCode::MOVED_PERMANENTLY, response::whole(TEXT, ""));
    response.headers_mut().extend(HeaderValue::try_from(to).map(|to| (LOCATION, to)));
    response
}

async fn open(address: IpAddr, port: u16, is_https: bool) -> Result<SendRequest<Passed>, Failure> {
    let name = address.to_string();
    // Nothing says whom a pod's certificate should be from, and the pod is shown no credentials.
    let to =
        Destination { addresses: vec![(name.clone(), port)], name, port, authorities: Vec::new(), is_unverified: true };
    let stream = connect::dial(&to.addresses).await?;
    if !is_https {
        return connect::speak_http(stream).await;
    }
    connect::speak_http(connect::secure(stream, &to.name, Arc::new(trust::config(&to, None)?)).await?).await
}

async fn pass(
    connection: SendRequest<Passed>,
    path: &str,
    links: &Links,
    request: &mut Request,
) -> Result<Response, Failure> {
    let body = request.streamed_body().map_or(Passed::Right(Empty::new()), Passed::Left);
    let mut outgoing = hyper::Request::builder().method(request.head.method.clone()).uri(path).body(body)?;
    // The links in a compressed page could not be rewritten.
    *outgoing.headers_mut() = relay::passed_on(request, |name| name != "accept-encoding");
    let host = links.hosts.iter().rfind(|host| !host.is_empty()).map_or("", String::as_str);
    let own = [("host", host), ("x-forwarded-host", host), ("x-forwarded-proto", "https")];
    for (name, value) in own.into_iter().chain([("x-forwarded-uri", request.head.uri.path())]) {
        outgoing.headers_mut().insert(name, value.try_into()?);
    }
    relay::exchange(connection, outgoing, request).await
}

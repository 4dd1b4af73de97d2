//! The `httpGet` of a probe or a hook.

use std::pin::pin;

use berth_api::network::authority;
use berth_lifecycle::HttpGet;
use bytes::Bytes;
use futures_util::future::{Either, select};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::Request;
use hyper::header::{ACCEPT, CONNECTION, HOST, LOCATION, USER_AGENT};
use hyper::http::response::Parts;
use hyper_util::rt::TokioIo;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use tokio::io::{AsyncRead, AsyncWrite};
use url::{Position, Url};

use super::{connect, tls};

const MAX_REDIRECTS: usize = 10;
/// Some of the body is read, because servers complain of a client that hangs up on them.
const MAX_BODY_BYTES: usize = 10 << 10;
const NOT_IN_PATHS: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

/// Follows redirects that stay on the host.
pub async fn status_of(mut get: HttpGet, agent: &str) -> Result<u16, String> {
    for _ in 0..MAX_REDIRECTS {
        let head = send(&get, agent).await?;
        let location = head.headers.get(LOCATION).filter(|_| head.status.is_redirection());
        match location.and_then(|location| redirected(&get, location.to_str().ok()?)) {
            Some(next) => get = next,
            None => return Ok(head.status.as_u16()),
        }
    }
    Err(format!("stopped after {MAX_REDIRECTS} redirects"))
}

fn redirected(get: &HttpGet, location: &str) -> Option<HttpGet> {
    let (scheme, path) =
        (if get.is_secure { "https" } else { "http" }, get.path.strip_prefix('/').unwrap_or(&get.path));
    let from = Url::parse(&format!("{scheme}://{}/{path}", authority(&get.host, get.port))).ok()?;
    let to =
        from.join(location).ok().filter(|to| to.host() == from.host() && ["http", "https"].contains(&to.scheme()))?;
    let path = to[Position::BeforePath..Position::AfterQuery].to_owned();
    Some(HttpGet { is_secure: to.scheme() == "https", port: to.port_or_known_default()?, path, ..get.clone() })
}

async fn send(get: &HttpGet, agent: &str) -> Result<Parts, String> {
    let (authority, path) = (authority(&get.host, get.port), get.path.strip_prefix('/').unwrap_or(&get.path));
    let failed =
        |why: String| format!("Get \"http{}://{authority}/{path}\": {why}", if get.is_secure { "s" } else { "" });
    let mut request = Request::get(format!("/{}", utf8_percent_encode(path, NOT_IN_PATHS)));
    for (name, value) in [(HOST, authority.as_str()), (USER_AGENT, agent), (ACCEPT, "*/*"), (CONNECTION, "close")] {
        if !get.headers.iter().any(|(own, _)| own.eq_ignore_ascii_case(name.as_str())) {
            request = request.header(name, value);
        }
    }
    let own = get.headers.iter().filter(|(_, value)| !value.is_empty());
    let request = own.fold(request, |request, (name, value)| request.header(name, value));
    let request = request.body(Empty::new()).map_err(|error| failed(error.to_string()))?;
    let stream = connect(&get.host, get.port).await.map_err(failed)?;
    let head = match get.is_secure {
        true => exchange(tls::secure(stream, &get.host).await.map_err(failed)?, request).await,
        false => exchange(stream, request).await,
    };
    head.map_err(|error| failed(error.to_string()))
}

async fn exchange(stream: impl AsyncRead + AsyncWrite + Unpin, request: Request<Empty<Bytes>>) -> hyper::Result<Parts> {
    let mut settings = hyper::client::conn::http1::Builder::new();
    let (mut sender, connection) = settings.title_case_headers(true).handshake(TokioIo::new(stream)).await?;
    let answer = pin!(async move {
        let (head, body) = sender.send_request(request).await?.into_parts();
        Limited::new(body, MAX_BODY_BYTES).collect().await.ok();
        Ok(head)
    });
    match select(answer, Box::pin(connection)).await {
        Either::Left((head, _)) => head,
        Either::Right((_, answer)) => answer.await,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirect_is_resolved_as_a_browser_would_and_stays_on_the_host() {
        let get = HttpGet {
            is_secure: false,
            host: "192.0.2.1".into(),
            port: 81,
            path: "/a/b?c".into(),
            headers: Vec::new(),
        };
        let cases = [
            ("./login", Some((81, "/a/login"))),
            ("../login", Some((81, "/login"))),
            ("?d", Some((81, "/a/b?d"))),
            ("/ui#/home", Some((81, "/ui"))),
            ("https://192.0.2.1", Some((443, "/"))),
            ("//other.test/", None),
        ];
        for (location, expected) in cases {
            let next = redirected(&get, location);
            assert_eq!(next.as_ref().map(|next| (next.port, next.path.as_str())), expected, "{location}");
        }
    }
}

//! Building responses.

use std::sync::Arc;

use berth_api::{Object, Reply, Status, Written};
use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::StatusCode;
use hyper::body::Frame;
use hyper::header::{CONTENT_TYPE, ETAG, HeaderValue, IF_NONE_MATCH, RETRY_AFTER, VARY, WARNING};
use serde_json::Value;

use crate::request::Request;

/// Only an answer that is passed on from another server can break off.
type Body = UnsyncBoxBody<Bytes, hyper::Error>;
pub type Response = hyper::Response<Body>;

pub const JSON: &str = "application/json";
pub const TEXT: &str = "text/plain; charset=utf-8";

/// Clients refuse a response with too many bytes of headers.
const MAX_WARNINGS: usize = 20;

fn typed(content_type: &'static str, body: Body) -> Response {
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub fn whole(content_type: &'static str, body: impl Into<Bytes>) -> Response {
    typed(content_type, Full::new(body.into()).map_err(|never| match never {}).boxed_unsync())
}

pub fn streamed(content_type: &'static str, chunks: impl Stream<Item = Bytes> + Send + 'static) -> Response {
    typed(content_type, StreamBody::new(chunks.map(|chunk| Ok(Frame::data(chunk)))).boxed_unsync())
}

/// The content of a JSON response, kept beside it so that `encoding` can give it in another form.
#[derive(Clone)]
pub enum Document {
    Stored(Arc<Object>),
    Other(Bytes),
}

impl Document {
    pub fn json(&self) -> Bytes {
        match self {
            Self::Stored(object) => object.json(),
            Self::Other(json) => json.clone(),
        }
    }

    fn into_response(self) -> Response {
        let mut response = whole(JSON, self.json());
        response.extensions_mut().insert(self);
        response
    }
}

pub fn json(value: &Value) -> Response {
    Document::Other(value.to_string().into()).into_response()
}

/// Calls `build` only if the client does not have this version already.
pub fn tagged(request: &Request, hash: u64, build: impl FnOnce() -> Response) -> Response {
    let tag = format!("\"{hash:016X}\"");
    // A 304 has no content type, because caches would put it in place of the real one.
    let is_known = request.header(IF_NONE_MATCH).contains(&tag);
    let mut response = if is_known { with_code(StatusCode::NOT_MODIFIED, Response::default()) } else { build() };
    response.headers_mut().extend(HeaderValue::try_from(tag).map(|tag| (ETAG, tag)));
    response.headers_mut().insert(VARY, HeaderValue::from_static("Accept"));
    response
}

pub fn with_code(code: StatusCode, mut response: Response) -> Response {
    *response.status_mut() = code;
    response
}

pub fn failure(status: &Status) -> Response {
    let mut response = json(&status.to_value());
    *response.status_mut() = StatusCode::from_u16(status.reason.code()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response.headers_mut().extend(status.retry_after_seconds().map(|seconds| (RETRY_AFTER, seconds.into())));
    response
}

pub fn reply(reply: &Reply) -> Response {
    match reply {
        Reply::Object(object) => Document::Stored(object.clone()).into_response(),
        Reply::Other(value) => json(value),
    }
}

pub fn written(written: &Written) -> Response {
    let mut response = reply(&written.reply);
    if written.created {
        *response.status_mut() = StatusCode::CREATED;
    }
    warn(&mut response, written.warnings.iter().map(String::as_str));
    response
}

pub fn warn<'a>(response: &mut Response, warnings: impl IntoIterator<Item = &'a str>) {
    for warning in warnings.into_iter().take(MAX_WARNINGS) {
        let text = &warning[..warning.floor_char_boundary(300)];
        let quoted = text.replace(char::is_control, " ").replace('\\', "\\\\").replace('"', "\\\"");
        if let Ok(header) = HeaderValue::try_from(format!("299 - \"{quoted}\""))
            && !response.headers().get_all(WARNING).iter().any(|sent| *sent == header)
        {
            response.headers_mut().append(WARNING, header);
        }
    }
}

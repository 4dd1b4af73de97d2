//! Building responses.

use std::convert::Infallible;

use berth_api::{Reply, Status, Written};
use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::StatusCode;
use hyper::body::Frame;
use hyper::header::{CONTENT_TYPE, HeaderValue, WARNING};
use serde_json::Value;

pub type Response = hyper::Response<UnsyncBoxBody<Bytes, Infallible>>;

pub const JSON: &str = "application/json";
pub const TEXT: &str = "text/plain; charset=utf-8";

/// Clients refuse a response with too many bytes of headers.
const MAX_WARNINGS: usize = 20;

fn typed(content_type: &'static str, body: UnsyncBoxBody<Bytes, Infallible>) -> Response {
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub fn whole(content_type: &'static str, body: impl Into<Bytes>) -> Response {
    typed(content_type, Full::new(body.into()).boxed_unsync())
}

pub fn streamed(content_type: &'static str, chunks: impl Stream<Item = Bytes> + Send + 'static) -> Response {
    typed(content_type, StreamBody::new(chunks.map(|chunk| Ok(Frame::data(chunk)))).boxed_unsync())
}

pub fn json(value: &Value) -> Response {
    whole(JSON, value.to_string())
}

pub fn failure(status: &Status) -> Response {
    let mut response = json(&status.to_value());
    *response.status_mut() = StatusCode::from_u16(status.reason.code()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response
}

pub fn reply(reply: &Reply) -> Response {
    match reply {
        Reply::Object(object) => whole(JSON, object.json().clone()),
        Reply::Other(value) => json(value),
    }
}

pub fn written(written: &Written) -> Response {
    let mut response = reply(&written.reply);
    if written.created {
        *response.status_mut() = StatusCode::CREATED;
    }
    for warning in written.warnings.iter().take(MAX_WARNINGS) {
        let text = &warning[..warning.floor_char_boundary(300)];
        if let Ok(header) = HeaderValue::try_from(format!("299 - {text:?}")) {
            response.headers_mut().append(WARNING, header);
        }
    }
    response
}

//! Reading the parts of a request: parameters, headers and body.

use std::str::FromStr;
use std::sync::Arc;

use berth_api::codec::{check_density, protobuf, yaml};
use berth_api::schema::Message;
use berth_api::{Reason, Status, User};
use bytes::Bytes;
use hyper::body::Incoming;
use hyper::header::{AsHeaderName, CONTENT_TYPE, HOST, HeaderName, UPGRADE};
use hyper::http::request::Parts;
use serde_json::Value;

use crate::limits::Body;

pub struct Request {
    pub head: Parts,
    /// Nobody, until the request is authenticated.
    pub user: Arc<User>,
    parameters: Vec<(String, String)>,
    body: Body,
}

impl Request {
    pub fn new(request: hyper::Request<Incoming>) -> Self {
        let (head, body) = request.into_parts();
        let parameters = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
        Self { body: Body::new(body, &head), head, user: Arc::default(), parameters }
    }

    /// Empty if absent.
    pub fn text(&self, name: &str) -> &str {
        self.parameters.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.parameters.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn flag(&self, name: &str) -> bool {
        self.all(name).next().is_some_and(|value| value != "0" && !value.eq_ignore_ascii_case("false"))
    }

    pub fn parsed<T: FromStr<Err: std::fmt::Display>>(&self, name: &str) -> Result<Option<T>, Status> {
        let text = Some(self.text(name)).filter(|text| !text.is_empty());
        let invalid = |error| Reason::BadRequest.because(format!("invalid {name} {:?}: {error}", self.text(name)));
        text.map(str::parse).transpose().map_err(invalid)
    }

    pub fn header(&self, name: HeaderName) -> &str {
        self.head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    pub fn content_type(&self) -> &str {
        self.header(CONTENT_TYPE).split(';').next().unwrap_or_default().trim()
    }

    pub async fn bytes(&mut self) -> Result<Bytes, Status> {
        self.body.read().await
    }

    /// `None` if there is no body.
    pub fn streamed_body(&mut self) -> Option<Incoming> {
        self.body.take()
    }

    /// The items of a header that is a list, which may be given several times.
    pub fn listed(&self, name: impl AsHeaderName) -> impl Iterator<Item = &str> {
        let headers = self.head.headers.get_all(name).into_iter().filter_map(|header| header.to_str().ok());
        headers.flat_map(|header| header.split(',')).map(str::trim).filter(|item| !item.is_empty())
    }

    /// The name by which the client knows this server.
    pub fn host(&self) -> &str {
        self.head.uri.authority().map_or(self.header(HOST), |authority| authority.as_str())
    }

    pub fn is_upgrade(&self) -> bool {
        self.head.headers.contains_key(UPGRADE)
    }

    /// The body as one object, or null if there is no body.
    pub async fn document(&mut self, schema: &'static Message) -> Result<Value, Status> {
        let bytes = self.bytes().await?;
        let document = match self.content_type() {
            _ if bytes.is_empty() => Ok(Value::Null),
            "" | "application/json" => return parse_json(&bytes),
            "application/vnd.kubernetes.protobuf" => protobuf::decode(&bytes, schema),
            "application/yaml" => {
                yaml::documents(&bytes).and_then(|documents| match <[Value; 1]>::try_from(documents) {
                    Ok([document]) => Ok(document),
                    Err(documents) => Err(format!("the body must have one YAML document, not {}", documents.len())),
                })
            }
            other => {
                let known = "application/json, application/yaml or application/vnd.kubernetes.protobuf";
                return Err(Reason::UnsupportedMediaType.because(format!("Content-Type is {other:?}; send {known}")));
            }
        };
        document.map_err(|problem| Reason::BadRequest.because(problem))
    }
}

pub fn parse_json(bytes: &[u8]) -> Result<Value, Status> {
    check_density(bytes).map_err(|problem| Reason::BadRequest.because(format!("the body {problem}")))?;
    serde_json::from_slice(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes))
        .map_err(|error| Reason::BadRequest.because(format!("the body is not valid JSON: {error}")))
}

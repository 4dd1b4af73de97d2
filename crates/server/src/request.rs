//! Reading the parts of a request: parameters, headers and body.

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use berth_api::codec::{MAX_BYTES, protobuf, yaml};
use berth_api::schema::Message;
use berth_api::{Reason, Status, User};
use berth_registry::Include;
use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderName};
use hyper::http::request::Parts;
use serde_json::Value;

const BODY_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Request {
    pub head: Parts,
    /// Nobody, until the request is authenticated.
    pub user: Arc<User>,
    parameters: Vec<(String, String)>,
    body: Option<Incoming>,
}

/// The form in which the client wants objects.
#[derive(Clone, Copy)]
pub enum Form {
    Objects,
    Table(Include),
}

impl Request {
    pub fn new(request: hyper::Request<Incoming>) -> Self {
        let (head, body) = request.into_parts();
        let parameters = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
        Self { head, user: Arc::default(), parameters, body: Some(body) }
    }

    /// Empty if absent.
    pub fn text(&self, name: &str) -> &str {
        self.parameters.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
    }

    pub fn flag(&self, name: &str) -> bool {
        self.parameters.iter().any(|(key, value)| key == name && value != "0" && !value.eq_ignore_ascii_case("false"))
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

    /// The first acceptable form that the server can give.
    pub fn form(&self) -> Result<Form, Status> {
        let include = match self.text("includeObject") {
            "None" => Include::Nothing,
            "Object" => Include::Object,
            _ => Include::Metadata,
        };
        let offer = |option: &str| {
            let parts: Vec<_> = option.split(';').map(str::trim).collect();
            match parts.iter().find_map(|part| part.strip_prefix("as=")) {
                _ if !["", "*/*", "application/*", "application/json"].contains(&parts[0]) => None,
                None => Some(Form::Objects),
                Some("Table") if parts.contains(&"v=v1") => Some(Form::Table(include)),
                Some(_) => None,
            }
        };
        let form = self.header(ACCEPT).split(',').find_map(offer);
        form.ok_or_else(|| Reason::NotAcceptable.because("the Accept header must allow application/json"))
    }

    pub async fn bytes(&mut self) -> Result<Bytes, Status> {
        let Some(body) = self.body.take() else { return Ok(Bytes::new()) };
        match tokio::time::timeout(BODY_TIMEOUT, Limited::new(body, MAX_BYTES).collect()).await {
            Ok(Ok(collected)) => Ok(collected.to_bytes()),
            Ok(Err(error)) if error.is::<LengthLimitError>() => Err(Reason::RequestEntityTooLarge
                .because(format!("the body is larger than the limit of {MAX_BYTES} bytes"))),
            Ok(Err(error)) => Err(Reason::BadRequest.because(format!("cannot read the body: {error}"))),
            Err(_) => Err(Reason::Timeout.because("the body took too long to arrive")),
        }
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
    serde_json::from_slice(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes))
        .map_err(|error| Reason::BadRequest.because(format!("the body is not valid JSON: {error}")))
}

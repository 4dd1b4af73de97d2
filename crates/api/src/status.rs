//! The error of every API call.

use std::fmt;

use serde_json::{Value, json};

use crate::{JsonExt, Key, Kind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    BadRequest,
    Unauthorized,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    NotAcceptable,
    AlreadyExists,
    Conflict,
    Expired,
    RequestEntityTooLarge,
    UnsupportedMediaType,
    Invalid,
    TooManyRequests,
    InternalError,
    ServiceUnavailable,
    Timeout,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Status {
    pub reason: Reason,
    pub message: String,
    details: Value,
}

/// One thing that is wrong, usually with one field.
#[derive(Clone, Debug, PartialEq)]
pub struct Cause {
    pub reason: &'static str,
    pub field: String,
    pub message: String,
}

/// More than this would only make the answer large.
const MAX_CAUSES: usize = 100;

impl Reason {
    pub fn because(self, message: impl Into<String>) -> Status {
        Status { reason: self, message: message.into(), details: Value::Null }
    }

    pub fn code(self) -> u16 {
        match self {
            Self::BadRequest => 400,
            Self::Unauthorized => 401,
            Self::Forbidden => 403,
            Self::NotFound => 404,
            Self::MethodNotAllowed => 405,
            Self::NotAcceptable => 406,
            Self::AlreadyExists | Self::Conflict => 409,
            Self::Expired => 410,
            Self::RequestEntityTooLarge => 413,
            Self::UnsupportedMediaType => 415,
            Self::Invalid => 422,
            Self::TooManyRequests => 429,
            Self::InternalError => 500,
            Self::ServiceUnavailable => 503,
            Self::Timeout => 504,
        }
    }
}

impl Status {
    fn about(reason: Reason, key: &Key, predicate: impl fmt::Display) -> Self {
        let message = format!("{} {:?} {predicate}", key.resource, key.name);
        Self { reason, message, details: Self::details_of(key) }
    }

    fn details_of(key: &Key) -> Value {
        let mut details = match key.resource.split_once('.') {
            Some((plural, group)) => json!({"group": group, "kind": plural}),
            None => json!({"kind": key.resource}),
        };
        details.set("name", Some(key.name.as_str()).filter(|name| !name.is_empty()));
        details
    }

    pub fn not_found(key: &Key) -> Self {
        Self::about(Reason::NotFound, key, "not found")
    }

    pub fn already_exists(key: &Key) -> Self {
        Self::about(Reason::AlreadyExists, key, "already exists")
    }

    pub fn forbidden(key: &Key, why: impl fmt::Display) -> Self {
        Self::about(Reason::Forbidden, key, format_args!("is forbidden: {why}"))
    }

    pub fn conflict(key: &Key, why: impl fmt::Display) -> Self {
        let message = format!("Operation cannot be fulfilled on {} {:?}: {why}", key.resource, key.name);
        Self { reason: Reason::Conflict, message, details: Self::details_of(key) }
    }

    pub fn invalid(kind: &Kind, name: &str, causes: Vec<Cause>) -> Self {
        Self::invalid_as(format!("{}.{}", kind.kind, kind.group()).trim_end_matches('.'), name, causes)
    }

    /// For what is no served kind, such as `ListOptions.meta.k8s.io`.
    pub fn invalid_as(qualified_kind: &str, name: &str, mut causes: Vec<Cause>) -> Self {
        causes.truncate(MAX_CAUSES);
        let lines: Vec<_> = causes.iter().map(|cause| format!("{}: {}", cause.field, cause.message)).collect();
        let list = if lines.len() == 1 { lines.concat() } else { format!("[{}]", lines.join(", ")) };
        let key = Key::new(qualified_kind, "", name);
        causes
            .into_iter()
            .fold(Self::about(Reason::Invalid, &key, format_args!("is invalid: {list}")), Self::with_cause)
    }

    pub fn with_cause(mut self, cause: Cause) -> Self {
        let mut item = json!({"reason": cause.reason, "message": cause.message});
        item.set("field", Some(cause.field).filter(|field| !field.is_empty()));
        self.details.push_to("causes", item);
        self
    }

    /// Also sent as the `Retry-After` header, on which clients try again by themselves.
    pub fn with_retry_after(mut self, seconds: u32) -> Self {
        self.details.set("retryAfterSeconds", seconds);
        self
    }

    pub fn retry_after_seconds(&self) -> Option<u64> {
        self.details["retryAfterSeconds"].as_u64()
    }

    pub fn has_cause(&self, reason: &str) -> bool {
        self.details["causes"].items().iter().any(|cause| cause["reason"] == reason)
    }

    /// Whether the write only lost a race, so that a fresher view will say what to do.
    pub fn is_race(&self) -> bool {
        matches!(self.reason, Reason::Conflict | Reason::AlreadyExists | Reason::NotFound)
    }

    pub fn to_value(&self) -> Value {
        let mut status = json!({
            "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
            "message": self.message, "reason": format!("{:?}", self.reason), "code": self.reason.code(),
        });
        status.set("details", self.details.clone());
        status
    }

    /// The answer to a call that has no object to return.
    pub fn success(key: &Key, uid: &str) -> Value {
        let mut details = Self::details_of(key);
        details.set("uid", uid);
        json!({"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success", "details": details})
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Status {}

//! The audit log: a line of JSON for each request, without its body.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use berth_api::{JsonExt, Time, User};
use berth_registry::Registry;
use berth_registry::access::{Act, Auditor};
use hyper::Uri;
use hyper::header::{HeaderValue, USER_AGENT};
use parking_lot::Mutex;
use serde_json::json;

use super::Peer;
use crate::request::Request;

pub fn open_audit_log(path: &Path) -> std::io::Result<Auditor> {
    let file = Mutex::new(File::options().append(true).create(true).mode(0o600).open(path)?);
    Ok(Box::new(move |event| {
        if let Err(error) = file.lock().write_all(format!("{event}\n").as_bytes()) {
            tracing::warn!("cannot write to the audit log: {error}");
        }
    }))
}

/// It is recorded when dropped, so that a client cannot keep a request out of the log by hanging up.
pub struct Entry<'a> {
    registry: &'a Registry,
    peer: &'a Peer,
    act: Act<'a>,
    uri: Uri,
    agent: Option<HeaderValue>,
    received: Time,
    pub caller: Option<Arc<User>>,
    pub impersonated: Option<Arc<User>>,
    pub is_allowed: bool,
    pub code: Option<u16>,
}

impl<'a> Entry<'a> {
    pub fn new(registry: &'a Registry, peer: &'a Peer, request: &Request, act: Act<'a>) -> Self {
        let (uri, agent) = (request.head.uri.clone(), request.head.headers.get(USER_AGENT).cloned());
        let received = registry.clock().now();
        Self {
            registry,
            peer,
            act,
            uri,
            agent,
            received,
            caller: None,
            impersonated: None,
            is_allowed: false,
            code: None,
        }
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        let nobody = User::default();
        self.registry.audit(self.caller.as_deref().unwrap_or(&nobody), &self.act, self.received, |event| {
            if self.act.verb == "watch" && self.code == Some(200) {
                event.set("stage", "ResponseStarted");
            }
            event.set("requestURI", self.uri.path_and_query().map(|uri| uri.as_str()));
            event.set("sourceIPs", self.peer.address.map(|address| vec![address.to_string()]));
            event.set("userAgent", self.agent.as_ref().and_then(|agent| agent.to_str().ok()));
            event.set("impersonatedUser", self.impersonated.as_ref().map(|user| user.info()));
            event.set("responseStatus", self.code.map(|code| json!({"metadata": {}, "code": code})));
            let decision = if self.is_allowed { "allow" } else { "forbid" };
            event.set("annotations", json!({"authorization.k8s.io/decision": decision}));
        });
    }
}

//! Lists objects and then follows their changes, across broken connections and restarts of the server.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use berth_api::{Change, JsonExt, Key, Object, Reason, Status};
use http_body_util::BodyExt;
use hyper::Method;
use serde_json::Value;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::{JSON, Remote, object, refusal, unreachable};
use crate::output::note;

const PAGE_SIZE: usize = 500;
const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// Each watch is ended this soon, so that a connection that died in silence is noticed.
const WATCH_SECONDS: u64 = 60;

/// The objects of one resource, in all namespaces.
#[derive(Clone)]
pub struct Scope {
    pub resource: &'static str,
    /// A field selector, or empty.
    pub fields: String,
}

impl Scope {
    pub fn all(resource: &'static str) -> Self {
        Self { resource, fields: String::new() }
    }
}

struct Mirror {
    remote: Remote,
    scope: Scope,
    known: BTreeMap<Key, Arc<Object>>,
    version: String,
    changes: UnboundedSender<Change>,
}

impl Remote {
    /// The objects as they are now, and then their changes. Only the changes within one scope are in order.
    pub async fn mirror(&self, scopes: Vec<Scope>) -> Result<(Vec<Arc<Object>>, UnboundedReceiver<Change>), Status> {
        let (mut objects, (sender, receiver)) = (Vec::new(), unbounded_channel());
        for scope in scopes {
            let (known, version) = self.list(&scope).await?;
            objects.extend(known.values().cloned());
            tokio::spawn(Mirror { remote: self.clone(), scope, known, version, changes: sender.clone() }.follow());
        }
        Ok((objects, receiver))
    }

    /// Also gives the list's `resourceVersion`.
    pub async fn list(&self, scope: &Scope) -> Result<(BTreeMap<Key, Arc<Object>>, String), Status> {
        let (mut objects, mut next) = (BTreeMap::new(), String::new());
        loop {
            let path = self.query(scope, &[("limit", &PAGE_SIZE.to_string()), ("continue", &next)])?;
            let mut page = self.call(Method::GET, &path, JSON, None).await?;
            for item in page.items_in("items") {
                let object = object(self.kind(scope.resource)?, item.take())?;
                objects.insert(object.key.clone(), Arc::new(object));
            }
            next = page["metadata"]["continue"].text().into();
            if next.is_empty() {
                return Ok((objects, page["metadata"]["resourceVersion"].text().into()));
            }
        }
    }

    fn query(&self, scope: &Scope, parameters: &[(&str, &str)]) -> Result<String, Status> {
        let selector = [("fieldSelector", scope.fields.as_str())];
        let given = selector.iter().chain(parameters).filter(|(_, value)| !value.is_empty());
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
        Ok(format!("{}?{query}", self.path(&Key::new(scope.resource, "", ""))?))
    }
}

impl Mirror {
    async fn follow(mut self) {
        let mut is_troubled = false;
        while !self.changes.is_closed() {
            let watched = tokio::time::timeout(Duration::from_secs(WATCH_SECONDS + 10), self.watch()).await;
            let outcome = match watched.unwrap_or(Ok(())) {
                Err(status) if status.reason == Reason::Expired => self.catch_up().await,
                outcome => outcome,
            };
            if let (Err(status), false) = (&outcome, is_troubled) {
                note(format_args!("Cannot watch {}, and will keep trying: {status}", self.scope.resource));
            }
            is_troubled = outcome.is_err();
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    async fn watch(&mut self) -> Result<(), Status> {
        let (version, seconds) = (self.version.as_str(), WATCH_SECONDS.to_string());
        let parameters = [
            ("watch", "1"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", version),
            ("timeoutSeconds", &seconds),
        ];
        let path = self.remote.query(&self.scope, &parameters)?;
        let (mut body, mut pending) = (self.remote.open(Method::GET, &path, JSON, None).await?.into_body(), Vec::new());
        while let Some(frame) = body.frame().await {
            pending.extend_from_slice(&frame.map_err(unreachable)?.into_data().unwrap_or_default());
            while let Some(end) = pending.iter().position(|byte| *byte == b'\n') {
                self.take_event(serde_json::from_slice(pending.drain(..=end).as_slice()).map_err(unreachable)?)?;
            }
        }
        Ok(())
    }

    fn take_event(&mut self, mut event: Value) -> Result<(), Status> {
        let value = event.unset("object");
        let version = value["metadata"]["resourceVersion"].text().to_owned();
        match event["type"].text() {
            "ERROR" => return Err(refusal(value["code"].int().try_into().unwrap_or(0), &value)),
            "BOOKMARK" => {}
            word => self.publish(Arc::new(object(self.remote.kind(self.scope.resource)?, value)?), word == "DELETED"),
        }
        self.version = version;
        Ok(())
    }

    /// Lists again, and publishes the difference.
    async fn catch_up(&mut self) -> Result<(), Status> {
        let (current, version) = self.remote.list(&self.scope).await?;
        let is_gone = |known: &&Arc<Object>| current.get(&known.key).is_none_or(|object| object.uid != known.uid);
        let gone: Vec<_> = self.known.values().filter(is_gone).cloned().collect();
        gone.into_iter().for_each(|object| self.publish(object, true));
        for (key, object) in current {
            if self.known.get(&key).is_none_or(|known| known.revision != object.revision) {
                self.publish(object, false);
            }
        }
        self.version = version;
        Ok(())
    }

    fn publish(&mut self, object: Arc<Object>, removed: bool) {
        let key = object.key.clone();
        let previous = if removed { self.known.remove(&key) } else { self.known.insert(key, object.clone()) };
        drop(self.changes.send(Change { object, previous, removed }));
    }
}

//! Lists objects and then follows their changes, across broken connections and restarts of the server.

use std::sync::Arc;
use std::time::Duration;

use berth_api::{JsonExt, Key, Object, Query, Reason, Status, Update};
use http_body_util::BodyExt;
use hyper::Method;
use kube::client::Body;
use serde_json::Value;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use super::{ANSWER_TIME, JSON, Remote, object, refusal, unreachable};

const PAGE_SIZE: usize = 500;
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
/// After this many failures in a row, the pause between attempts stops doubling.
const DOUBLINGS: u32 = 3;

pub struct Follower {
    remote: Remote,
    query: Query,
    /// How far it has followed. `None` if it has lost track.
    version: Option<String>,
    watch: Option<Watch>,
    failures: u32,
    next_attempt: Instant,
}

struct Watch {
    body: Body,
    unread: Vec<u8>,
    /// The server should have ended it by then, so the connection has died in silence.
    overdue: Instant,
}

impl Remote {
    /// Also gives the list's `resourceVersion`.
    pub(super) async fn snapshot(&self, query: &Query) -> Result<(Vec<Arc<Object>>, String), Status> {
        let (mut objects, mut next) = (Vec::new(), String::new());
        loop {
            let path = self.collection(query, &[("limit", &PAGE_SIZE.to_string()), ("continue", &next)])?;
            let mut page = self.call(Method::GET, &path, JSON, None).await?;
            for item in page.items_in("items") {
                objects.push(object(self.kind(&query.resource)?, item.take())?);
            }
            next = page["metadata"]["continue"].text().into();
            if next.is_empty() {
                return Ok((objects, page["metadata"]["resourceVersion"].text().into()));
            }
        }
    }

    pub(super) fn collection(&self, query: &Query, parameters: &[(&str, &str)]) -> Result<String, Status> {
        let (fields, labels) = (query.fields.spelled(&query.resource), query.labels.to_string());
        let selectors = [("fieldSelector", fields.as_str()), ("labelSelector", labels.as_str())];
        let given = selectors.iter().chain(parameters).filter(|(_, value)| !value.is_empty());
        let encoded = form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
        Ok(format!("{}?{encoded}", self.path(&Key::new(query.resource.clone(), query.namespace.clone(), ""))?))
    }
}

impl Follower {
    pub fn new(remote: Remote, query: Query) -> Self {
        Self { remote, query, version: None, watch: None, failures: 0, next_attempt: Instant::now() }
    }

    /// Starts from a list that the caller has made.
    pub fn after(self, version: String) -> Self {
        Self { version: Some(version), ..self }
    }

    /// Tries for as long as it takes, and reports the first failure of each run of them.
    pub async fn next(&mut self, report: impl Fn(&Query, Status)) -> Update {
        loop {
            match self.try_next().await {
                Ok(update) => return update,
                Err(status) if self.failures == 1 => report(&self.query, status),
                Err(_) => {}
            }
        }
    }

    pub async fn try_next(&mut self) -> Result<Update, Status> {
        loop {
            match self.advance().await {
                Ok(Some(update)) => return Ok(update),
                Ok(None) => {}
                Err(status) if status.reason == Reason::Expired || status.has_cause("ResourceVersionTooLarge") => {
                    self.version = None;
                }
                Err(status) => {
                    self.failures = self.failures.saturating_add(1);
                    return Err(status);
                }
            }
        }
    }

    async fn advance(&mut self) -> Result<Option<Update>, Status> {
        if let Some(mut watch) = self.watch.take() {
            let Some(event) = watch.next().await? else { return Ok(None) };
            let update = self.take_event(event)?;
            (self.watch, self.failures) = (Some(watch), 0);
            return Ok(update);
        }
        sleep_until(self.next_attempt).await;
        self.next_attempt = Instant::now() + SHORTEST_PAUSE * (1 << self.failures.min(DOUBLINGS));
        let Some(version) = &self.version else {
            let (objects, version) = self.remote.snapshot(&self.query).await?;
            (self.version, self.failures, self.next_attempt) = (Some(version), 0, Instant::now());
            return Ok(Some(Update::Reset(objects)));
        };
        let seconds = self.remote.watch_time.as_secs().to_string();
        let parameters = [
            ("watch", "1"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", version),
            ("timeoutSeconds", &seconds),
        ];
        let path = self.remote.collection(&self.query, &parameters)?;
        let response = timeout(ANSWER_TIME, self.remote.open(Method::GET, &path, JSON, None)).await;
        let overdue = Instant::now() + self.remote.watch_time + Duration::from_secs(10);
        self.watch = Some(Watch { body: response.map_err(unreachable)??.into_body(), unread: Vec::new(), overdue });
        Ok(None)
    }

    fn take_event(&mut self, mut event: Value) -> Result<Option<Update>, Status> {
        let (value, kind) = (event.unset("object"), self.remote.kind(&self.query.resource)?);
        let version = value["metadata"]["resourceVersion"].text().to_owned();
        let update = match event["type"].text() {
            "ERROR" => return Err(refusal(value["code"].int().try_into().unwrap_or(0), &value)),
            "BOOKMARK" => None,
            "DELETED" => Some(Update::Removed(object(kind, value)?)),
            _ => Some(Update::Put(object(kind, value)?)),
        };
        self.version = Some(version);
        Ok(update)
    }
}

impl Watch {
    /// `None` when the watch has ended.
    async fn next(&mut self) -> Result<Option<Value>, Status> {
        let mut searched = 0;
        loop {
            if let Some(end) = self.unread[searched..].iter().position(|byte| *byte == b'\n') {
                let rest = self.unread.split_off(searched + end + 1);
                return serde_json::from_slice(&std::mem::replace(&mut self.unread, rest)).map_err(unreachable);
            }
            searched = self.unread.len();
            let Ok(Some(frame)) = timeout_at(self.overdue, self.body.frame()).await else { return Ok(None) };
            self.unread.extend_from_slice(&frame.map_err(unreachable)?.into_data().unwrap_or_default());
        }
    }
}

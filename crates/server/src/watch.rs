//! Watches: a stream of JSON lines.

use std::sync::Arc;
use std::time::Duration;

use berth_api::{JsonExt, Kind, Object, Reason, Revision, Status};
use berth_registry::Registry;
use berth_store::{Watch, WatchEvent};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use crate::request::{Form, Request};
use crate::response::{self, JSON, Response};
use crate::route::Target;
use crate::{Server, list};

const DEFAULT_TIMEOUT_SECONDS: u32 = 3600;
const BOOKMARK_INTERVAL: Duration = Duration::from_secs(60);
const INITIAL_BATCH: usize = 256;

struct Watcher {
    kind: Arc<Kind>,
    form: Form,
    registry: Arc<Registry>,
    bookmarks: bool,
    deadline: Instant,
    /// What existed at the start and is not sent yet.
    initial: std::vec::IntoIter<Arc<Object>>,
    announces_end_of_initial: bool,
    /// `None` once the stream is over.
    watch: Option<Watch>,
}

pub fn watch(server: &Server, target: &Target, request: &Request) -> Result<Response, Status> {
    let (store, query) = (server.registry.store(), list::query(target, request)?);
    let asked_for_initial = request.parsed::<bool>("sendInitialEvents")?;
    let (initial, revision) = match (list::wanted_revision(server, request)?, asked_for_initial) {
        (Some(revision), None | Some(false)) => (Vec::new(), revision),
        (None, Some(false)) => (Vec::new(), store.revision()),
        (None, None) | (_, Some(true)) => {
            let page = store.list(&query);
            (page.items, page.revision)
        }
    };
    let seconds =
        request.parsed::<u32>("timeoutSeconds")?.filter(|seconds| *seconds > 0).unwrap_or(DEFAULT_TIMEOUT_SECONDS);
    let watcher = Watcher {
        kind: target.kind.clone(),
        form: request.form()?,
        registry: server.registry.clone(),
        bookmarks: request.flag("allowWatchBookmarks"),
        deadline: Instant::now() + Duration::from_secs(seconds.into()),
        initial: initial.into_iter(),
        announces_end_of_initial: asked_for_initial == Some(true),
        watch: Some(store.watch(query, revision)),
    };
    let chunks = stream::unfold(watcher, |mut watcher| async { Some((watcher.next_chunk().await?, watcher)) });
    Ok(response::streamed(JSON, chunks.filter(|chunk| std::future::ready(!chunk.is_empty())).map(Bytes::from)))
}

impl Watcher {
    async fn next_chunk(&mut self) -> Option<Vec<u8>> {
        let watch = self.watch.as_mut()?;
        if self.initial.len() > 0 {
            let events = self.initial.by_ref().take(INITIAL_BATCH).map(WatchEvent::Added).collect();
            return Some(self.lines(events));
        }
        if std::mem::take(&mut self.announces_end_of_initial) {
            return Some(bookmark(&self.kind, watch.revision(), true));
        }
        let is_over = Instant::now() >= self.deadline;
        let pause = self.deadline.min(Instant::now() + BOOKMARK_INTERVAL);
        let waited = if is_over { Ok(watch.ready()) } else { timeout_at(pause, watch.next()).await };
        let revision = watch.revision();
        let mut chunk = match waited.unwrap_or(Ok(Vec::new())) {
            Ok(events) => self.lines(events),
            Err(error) => {
                self.watch = None;
                return Some(line(
                    "ERROR",
                    Reason::Expired.because(error.to_string()).to_value().to_string().as_bytes(),
                ));
            }
        };
        if self.bookmarks && chunk.is_empty() && !is_over {
            chunk = bookmark(&self.kind, revision, false);
        }
        self.watch.take_if(|_| is_over);
        Some(chunk)
    }

    fn lines(&self, events: Vec<WatchEvent>) -> Vec<u8> {
        let encode = |event| {
            let (word, object) = match event {
                WatchEvent::Added(object) => ("ADDED", object),
                WatchEvent::Modified(object) => ("MODIFIED", object),
                WatchEvent::Deleted(object) => ("DELETED", object),
            };
            match self.form {
                Form::Objects => line(word, object.json()),
                Form::Table(include) => {
                    let metadata = json!({"resourceVersion": object.revision.to_string()});
                    line(word, &berth_registry::table(&self.registry, &self.kind, &[object], metadata, include))
                }
            }
        };
        events.into_iter().map(encode).collect::<Vec<_>>().concat()
    }
}

fn line(word: &str, object: &[u8]) -> Vec<u8> {
    [br#"{"type":""#, word.as_bytes(), br#"","object":"#, object, b"}\n"].concat()
}

fn bookmark(kind: &Kind, revision: Revision, ends_initial: bool) -> Vec<u8> {
    let mut metadata = json!({"resourceVersion": revision.to_string()});
    metadata.set("annotations", ends_initial.then(|| json!({"k8s.io/initial-events-end": "true"})));
    line(
        "BOOKMARK",
        json!({"kind": kind.kind, "apiVersion": kind.api_version, "metadata": metadata}).to_string().as_bytes(),
    )
}

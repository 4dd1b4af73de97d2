//! Watches: what exists, if that is asked for, and then every change.

mod frames;

use std::sync::Arc;
use std::time::Duration;

use berth_api::resource::DEFINITIONS;
use berth_api::{Change, FieldSelector, Object, Query, Revision, Status};
use berth_registry::Registry;
use berth_store::{Watch, WatchEvent};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use tokio::time::{Instant, sleep_until};

use crate::encoding::Format;
use crate::list::{self, Selection};
use crate::request::Request;
use crate::response::{self, Response};
use crate::route::Target;
use crate::{Server, limits, metrics};
use frames::Frames;

const DEFAULT_TIMEOUT_SECONDS: u32 = 3600;
const BOOKMARK_INTERVAL: Duration = Duration::from_secs(60);
const INITIAL_BATCH_BYTES: usize = 128 << 10;

struct Watcher {
    registry: Arc<Registry>,
    selection: Selection,
    frames: Frames,
    bookmarks: bool,
    deadline: Instant,
    stage: Stage,
    watch: Watch,
    /// Follows the definition of a custom resource.
    definition: Option<Watch>,
    _open: metrics::OpenWatch,
}

enum Stage {
    Initial {
        unsent: std::vec::IntoIter<Arc<Object>>,
        announces_end: bool,
    },
    Following,
    /// Sends what has happened up to this revision, without waiting for more.
    Ending(Revision),
    Over,
}

pub fn watch(server: &Server, target: &Target, request: &Request, format: Format) -> Result<Response, Status> {
    list::check_options(request, true)?;
    let (store, selection) = (server.registry.store(), Selection::of(target, request)?);
    let bookmarks = request.flag("allowWatchBookmarks");
    let asked_for_initial = Some("sendInitialEvents").filter(|name| !request.text(name).is_empty());
    let (stage, revision) = match (list::wanted_revision(request)?, asked_for_initial.map(|name| request.flag(name))) {
        (Some(revision), None | Some(false)) => (Stage::Following, revision),
        (None, Some(false)) => (Stage::Following, store.revision()),
        (None, asked @ None) | (_, asked @ Some(true)) => {
            list::reached_revision(server, request)?;
            let page = store.list(&selection.query);
            let unsent = page.items.into_iter();
            (Stage::Initial { unsent, announces_end: bookmarks && asked.is_some() }, page.revision)
        }
    };
    let seconds = request.parsed::<i64>("timeoutSeconds")?.filter(|seconds| *seconds > 0);
    let seconds = seconds.map_or(DEFAULT_TIMEOUT_SECONDS, |seconds| u32::try_from(seconds).unwrap_or(u32::MAX));
    let definition = target.kind.custom.as_ref().map(|_| {
        let fields = FieldSelector::default().and_name(&target.kind.resource);
        store.watch(Query { fields, ..Query::all(DEFINITIONS) }, store.revision())
    });
    let mut watcher = Watcher {
        registry: server.registry.clone(),
        frames: Frames::new(target.kind.clone(), format),
        bookmarks,
        deadline: Instant::now() + Duration::from_secs(seconds.into()),
        stage,
        watch: store.watch(selection.query.clone(), revision),
        selection,
        definition,
        _open: metrics::OpenWatch::of(target),
    };
    if watcher.definition.is_some() {
        watcher.follow_definition(&[]);
    }
    let content_type = watcher.frames.content_type();
    let chunks = stream::unfold(watcher, |mut watcher| async { Some((watcher.next_chunk().await?, watcher)) });
    let chunks = chunks.filter(|chunk| std::future::ready(!chunk.is_empty())).map(Bytes::from);
    Ok(response::streamed(content_type, limits::unless_stalled(request, chunks)))
}

impl Watcher {
    async fn next_chunk(&mut self) -> Option<Vec<u8>> {
        let outcome = match &mut self.stage {
            Stage::Initial { unsent, announces_end } => {
                let (mut batch, mut bytes) = (Vec::new(), 0);
                while bytes < INITIAL_BATCH_BYTES
                    && let Some(object) = unsent.next()
                {
                    bytes += object.size();
                    batch.push(Change::added(object));
                }
                if batch.is_empty() {
                    let end = announces_end.then(|| self.frames.bookmark(self.watch.revision(), true));
                    self.stage = Stage::Following;
                    return Some(end.unwrap_or_default());
                }
                self.encode(batch).await
            }
            Stage::Following => self.follow().await,
            Stage::Ending(last) if self.watch.revision() < *last => match self.watch.ready_changes() {
                Ok(changes) => self.encode(changes).await,
                Err(error) => Err(error.into()),
            },
            Stage::Ending(_) => {
                self.stage = Stage::Over;
                return self.bookmarks.then(|| self.frames.bookmark(self.watch.revision(), false));
            }
            Stage::Over => return None,
        };
        Some(outcome.unwrap_or_else(|status| {
            self.stage = Stage::Over;
            self.frames.error(&status)
        }))
    }

    async fn follow(&mut self) -> Result<Vec<u8>, Status> {
        let now = Instant::now();
        if now >= self.deadline {
            self.end();
            return Ok(Vec::new());
        }
        let redefined = async {
            match &mut self.definition {
                Some(definition) => definition.next_changes().await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            changes = redefined => match changes {
                Ok(changes) => self.follow_definition(&changes),
                Err(_) => self.end(),
            },
            changes = self.watch.next_changes() => return self.encode(changes?).await,
            // Silence would pass for a quiet cluster. Once the watch ends, its client finds a server that is current.
            () = self.registry.store().cut_off() => self.end(),
            () = sleep_until(self.deadline.min(now + BOOKMARK_INTERVAL)) => {
                if self.bookmarks && Instant::now() < self.deadline {
                    return self.catch_up().await;
                }
            }
        }
        Ok(Vec::new())
    }

    /// A bookmark says how far other resources have moved the revision too.
    async fn catch_up(&mut self) -> Result<Vec<u8>, Status> {
        let changes = self.watch.ready_changes()?;
        Ok([self.encode(changes).await?, self.frames.bookmark(self.watch.revision(), false)].concat())
    }

    fn end(&mut self) {
        self.stage = Stage::Ending(self.registry.store().revision());
    }

    /// Shows objects by the latest definition, for as long as that serves this version.
    fn follow_definition(&mut self, changes: &[Change]) {
        let (kinds, kind) = (self.registry.kinds(), &self.frames.kind);
        match kinds.find(kind.group(), kind.version(), kind.plural()) {
            Some(latest) if !changes.iter().any(|change| change.removed) => self.frames.kind = latest.clone(),
            _ => self.end(),
        }
    }

    async fn encode(&mut self, mut changes: Vec<Change>) -> Result<Vec<u8>, Status> {
        let (registry, selection, kind) = (&self.registry, &self.selection, &self.frames.kind);
        if selection.reads_content() {
            for change in &mut changes {
                let mut states = registry.present(kind, change.states().cloned().collect()).await?;
                change.object = states.pop().unwrap_or_else(|| change.object.clone());
                change.previous = states.pop();
            }
        }
        let matches = |object: &Object| selection.query.matches(object) && selection.matches_content(object);
        let events = changes.iter().filter_map(|change| WatchEvent::of(change, matches));
        let (words, mut objects): (Vec<_>, Vec<_>) = events.map(word_and_object).unzip();
        if !selection.reads_content() {
            objects = registry.present(kind, objects).await?;
        }
        let mut chunk = Vec::with_capacity(objects.iter().map(|object| object.size() + 32).sum());
        for (word, object) in words.into_iter().zip(objects) {
            self.frames.append_event(&mut chunk, registry, word, &object);
        }
        Ok(chunk)
    }
}

fn word_and_object(event: WatchEvent) -> (&'static str, Arc<Object>) {
    match event {
        WatchEvent::Added(object) => ("ADDED", object),
        WatchEvent::Modified(object) => ("MODIFIED", object),
        WatchEvent::Deleted(object) => ("DELETED", object),
    }
}

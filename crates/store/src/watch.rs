//! A cursor into history. Watchers pull, so a slow one costs nobody anything: it just expires.

use std::sync::Arc;

use berth_api::{Change, Draft, Object, Query, Revision};
use tokio::sync::watch;

use crate::{Error, State};

/// Bounds how long one watcher holds the lock, and how much it buffers.
const MAX_BATCH: usize = 256;

pub struct Watch {
    state: Arc<State>,
    query: Query,
    revision: Revision,
    bell: watch::Receiver<()>,
}

/// An object that enters or leaves the query counts as added or deleted.
#[derive(Debug)]
pub enum WatchEvent {
    Added(Arc<Object>),
    Modified(Arc<Object>),
    Deleted(Arc<Object>),
}

impl Watch {
    pub(crate) fn new(state: Arc<State>, query: Query, revision: Revision, bell: watch::Receiver<()>) -> Self {
        Self { state, query, revision, bell }
    }

    /// Everything up to this revision has been returned.
    pub fn revision(&self) -> Revision {
        self.revision
    }

    /// Waits for one or more events. Cancelling it loses none.
    pub async fn next(&mut self) -> Result<Vec<WatchEvent>, Error> {
        loop {
            self.bell.mark_unchanged();
            let events = self.ready()?;
            if !events.is_empty() {
                return Ok(events);
            }
            self.bell.changed().await.map_err(|_| Error::Expired(self.revision))?;
        }
    }

    /// The events that can be had without waiting.
    pub fn ready(&mut self) -> Result<Vec<WatchEvent>, Error> {
        let inner = self.state.inner.read();
        let mut events = Vec::new();
        for change in inner.history.since(&self.query.resource, self.revision)? {
            events.extend(event(&self.query, change));
            if events.len() == MAX_BATCH {
                self.revision = change.object.revision;
                return Ok(events);
            }
        }
        self.revision = self.revision.max(inner.revision);
        Ok(events)
    }
}

fn event(query: &Query, change: &Change) -> Option<WatchEvent> {
    let before = change.previous.as_ref().filter(|previous| query.matches(previous));
    let object = || change.object.clone();
    match (before, query.matches(&change.object)) {
        (None, true) if !change.removed => Some(WatchEvent::Added(object())),
        (None, _) => None,
        (Some(_), true) if change.removed => Some(WatchEvent::Deleted(object())),
        (Some(_), true) => Some(WatchEvent::Modified(object())),
        // The watcher is shown the last state that it was entitled to, at the new revision.
        (Some(previous), false) => {
            let last = Draft::new(&previous.key.resource, &previous.value());
            Some(WatchEvent::Deleted(last.map_or_else(|_| object(), |last| Arc::new(last.at(change.object.revision)))))
        }
    }
}

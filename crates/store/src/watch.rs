//! A cursor into history. Watchers pull, so a slow one costs nobody anything: it just expires.

use std::sync::Arc;

use berth_api::{Change, Draft, Object, Query, Revision};

use crate::bell::Bell;
use crate::{Error, State};

/// Bounds how long one watcher holds the lock, and how much it buffers.
const MAX_BATCH: usize = 256;
const MAX_BATCH_BYTES: usize = 128 << 10;

pub struct Watch {
    state: Arc<State>,
    revision: Revision,
    bell: Arc<Bell>,
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.state.bells.take_down(&self.bell);
    }
}

/// An object that enters or leaves the query counts as added or deleted.
#[derive(Debug)]
pub enum WatchEvent {
    Added(Arc<Object>),
    Modified(Arc<Object>),
    Deleted(Arc<Object>),
}

impl Watch {
    pub(crate) fn new(state: Arc<State>, query: Query, revision: Revision) -> Self {
        Self { bell: state.bells.hang(query, revision), state, revision }
    }

    /// Everything up to this revision has been returned.
    pub fn revision(&self) -> Revision {
        self.revision
    }

    /// Waits for one or more events. Cancelling it loses none.
    pub async fn next(&mut self) -> Result<Vec<WatchEvent>, Error> {
        let changes = self.next_changes().await?;
        Ok(self.events(&changes))
    }

    /// The events that can be had without waiting.
    pub fn ready(&mut self) -> Result<Vec<WatchEvent>, Error> {
        let changes = self.ready_changes()?;
        Ok(self.events(&changes))
    }

    /// As `next`, for a reader that narrows the query further and so needs both states of an object.
    pub async fn next_changes(&mut self) -> Result<Vec<Change>, Error> {
        loop {
            let changes = self.ready_changes()?;
            if !changes.is_empty() {
                return Ok(changes);
            }
            self.bell.rung.notified().await;
        }
    }

    pub fn ready_changes(&mut self) -> Result<Vec<Change>, Error> {
        let inner = self.state.inner.read();
        let (mut changes, mut bytes) = (Vec::new(), 0);
        let mut unread_after = self.bell.unread_after.lock();
        self.revision = self.revision.max(unread_after.unwrap_or(inner.revision));
        let since = inner.history.since(&self.bell.query.resource, self.revision)?;
        for change in since.filter(|change| self.bell.concerns(change)) {
            changes.push(change.clone());
            bytes += change.object.size();
            if changes.len() == MAX_BATCH || bytes >= MAX_BATCH_BYTES {
                self.revision = change.object.revision;
                return Ok(changes);
            }
        }
        (self.revision, *unread_after) = (self.revision.max(inner.revision), None);
        Ok(changes)
    }

    fn events(&self, changes: &[Change]) -> Vec<WatchEvent> {
        changes.iter().filter_map(|change| WatchEvent::of(change, |object| self.bell.query.matches(object))).collect()
    }
}

impl WatchEvent {
    /// What a change is to someone who sees only the objects that `matches` accepts.
    pub fn of(change: &Change, matches: impl Fn(&Object) -> bool) -> Option<Self> {
        let before = change.previous.as_ref().filter(|previous| matches(previous));
        let object = || change.object.clone();
        match (before, matches(&change.object)) {
            (None, true) if !change.removed => Some(Self::Added(object())),
            (None, _) => None,
            (Some(_), true) if change.removed => Some(Self::Deleted(object())),
            (Some(_), true) => Some(Self::Modified(object())),
            // The watcher is shown the last state that it was entitled to, at the new revision.
            (Some(previous), false) => {
                let last = Draft::new(&previous.key.resource, &previous.value());
                Some(Self::Deleted(last.map_or_else(|_| object(), |last| Arc::new(last.at(change.object.revision)))))
            }
        }
    }
}

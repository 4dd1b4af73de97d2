//! A cursor into history. Watchers pull, so a slow one costs nobody anything: it just expires.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use berth_api::{Change, Draft, Object, Query, Revision};
use tokio::time::Instant;

use crate::bell::Bell;
use crate::{Error, State};

/// Bounds how long one watcher holds the lock, and how much it buffers.
const MAX_BATCH: usize = 256;
const MAX_BATCH_BYTES: usize = 128 << 10;
/// Sending to a watcher costs about as much for many events as for one. So where this many share their changes, each
/// rests between batches, and leaves the processor to writers.
const CROWD: usize = 32;
const REST_PER_WATCHER: Duration = Duration::from_micros(100);
const LONGEST_REST: Duration = Duration::from_millis(250);

pub struct Watch {
    state: Arc<State>,
    revision: Revision,
    bell: Arc<Bell>,
    rests_until: Option<Instant>,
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
        Self { bell: state.bells.hang(query, revision), state, revision, rests_until: None }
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
        if let Some(time) = self.rests_until {
            tokio::time::sleep_until(time).await;
        }
        loop {
            let changes = self.ready_changes()?;
            if !changes.is_empty() {
                self.rests_until = self.rest().map(|rest| Instant::now() + rest);
                return Ok(changes);
            }
            self.bell.rung.notified().await;
        }
    }

    fn rest(&self) -> Option<Duration> {
        let crowd = self.bell.crowd.load(Ordering::Relaxed);
        let has_caught_up = || self.bell.unread_after.lock().is_none();
        (crowd >= CROWD && has_caught_up()).then(|| REST_PER_WATCHER.mul_f64(crowd as f64).min(LONGEST_REST))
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

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use serde_json::json;

    use super::*;
    use crate::{Commit, Store};

    #[tokio::test(start_paused = true)]
    async fn only_a_watcher_in_a_crowd_rests_and_it_misses_nothing() {
        for (watchers, rests) in [(CROWD - 1, false), (CROWD, true)] {
            let store = Store::in_memory();
            let create = async |name: &str| {
                let draft = Draft::new(&"things".into(), &json!({"metadata": {"name": name}})).unwrap();
                store.commit(Commit { draft, expected: None, remove: false }).await.unwrap();
            };
            let mut crowd: Vec<_> = (0..watchers).map(|_| store.watch(Query::all("things"), 1)).collect();
            create("first").await;
            assert_eq!(crowd[0].next().now_or_never().unwrap().unwrap().len(), 1);
            create("second").await;
            assert_eq!(crowd[0].next().now_or_never().is_none(), rests);
            create("third").await;
            assert_eq!(crowd[0].next().await.unwrap().len(), if rests { 2 } else { 1 });
        }
    }
}

//! Recent changes, by resource, under one cap in bytes.

use std::collections::{BTreeMap, VecDeque};

use berth_api::{Change, Revision};
use smol_str::SmolStr;

use crate::Error;

/// Counts only what history alone keeps alive: replaced and removed objects, and its own entries.
const MAX_BYTES: usize = 16 << 20;
const ENTRY_BYTES: usize = 64;
const HEADER_BYTES: usize = 600;

pub struct History {
    /// Nothing is known up to this revision, at which the store was opened.
    start: Revision,
    logs: BTreeMap<SmolStr, Log>,
    /// The resource of each change, oldest first.
    order: VecDeque<SmolStr>,
    bytes: usize,
}

#[derive(Default)]
struct Log {
    changes: VecDeque<Change>,
    /// The latest change that was dropped. A quiet resource's watches thus outlive the churn of a busy one.
    dropped: Revision,
}

fn weight(change: &Change) -> usize {
    let copies = 1 + usize::from(change.removed);
    ENTRY_BYTES + change.previous.as_ref().map_or(0, |previous| copies * (previous.size() + HEADER_BYTES))
}

impl History {
    pub fn new(start: Revision) -> Self {
        Self { start, logs: BTreeMap::new(), order: VecDeque::new(), bytes: 0 }
    }

    pub fn push(&mut self, change: Change) {
        self.bytes += weight(&change);
        self.order.push_back(change.object.key.resource.clone());
        self.logs.entry(change.object.key.resource.clone()).or_default().changes.push_back(change);
        while self.bytes > MAX_BYTES
            && let Some(log) = self.order.pop_front().and_then(|resource| self.logs.get_mut(&resource))
            && let Some(oldest) = log.changes.pop_front()
        {
            log.dropped = oldest.object.revision;
            self.bytes -= weight(&oldest);
        }
    }

    pub fn latest(&self, resource: &str) -> Revision {
        self.logs
            .get(resource)
            .map_or(self.start, |log| log.changes.back().map_or(log.dropped, |last| last.object.revision))
    }

    /// The changes to `resource` after `revision`, oldest first.
    pub fn since(&self, resource: &str, revision: Revision) -> Result<impl DoubleEndedIterator<Item = &Change>, Error> {
        let log = self.logs.get(resource);
        if revision < self.start.max(log.map_or(0, |log| log.dropped)) {
            return Err(Error::Expired(revision));
        }
        let later = log.map(|log| log.changes.range(log.changes.partition_point(|c| c.object.revision <= revision)..));
        Ok(later.into_iter().flatten())
    }
}

//! What has been committed: every object, and who is told about the next one.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use berth_api::{Change, Key, Object, ObjectSet, Query, Revision};
use parking_lot::RwLock;
use smol_str::SmolStr;
use tokio::sync::mpsc;

use crate::bell::Bells;
use crate::history::History;
use crate::{Error, Watch};

pub struct State {
    pub(crate) inner: RwLock<Inner>,
    pub(crate) bells: Bells,
}

pub(crate) struct Inner {
    pub revision: Revision,
    pub history: History,
    objects: ObjectSet,
    feeds: Vec<mpsc::UnboundedSender<Change>>,
}

/// Where a list starts: in which snapshot, and after which object.
#[derive(Clone, Debug)]
pub struct Position {
    pub revision: Revision,
    pub after: Option<Key>,
}

pub struct Page {
    pub items: Vec<Arc<Object>>,
    pub revision: Revision,
    pub more: bool,
}

impl State {
    pub(crate) fn new(revision: Revision, objects: Vec<impl Into<Arc<Object>>>) -> Self {
        let objects = objects.into_iter().map(Into::into).collect();
        let inner = Inner { revision, history: History::new(revision), objects, feeds: Vec::new() };
        Self { inner: RwLock::new(inner), bells: Bells::default() }
    }

    pub fn revision(&self) -> Revision {
        self.inner.read().revision
    }

    /// Moves whenever an object of `resource` changes, so it can stamp a cache of them. Read it before the objects.
    pub fn revision_of(&self, resource: &str) -> Revision {
        self.inner.read().history.latest(resource)
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Object>> {
        self.inner.read().objects.get(key).cloned()
    }

    pub fn list(&self, query: &Query) -> Page {
        let inner = self.inner.read();
        let items = inner.range(query, None).filter(|object| query.matches(object)).cloned().collect();
        Page { items, revision: inner.revision, more: false }
    }

    /// Lists up to `limit` objects. An earlier snapshot is rebuilt by undoing the changes since.
    pub fn page(&self, query: &Query, from: Option<Position>, limit: usize) -> Result<Page, Error> {
        let inner = self.inner.read();
        let Position { revision, after } = from.unwrap_or(Position { revision: inner.revision, after: None });
        let (unchanged, earlier) = inner.snapshot(query, revision, after.as_ref())?;
        let mut items: Vec<_> = unchanged.take(limit.saturating_add(1)).collect();
        if !earlier.is_empty() {
            items.extend(earlier);
            items.sort_by_key(|object| &object.key);
        }
        Ok(Page { more: items.len() > limit, items: items.into_iter().take(limit).cloned().collect(), revision })
    }

    /// How many objects a list from this position would have.
    pub fn count(&self, query: &Query, from: &Position) -> Result<usize, Error> {
        let inner = self.inner.read();
        let (unchanged, earlier) = inner.snapshot(query, from.revision, from.after.as_ref())?;
        Ok(unchanged.count() + earlier.len())
    }

    /// How many objects each resource has.
    pub fn census(&self) -> BTreeMap<SmolStr, usize> {
        let mut counts = BTreeMap::new();
        for object in self.inner.read().objects.iter() {
            *counts.entry(object.key.resource.clone()).or_default() += 1;
        }
        counts
    }

    /// Follows the changes after `revision`.
    pub fn watch(self: &Arc<Self>, query: Query, revision: Revision) -> Watch {
        Watch::new(self.clone(), query, revision)
    }

    /// Every object now, then every later change in order. It is never cut off, so its reader must keep up.
    pub fn feed(&self) -> (Page, mpsc::UnboundedReceiver<Change>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let mut inner = self.inner.write();
        inner.feeds.push(sender);
        (Page { items: inner.objects.iter().cloned().collect(), revision: inner.revision, more: false }, receiver)
    }

    /// Shows durable writes, in revision order. Each comes with whether it is a removal.
    pub(crate) fn publish(&self, writes: impl IntoIterator<Item = (Arc<Object>, bool)>) {
        let mut due = Vec::new();
        let mut inner = self.inner.write();
        for (object, removed) in writes {
            inner.revision = object.revision;
            let change = inner.apply(object, removed);
            self.bells.mark(&change, &mut due);
            inner.history.push(change);
        }
        drop(inner);
        due.iter().for_each(|bell| bell.rung.notify_one());
    }

    /// Skips ahead to a later state. Feeds get the difference; watches expire, since the steps between are unknown.
    pub(crate) fn skip_to(&self, revision: Revision, mut objects: Vec<Object>) {
        objects.sort_by_key(|object| object.revision);
        let uids: BTreeMap<_, _> = objects.iter().map(|object| (&object.key, &object.uid)).collect();
        let mut inner = self.inner.write();
        let gone: Vec<_> = inner.objects.iter().filter(|old| uids.get(&old.key) != Some(&&old.uid)).cloned().collect();
        for object in gone {
            inner.apply(object, true);
        }
        for object in objects {
            if inner.objects.get(&object.key).is_none_or(|old| old.revision != object.revision) {
                inner.apply(Arc::new(object), false);
            }
        }
        self.bells.ring_all(inner.revision);
        if revision > inner.revision {
            (inner.revision, inner.history) = (revision, History::new(revision));
        }
    }
}

impl Inner {
    fn apply(&mut self, object: Arc<Object>, removed: bool) -> Change {
        let key = &object.key;
        let previous = if removed { self.objects.remove(key) } else { self.objects.insert(object.clone()) };
        let change = Change { object, previous, removed };
        self.feeds.retain(|feed| feed.send(change.clone()).is_ok());
        change
    }

    /// What matched at `revision`: the objects that have not changed since, in order, and the others as they were.
    fn snapshot<'a>(
        &'a self,
        query: &'a Query,
        revision: Revision,
        after: Option<&Key>,
    ) -> Result<(impl Iterator<Item = &'a Arc<Object>> + use<'a>, Vec<&'a Arc<Object>>), Error> {
        let mut undone = BTreeMap::new();
        for change in self.history.since(&query.resource, revision)? {
            undone.entry(&change.object.key).or_insert(change.previous.as_ref());
        }
        let earlier = undone.values().flatten().filter(|object| query.matches(object) && Some(&object.key) > after);
        let earlier = earlier.copied().collect();
        let is_unchanged = move |object: &&Arc<Object>| !undone.contains_key(&object.key) && query.matches(object);
        Ok((self.range(query, after).filter(is_unchanged), earlier))
    }

    fn range<'a>(&'a self, query: &'a Query, after: Option<&Key>) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        let first = Key::new(query.resource.clone(), query.namespace.clone(), "");
        let start = after.filter(|after| **after > first).unwrap_or(&first);
        let rest = self.objects.starting_at(Bound::Excluded(start));
        let within = |key: &Key| {
            key.resource == query.resource && (query.namespace.is_empty() || key.namespace == query.namespace)
        };
        rest.take_while(move |object| within(&object.key))
    }
}

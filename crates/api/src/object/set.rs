//! Objects in the order of their keys.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use crate::{Key, Object};

/// A map would hold a copy of each key, which is nine times the size of the pointer to its object.
#[derive(Clone, Default)]
pub struct ObjectSet(BTreeSet<ByKey>);

#[derive(Clone)]
struct ByKey(Arc<Object>);

impl ObjectSet {
    pub fn get(&self, key: &Key) -> Option<&Arc<Object>> {
        self.0.get(key).map(|it| &it.0)
    }

    /// Returns the object that had its key.
    pub fn insert(&mut self, object: Arc<Object>) -> Option<Arc<Object>> {
        self.0.replace(ByKey(object)).map(|it| it.0)
    }

    pub fn remove(&mut self, key: &Key) -> Option<Arc<Object>> {
        self.0.take(key).map(|it| it.0)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.0.iter().map(|it| &it.0)
    }

    pub fn starting_at<'a>(&'a self, start: Bound<&Key>) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        self.0.range::<Key, _>((start, Bound::Unbounded)).map(|it| &it.0)
    }
}

impl FromIterator<Arc<Object>> for ObjectSet {
    fn from_iter<I: IntoIterator<Item = Arc<Object>>>(objects: I) -> Self {
        Self(objects.into_iter().map(ByKey).collect())
    }
}

impl Borrow<Key> for ByKey {
    fn borrow(&self) -> &Key {
        &self.0.key
    }
}

impl Ord for ByKey {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.key.cmp(&other.0.key)
    }
}

impl PartialOrd for ByKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ByKey {
    fn eq(&self, other: &Self) -> bool {
        self.0.key == other.0.key
    }
}

impl Eq for ByKey {}

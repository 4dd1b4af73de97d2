//! Keeps the steps that build a pod apart from those that remove it.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};

/// A step runs in a task of its own that holds the turn. So it finishes even if its caller is dropped, and a removal
/// that follows finds all that it made.
#[derive(Default)]
pub struct Turns(parking_lot::Mutex<BTreeMap<String, Weak<RwLock<()>>>>);

impl Turns {
    pub async fn alone(&self, pod_uid: &str) -> OwnedRwLockWriteGuard<()> {
        self.lock_of(pod_uid).write_owned().await
    }

    pub async fn together(&self, pod_uid: &str) -> OwnedRwLockReadGuard<()> {
        self.lock_of(pod_uid).read_owned().await
    }

    fn lock_of(&self, pod_uid: &str) -> Arc<RwLock<()>> {
        let mut locks = self.0.lock();
        locks.retain(|_, lock| lock.strong_count() > 0);
        let lock = locks.get(pod_uid).and_then(Weak::upgrade).unwrap_or_default();
        locks.insert(pod_uid.into(), Arc::downgrade(&lock));
        lock
    }
}

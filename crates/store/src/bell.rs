//! Wakes only the watchers that a change concerns, so that the others cost a write one comparison each.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use berth_api::{Change, Query, Revision};
use parking_lot::Mutex;
use smol_str::SmolStr;
use tokio::sync::Notify;

pub struct Bell {
    pub query: Query,
    /// No change up to this revision is unread. `None` if none is at all, however far history has moved on.
    /// It changes only under the state's lock.
    pub unread_after: Mutex<Option<Revision>>,
    pub rung: Notify,
    /// How many bells its latest change concerned.
    pub crowd: AtomicUsize,
}

impl Bell {
    pub fn concerns(&self, change: &Change) -> bool {
        change.states().any(|state| self.query.matches(state))
    }
}

/// By resource.
#[derive(Default)]
pub struct Bells(Mutex<BTreeMap<SmolStr, Vec<Arc<Bell>>>>);

impl Bells {
    pub fn hang(&self, query: Query, revision: Revision) -> Arc<Bell> {
        let unread_after = Mutex::new(Some(revision));
        let bell = Arc::new(Bell { query, unread_after, rung: Notify::new(), crowd: AtomicUsize::new(0) });
        self.0.lock().entry(bell.query.resource.clone()).or_default().push(bell.clone());
        bell
    }

    pub fn take_down(&self, bell: &Arc<Bell>) {
        if let Some(bells) = self.0.lock().get_mut(&bell.query.resource) {
            bells.retain(|other| !Arc::ptr_eq(other, bell));
        }
    }

    /// Adds to `due` the bells for which this is the first unread change.
    pub fn mark(&self, change: &Change, due: &mut Vec<Arc<Bell>>) {
        let bells = self.0.lock();
        let of_resource = bells.get(&change.object.key.resource).into_iter().flatten();
        let concerned: Vec<_> = of_resource.filter(|bell| bell.concerns(change)).collect();
        for &bell in &concerned {
            bell.crowd.store(concerned.len(), Ordering::Relaxed);
            let mut unread_after = bell.unread_after.lock();
            if unread_after.is_none() {
                *unread_after = Some(change.object.revision - 1);
                due.push(bell.clone());
            }
        }
    }

    /// Anything may have changed after `revision`.
    pub fn ring_all(&self, revision: Revision) {
        for bell in self.0.lock().values().flatten() {
            bell.unread_after.lock().get_or_insert(revision);
            bell.rung.notify_one();
        }
    }
}

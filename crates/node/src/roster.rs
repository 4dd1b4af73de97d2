//! The pods that are bound to this node, and what each of them holds of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::{Key, Object};
use berth_view::Shape;
use parking_lot::Mutex;
use smol_str::SmolStr;
use tokio::sync::{Notify, watch};

/// What a worker is told.
#[derive(Clone)]
pub struct Order {
    pub pod: Arc<Object>,
    /// Why the pod must leave the node.
    pub eviction: Option<Arc<str>>,
}

#[derive(Default)]
pub struct Roster {
    /// By UID.
    entries: Mutex<BTreeMap<SmolStr, Entry>>,
    /// Signals that a claim may have shrunk or gone.
    pub room: Notify,
}

struct Entry {
    /// Dropping it tells the worker that the pod is gone.
    orders: watch::Sender<Order>,
    /// From its admission until its containers have ended.
    claim: Option<Arc<Shape>>,
    last_read: BTreeMap<Key, Option<Arc<Object>>>,
}

impl Roster {
    /// Returns the orders for a worker if the pod is new.
    pub fn put(&self, pod: Arc<Object>) -> Option<watch::Receiver<Order>> {
        let mut entries = self.entries.lock();
        if let Some(entry) = entries.get(&pod.uid) {
            // A fresh list repeats every pod, which need wake nobody.
            entry.orders.send_if_modified(|order| {
                let revision = pod.revision;
                std::mem::replace(&mut order.pod, pod).revision != revision
            });
            return None;
        }
        let (uid, (orders, receiver)) = (pod.uid.clone(), watch::channel(Order { pod, eviction: None }));
        entries.insert(uid, Entry { orders, claim: None, last_read: BTreeMap::new() });
        Some(receiver)
    }

    pub fn remove(&self, uid: &str) {
        self.entries.lock().remove(uid);
        self.room.notify_waiters();
    }

    pub fn retain(&self, is_present: impl Fn(&str) -> bool) {
        self.entries.lock().retain(|uid, _| is_present(uid));
        self.room.notify_waiters();
    }

    /// Makes `shape` the pod's claim, if `check` passes on the claims of the others.
    pub fn claim<E>(
        &self,
        uid: &str,
        shape: &Arc<Shape>,
        check: impl FnOnce(&[&Shape]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut entries = self.entries.lock();
        let others = entries.iter().filter(|(other, _)| *other != uid).filter_map(|(_, entry)| entry.claim.as_deref());
        check(&others.collect::<Vec<_>>())?;
        if entries.get_mut(uid).and_then(|entry| entry.claim.replace(shape.clone())).is_some() {
            self.room.notify_waiters();
        }
        Ok(())
    }

    pub fn release(&self, uid: &str) {
        if self.entries.lock().get_mut(uid).and_then(|entry| entry.claim.take()).is_some() {
            self.room.notify_waiters();
        }
    }

    /// The pods that hold a claim.
    pub fn residents(&self) -> Vec<(Order, Arc<Shape>)> {
        let entries = self.entries.lock();
        entries.values().filter_map(|entry| Some((entry.orders.borrow().clone(), entry.claim.clone()?))).collect()
    }

    pub fn evict(&self, uid: &str, why: &str) {
        if let Some(entry) = self.entries.lock().get(uid) {
            entry.orders.send_modify(|order| order.eviction = Some(why.into()));
        }
    }

    pub fn remember(&self, uid: &str, key: &Key, found: Option<Arc<Object>>) {
        if let Some(entry) = self.entries.lock().get_mut(uid) {
            entry.last_read.insert(key.clone(), found);
        }
    }

    pub fn recall(&self, uid: &str, key: &Key) -> Option<Option<Arc<Object>>> {
        self.entries.lock().get(uid)?.last_read.get(key).cloned()
    }
}

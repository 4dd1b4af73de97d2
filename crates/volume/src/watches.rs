//! One watch for each object that volumes refer to, however many pods do. It only rings their bells, and keeps no copy.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_api::{Client, FieldSelector, Key, Query};
use futures_util::StreamExt;
use parking_lot::Mutex;
use smol_str::SmolStr;
use tokio::sync::Notify;
use tokio::task::AbortHandle;

/// By the UID of their pod.
type Bells = Arc<Mutex<BTreeMap<SmolStr, Arc<Notify>>>>;

pub struct Watches {
    client: Arc<dyn Client>,
    running: Mutex<BTreeMap<Key, (Bells, AbortHandle)>>,
}

impl Watches {
    pub fn new(client: Arc<dyn Client>) -> Self {
        Self { client, running: Mutex::default() }
    }

    /// A new watch rings once it has started, so no change after this call is missed.
    pub fn join(&self, key: &Key, pod_uid: &SmolStr, bell: &Arc<Notify>) {
        let mut running = self.running.lock();
        let (bells, _) = running.entry(key.clone()).or_insert_with(|| {
            let bells = Bells::default();
            bells.lock().insert(pod_uid.clone(), bell.clone());
            (bells.clone(), self.start(key, bells))
        });
        bells.lock().insert(pod_uid.clone(), bell.clone());
    }

    pub fn leave(&self, keys: BTreeSet<Key>, pod_uid: &SmolStr) {
        let mut running = self.running.lock();
        for key in keys {
            let Some((bells, task)) = running.get(&key) else { continue };
            bells.lock().remove(pod_uid);
            if bells.lock().is_empty() {
                task.abort();
                running.remove(&key);
            }
        }
    }

    fn start(&self, key: &Key, bells: Bells) -> AbortHandle {
        let fields = FieldSelector::default().and_name(&key.name);
        let mut updates =
            self.client.follow(Query { namespace: key.namespace.clone(), fields, ..Query::all(&key.resource) });
        let ring = async move {
            while updates.next().await.is_some() {
                bells.lock().values().for_each(|bell| bell.notify_one());
            }
        };
        tokio::spawn(ring).abort_handle()
    }
}

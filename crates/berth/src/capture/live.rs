//! Keeps a snapshot current, with one watch for each kind that berth has a meaning for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use berth_api::resource::LEASES;
use berth_api::{Change, Clock, Key, Kind, Object, Query, Update};
use berth_snapshot::{Snapshot, take_in};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::listing::Connection;
use super::masks::Masks;
use crate::client::{Follower, Remote};

#[derive(Clone)]
pub struct Live(Arc<Shared>);

struct Shared {
    snapshot: Mutex<Arc<Snapshot>>,
    /// The server's. Files have none.
    clock: Option<Clock>,
    version: watch::Sender<u64>,
    remote: Option<Remote>,
    masks: Masks,
    trouble: Mutex<Option<String>>,
}

impl Live {
    pub(super) fn start(snapshot: Snapshot, connection: Option<&Connection>) -> Self {
        let shared = Arc::new(Shared {
            snapshot: Mutex::new(Arc::new(snapshot)),
            clock: connection.map(|connection| connection.clock.clone()),
            version: watch::Sender::new(1),
            remote: connection.map(|connection| connection.remote.clone()),
            masks: connection.map(|connection| connection.masks.clone()).unwrap_or_default(),
            trouble: Mutex::new(None),
        });
        let Some(Connection { remote, lists, .. }) = connection else { return Self(shared) };
        // Each watch takes a connection, and a cluster can have hundreds of custom kinds.
        let built_in = berth_api::Kinds::built_in();
        for list in lists.iter().filter(|list| list.is_current && built_in.by_resource(&list.kind.storage).is_some()) {
            let query = Query { namespace: list.namespace.as_str().into(), ..Query::all(&list.kind.storage) };
            let follower = Follower::new(remote.clone(), query).after(list.version.clone());
            tokio::spawn(follow(follower, list.kind.clone(), Arc::downgrade(&shared)));
        }
        Self(shared)
    }

    pub fn current(&self) -> Arc<Snapshot> {
        let mut snapshot = self.0.snapshot.lock();
        // While the cluster is out of reach its time stands still, or every node would seem to have gone silent.
        if let Some(clock) = self.0.clock.as_ref().filter(|_| self.trouble().is_none()) {
            Arc::make_mut(&mut snapshot).captured = clock.now();
        }
        snapshot.clone()
    }

    /// Grows whenever an object other than a Lease changes, and when trouble starts or ends.
    pub fn version(&self) -> u64 {
        *self.0.version.borrow()
    }

    pub async fn changed(&self, since: u64) -> u64 {
        self.0.version.subscribe().wait_for(|version| *version > since).await.map_or(since, |version| *version)
    }

    pub fn is_live(&self) -> bool {
        self.0.clock.is_some()
    }

    /// Why the cluster cannot be reached, while it cannot.
    pub fn trouble(&self) -> Option<String> {
        self.0.trouble.lock().clone()
    }
}

async fn follow(mut follower: Follower, kind: Arc<Kind>, shared: Weak<Shared>) {
    loop {
        let outcome = follower.try_next().await;
        let Some(shared) = shared.upgrade() else { return };
        match outcome {
            Ok(update) => shared.take(&kind, update),
            Err(status) if status.reason == berth_api::Reason::Forbidden => {
                let gap = format!("you may not watch {}, so they stay as they were at the start", kind.storage);
                return Arc::make_mut(&mut shared.snapshot.lock()).gaps.push(gap);
            }
            Err(_) => shared.await_recovery().await,
        }
    }
}

impl Shared {
    fn take(&self, kind: &Kind, update: Update) {
        let put = |object: &Arc<Object>| {
            let mut value = object.content();
            self.masks.screen(&kind.storage, &mut value);
            take_in(kind, value).ok().map(Change::added)
        };
        let removal = |object: Arc<Object>| Change { object, previous: None, removed: true };
        let changes = match update {
            Update::Put(object) => Vec::from_iter(put(&object)),
            Update::Removed(object) => vec![removal(object)],
            Update::Reset(all) => {
                let before = self.snapshot.lock().all(&kind.storage).to_vec();
                let revisions: BTreeMap<&Key, _> = before.iter().map(|object| (&object.key, object.revision)).collect();
                let keys: BTreeSet<_> = all.iter().map(|object| &object.key).collect();
                let gone = before.iter().filter(|object| !keys.contains(&object.key)).cloned().map(removal);
                let changed = all.iter().filter(|object| revisions.get(&object.key) != Some(&object.revision));
                gone.chain(changed.filter_map(put)).collect()
            }
        };
        Arc::make_mut(&mut self.snapshot.lock()).apply(changes);
        if kind.storage != LEASES {
            self.version.send_modify(|version| *version += 1);
        }
    }

    /// A watch that has resumed says nothing until something changes, so the first to fail asks until it is answered.
    async fn await_recovery(&self) {
        let Some(remote) = self.remote.as_ref().filter(|_| self.trouble.lock().is_none()) else { return };
        while let Err(status) = remote.fetch("/api").await {
            self.set_trouble(Some(status.message));
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        }
        self.set_trouble(None);
    }

    fn set_trouble(&self, trouble: Option<String>) {
        if std::mem::replace(&mut *self.trouble.lock(), trouble.clone()) != trouble {
            self.version.send_modify(|version| *version += 1);
        }
    }
}

//! The cluster's state: all of it in memory, with recent history for watches, over a backend that makes it durable.
//!
//! The only write is a compare-and-swap of one object. Nobody sees a revision before the backend has it.

mod bell;
mod cipher;
mod error;
mod etcd;
mod history;
mod memory;
mod snapshot;
mod sqlite;
mod state;
mod watch;

use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use berth_api::{Draft, Object, Revision};

pub use cipher::{Cipher, CipherError};
pub use error::{Error, OpenError};
pub use etcd::{Etcd, Members, Term, Tls};
pub use snapshot::Snapshot;
pub use sqlite::StagedDatabase;
pub use state::{Page, Position, State};
pub use watch::{Watch, WatchEvent};

pub struct Commit {
    /// The new state or, for a removal, the last one.
    pub draft: Draft,
    /// The revision that the object must still have; `None` if it must not exist.
    pub expected: Option<Revision>,
    pub remove: bool,
}

#[async_trait]
pub trait Backend: Send + Sync {
    /// Gives the commit its revision, makes it durable, and publishes it to the `State` before returning.
    async fn commit(&self, commit: Commit) -> Result<Arc<Object>, Error>;
}

/// Reads go to the `State`, to which this dereferences.
#[derive(Clone)]
pub struct Store {
    state: Arc<State>,
    backend: Arc<dyn Backend>,
    etcd: Option<Arc<Etcd>>,
}

impl Store {
    pub fn in_memory() -> Self {
        Self::holding(1, Vec::new())
    }

    /// A store in memory that starts with these objects, none of which may be later than `revision`.
    pub fn holding(revision: Revision, objects: Vec<Arc<Object>>) -> Self {
        let state = Arc::new(State::new(revision, objects));
        Self { backend: Arc::new(memory::Memory::new(state.clone())), state, etcd: None }
    }

    /// Opens or creates a database. The caller makes sure that no other process writes to it.
    pub fn open_sqlite(path: &Path, cipher: Cipher) -> Result<Self, OpenError> {
        let (state, backend) = sqlite::open(path, cipher)?;
        Ok(Self { state, backend: Arc::new(backend), etcd: None })
    }

    /// Joins the cluster that is kept in etcd, and follows it until the runtime ends.
    pub async fn open_etcd(members: Members, cipher: Cipher, may_create: bool) -> Result<Self, OpenError> {
        let (state, etcd) = etcd::open(members, cipher, may_create).await?;
        Ok(Self { state, backend: etcd.clone(), etcd: Some(etcd) })
    }

    /// The same state, written through a wrapper around the backend, which may delay or fail commits.
    pub fn wrapped(&self, wrap: impl FnOnce(Arc<dyn Backend>) -> Arc<dyn Backend>) -> Self {
        Self { backend: wrap(self.backend.clone()), ..self.clone() }
    }

    /// `None` if this process is the store's only user.
    pub fn etcd(&self) -> Option<&Arc<Etcd>> {
        self.etcd.as_ref()
    }

    /// Waits until the state has every write that any server has acknowledged so far.
    pub async fn catch_up(&self) -> Result<(), Error> {
        match &self.etcd {
            Some(etcd) => etcd.catch_up().await,
            None => Ok(()),
        }
    }

    /// Waits until the state can no longer be kept current.
    pub async fn cut_off(&self) {
        match &self.etcd {
            Some(etcd) => etcd.cut_off().await,
            None => std::future::pending().await,
        }
    }

    pub async fn commit(&self, commit: Commit) -> Result<Arc<Object>, Error> {
        self.backend.commit(commit).await
    }
}

impl Deref for Store {
    type Target = Arc<State>;

    fn deref(&self) -> &Arc<State> {
        &self.state
    }
}

//! The cluster's state: all of it in memory, with recent history for watches, over a backend that makes it durable.
//!
//! The only write is a compare-and-swap of one object. Nobody sees a revision before the backend has it.

mod history;
mod memory;
mod sqlite;
mod state;
mod watch;

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use berth_api::{Draft, Object, Revision};

pub use state::{Page, Position, State};
pub use watch::{Watch, WatchEvent};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the object has changed")]
    Conflict,
    #[error("too old resource version: {0}")]
    Expired(Revision),
    #[error("the store cannot write: {0}")]
    Unavailable(String),
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("{} is damaged ({reason}) and was left as it is; restore a copy, or move it and its side files away to start empty", path.display())]
    Damaged { path: PathBuf, reason: String },
    #[error("{} has format {found}, and this berth reads up to {}; use a newer berth", path.display(), sqlite::FORMAT)]
    Newer { path: PathBuf, found: i64 },
    #[error("cannot open {}: {reason}", path.display())]
    Unusable { path: PathBuf, reason: String },
}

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
}

impl Store {
    pub fn in_memory() -> Self {
        let state = Arc::new(State::new(1, Vec::new()));
        Self { backend: Arc::new(memory::Memory::new(state.clone())), state }
    }

    /// Opens or creates a database. The caller makes sure that no other process has it open.
    pub fn open_sqlite(path: &Path) -> Result<Self, OpenError> {
        let (state, backend) = sqlite::open(path)?;
        Ok(Self { state, backend: Arc::new(backend) })
    }

    /// The same state, written through a wrapper around the backend, which may delay or fail commits.
    pub fn wrapped(&self, wrap: impl FnOnce(Arc<dyn Backend>) -> Arc<dyn Backend>) -> Self {
        Self { state: self.state.clone(), backend: wrap(self.backend.clone()) }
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

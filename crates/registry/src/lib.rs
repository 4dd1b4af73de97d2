//! The one write path: default, admit, validate, commit. Every kind and every writer takes it.
//!
//! It holds no lock while it waits, and after a conflict it starts again from a fresh read.

mod admission;
mod call;
mod client;
mod create;
mod delete;
mod strategy;
mod subresource;
mod table;
mod update;
mod validate;

use std::sync::Arc;

use berth_api::{Action, Clock, Key, Kind, Kinds, Reason, Reply, Status, Write, Written};
use berth_store::Store;
use parking_lot::Mutex;

use call::Call;
pub use table::{Include, table};

pub struct Registry {
    store: Store,
    kinds: Kinds,
    clock: Clock,
    /// For UIDs and generated names, which must be unique but need not be secret.
    rng: Mutex<fastrand::Rng>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub dry_run: bool,
    pub unknown_fields: UnknownFields,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum UnknownFields {
    Ignore,
    #[default]
    Warn,
    Refuse,
}

impl Registry {
    pub fn new(store: Store, clock: Clock, seed: u64) -> Self {
        Self { store, kinds: Kinds::built_in(), clock, rng: Mutex::new(fastrand::Rng::with_seed(seed)) }
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn kinds(&self) -> Kinds {
        self.kinds.clone()
    }

    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    pub fn read(&self, key: &Key, subresource: &str) -> Result<Reply, Status> {
        let object = self.store.get(key).ok_or_else(|| Status::not_found(key))?;
        Ok(if subresource == "scale" {
            Reply::Other(subresource::scale::of(&object.value()))
        } else {
            Reply::Object(object)
        })
    }

    pub async fn submit(&self, write: Write, options: Options) -> Result<Written, Status> {
        let Write { key, subresource, action } = write;
        let mut call = Call::new(self, self.kind(&key.resource)?, key, subresource, options);
        match (subresource, action) {
            ("", Action::Create(object)) => call.create(object).await,
            ("binding", Action::Create(binding)) => call.bind(binding).await,
            ("eviction", Action::Create(eviction)) => call.evict(eviction).await,
            ("" | "status" | "scale" | "finalize", Action::Update(object)) => call.replace(object).await,
            ("" | "status" | "scale", Action::Patch(patch)) => call.patch(&patch).await,
            ("", Action::Delete(options)) => call.delete(&options, |_| ()).await,
            _ => Err(Reason::MethodNotAllowed.because(format!("{subresource:?} does not allow this method"))),
        }
    }

    fn kind(&self, resource: &str) -> Result<Arc<Kind>, Status> {
        let kind = self.kinds.by_resource(resource).cloned();
        kind.ok_or_else(|| Reason::NotFound.because(format!("the server has no resource {resource:?}")))
    }
}

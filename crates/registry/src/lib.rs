//! The one write path: default, admit, validate, commit. Every kind and every writer takes it.
//!
//! It holds no lock while it waits, and after a conflict it starts again from a fresh read.

pub mod access;
mod admission;
mod call;
mod client;
mod conversion;
mod create;
pub mod custom;
mod delete;
mod managed;
mod strategy;
mod subresource;
mod table;
mod update;
mod validate;

use std::sync::{Arc, LazyLock};

use berth_api::{Action, Clock, Key, Kind, Kinds, Reason, Reply, Status, User, Write, Written};
use berth_store::Store;
use parking_lot::Mutex;

use call::Call;
pub use table::{Include, table};

const SYSTEM_NAMESPACES: [&str; 4] = ["default", "kube-node-lease", "kube-public", "kube-system"];

pub struct Registry {
    store: Store,
    access: access::Access,
    extensions: custom::Extensions,
    clock: Clock,
    /// For UIDs and generated names, which must be unique but need not be secret.
    rng: Mutex<fastrand::Rng>,
}

#[derive(Clone)]
pub struct Options {
    pub user: Arc<User>,
    /// The version that the client speaks. `None` is the one that is stored.
    pub kind: Option<Arc<Kind>>,
    /// Who is recorded as owning the fields that the write sets.
    pub field_manager: String,
    pub dry_run: bool,
    pub unknown_fields: UnknownFields,
    /// What decoding the body found wrong with it. It is treated as unknown fields are.
    pub repeated_fields: Vec<String>,
}

/// A write from inside the server's process.
impl Default for Options {
    fn default() -> Self {
        static BERTH: LazyLock<Arc<User>> = LazyLock::new(|| Arc::new(User::berth()));
        Self {
            user: BERTH.clone(),
            kind: None,
            field_manager: "berth".into(),
            dry_run: false,
            unknown_fields: UnknownFields::Warn,
            repeated_fields: Vec::new(),
        }
    }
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
        Self {
            store,
            access: access::Access::default(),
            extensions: custom::Extensions::default(),
            clock,
            rng: Mutex::new(fastrand::Rng::with_seed(seed)),
        }
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn kinds(&self) -> Kinds {
        self.extensions.kinds(&self.store)
    }

    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    pub async fn read(&self, kind: &Arc<Kind>, key: &Key, subresource: &str) -> Result<Reply, Status> {
        let object = self.present_one(kind, self.store.get(key).ok_or_else(|| Status::not_found(key))?).await?;
        Ok(if subresource == "scale" {
            Reply::Other(strategy::of(self, kind).scale(&object.value()))
        } else {
            Reply::Object(object)
        })
    }

    /// Creates the objects that every cluster has, where they are missing.
    pub async fn bootstrap(&self) -> Result<(), Status> {
        for key in SYSTEM_NAMESPACES.map(Key::namespace).into_iter().filter(|key| self.store.get(key).is_none()) {
            if let Err(refusal) = self.submit(Write::create(key, serde_json::json!({})), Options::default()).await {
                tracing::warn!("cannot create a system namespace: {refusal}");
            }
        }
        futures_util::future::try_join(access::bootstrap(self), strategy::cluster::bootstrap(self)).await.map(drop)
    }

    pub async fn submit(&self, write: Write, options: Options) -> Result<Written, Status> {
        let Write { key, subresource, action } = write;
        let kind = options.kind.clone().map_or_else(|| self.kind(&key.resource), Ok)?;
        let mut call = Call::new(self, kind, key, subresource, options);
        match (subresource, action) {
            ("", Action::Create(review)) if call.kind.is_review => call.review(review),
            ("token", Action::Create(request)) => call.issue_token(request).await,
            ("", Action::Create(object)) => call.create(object).await,
            ("binding", Action::Create(binding)) => call.bind(binding).await,
            ("eviction", Action::Create(eviction)) => call.evict(eviction).await,
            (_, Action::Update(object)) => call.replace(object).await,
            (_, Action::Patch(patch)) => call.patch(&patch).await,
            (_, Action::Apply { object, force }) => call.apply(object, force).await,
            ("", Action::Delete(options)) => call.delete(&options, |_| ()).await,
            _ => Err(Reason::MethodNotAllowed.because(format!("{subresource:?} does not allow this method"))),
        }
    }

    fn kind(&self, resource: &str) -> Result<Arc<Kind>, Status> {
        let kind = self.kinds().by_resource(resource).cloned();
        kind.ok_or_else(|| Reason::NotFound.because(format!("the server has no resource {resource:?}")))
    }
}

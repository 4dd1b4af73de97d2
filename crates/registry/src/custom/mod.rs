//! What users add to the API: custom resources, webhooks and admission policies.

mod admission;
mod api_service;
mod cel;
mod client_config;
mod conversion;
mod definition;
mod json_path;
mod outbound;
mod pattern;
mod printer;
mod resource;
mod schema;

use std::sync::{Arc, OnceLock};

use berth_api::resource::*;
use berth_api::{Key, Kind, Kinds, Query, Revision};
use berth_store::Store;
use parking_lot::RwLock;

use crate::Registry;
use crate::strategy::Strategy;
pub(crate) use admission::{approve, mutate};
use admission::{policy_kinds, webhook_kinds};
pub(crate) use cel::Program;
pub(crate) use conversion::convert;
pub use outbound::{Destination, Outbound, Unreachable};
use resource::CustomResource;

pub(crate) struct Extensions {
    /// As of that revision of the definitions.
    kinds: RwLock<(Option<Revision>, Kinds)>,
    admission: admission::Cache,
    outbound: OnceLock<Box<dyn Outbound>>,
}

impl Default for Extensions {
    fn default() -> Self {
        Self {
            kinds: RwLock::new((None, Kinds::built_in())),
            admission: admission::Cache::default(),
            outbound: OnceLock::new(),
        }
    }
}

impl Extensions {
    pub fn kinds(&self, store: &Store) -> Kinds {
        let stamp = Some(store.revision_of(DEFINITIONS));
        if let (seen, kinds) = &*self.kinds.read()
            && *seen == stamp
        {
            return kinds.clone();
        }
        let (seen, kinds) = &mut *self.kinds.write();
        kinds.follow(&store.list(&Query::all(DEFINITIONS)).items);
        *seen = stamp;
        kinds.clone()
    }
}

impl Registry {
    /// Waits until a definition is gone, or its names have been accepted or refused.
    pub async fn await_definition(&self, key: &Key) {
        let mut changes = self.store.watch(Query::all(DEFINITIONS), self.store.revision());
        let is_pending = || self.store.get(key).is_some_and(|it| it.value()["status"]["conditions"].is_null());
        while is_pending() && changes.next().await.is_ok() {}
    }
}

pub(crate) fn strategy(_registry: &Registry, kind: &Arc<Kind>) -> Option<Arc<dyn Strategy>> {
    if kind.custom.is_some() {
        return Some(CustomResource::of(kind)?);
    }
    Some(match kind.resource.as_str() {
        ADMISSION_POLICIES => Arc::new(policy_kinds::Policy),
        ADMISSION_POLICY_BINDINGS => Arc::new(policy_kinds::Binding),
        API_SERVICES => Arc::new(api_service::ApiService),
        MUTATING_WEBHOOKS => Arc::new(webhook_kinds::Webhooks { is_mutating: true }),
        VALIDATING_WEBHOOKS => Arc::new(webhook_kinds::Webhooks { is_mutating: false }),
        DEFINITIONS => Arc::new(definition::Definition),
        _ => return None,
    })
}

/// The columns that a definition adds to the name.
pub(crate) fn printers(kind: &Kind) -> Arc<[printer::Printer]> {
    CustomResource::of(kind).map(|resource| resource.printers.clone()).unwrap_or_default()
}

//! What users add to the API: custom resources, webhooks and admission policies.

mod cel;
mod client_config;
mod definition;
mod json_path;
mod pattern;
mod printer;
mod resource;
mod schema;

use std::sync::Arc;

use berth_api::resource::DEFINITIONS;
use berth_api::{JsonExt, Kind, Kinds, Query, Revision, Status};
use berth_store::Store;
use parking_lot::RwLock;
use serde_json::Value;

use crate::Registry;
use crate::admission::Operation;
use crate::call::Call;
use crate::strategy::Strategy;
use resource::CustomResource;

pub(crate) struct Extensions {
    /// As of that revision of the definitions.
    kinds: RwLock<(Option<Revision>, Kinds)>,
}

impl Default for Extensions {
    fn default() -> Self {
        Self { kinds: RwLock::new((None, Kinds::built_in())) }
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

pub(crate) fn strategy(_registry: &Registry, kind: &Arc<Kind>) -> Option<Arc<dyn Strategy>> {
    if kind.custom.is_some() {
        return Some(CustomResource::of(kind)?);
    }
    Some(match kind.resource.as_str() {
        DEFINITIONS => Arc::new(definition::Definition),
        _ => return None,
    })
}

/// The columns that a definition adds to the name.
pub(crate) fn printers(kind: &Kind) -> Arc<[printer::Printer]> {
    CustomResource::of(kind).map(|resource| resource.printers.clone()).unwrap_or_default()
}

pub(crate) async fn convert(_registry: &Registry, mut objects: Vec<Value>, to: &Kind) -> Result<Vec<Value>, Status> {
    objects.iter_mut().for_each(|object| object.set("apiVersion", to.api_version.as_str()));
    Ok(objects)
}

pub(crate) async fn mutate(
    call: &mut Call<'_>,
    operation: Operation,
    _object: &mut Value,
    _old: Option<&Value>,
) -> Result<(), Status> {
    if operation == Operation::Create && call.kind.custom.as_ref().is_some_and(|it| it.definition.is_deleting()) {
        return Err(Status::forbidden(&call.key, "create not allowed while custom resource definition is terminating"));
    }
    Ok(())
}

pub(crate) async fn approve(
    _call: &mut Call<'_>,
    _operation: Operation,
    _object: &Value,
    _old: Option<&Value>,
) -> Result<(), Status> {
    Ok(())
}

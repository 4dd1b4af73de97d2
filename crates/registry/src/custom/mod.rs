//! What users add to the API: custom resources, webhooks and admission policies.

use std::sync::Arc;

use berth_api::Status;
use berth_api::{Kind, Kinds};
use berth_store::Store;
use serde_json::Value;

use crate::Registry;
use crate::admission::Operation;
use crate::call::Call;
use crate::strategy::Strategy;

pub(crate) struct Extensions(Kinds);

impl Default for Extensions {
    fn default() -> Self {
        Self(Kinds::built_in())
    }
}

impl Extensions {
    pub fn kinds(&self, _store: &Store) -> Kinds {
        self.0.clone()
    }
}

pub(crate) fn strategy(_registry: &Registry, _kind: &Arc<Kind>) -> Option<Arc<dyn Strategy>> {
    None
}

pub(crate) async fn convert(_registry: &Registry, objects: Vec<Value>, _to: &Kind) -> Result<Vec<Value>, Status> {
    Ok(objects)
}

pub(crate) async fn mutate(
    _call: &mut Call<'_>,
    _operation: Operation,
    _object: &mut Value,
    _old: Option<&Value>,
) -> Result<(), Status> {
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

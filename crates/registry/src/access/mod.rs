//! Who may do what.

use std::sync::Arc;

use berth_api::{Kind, Status};

use crate::Registry;
use crate::strategy::Strategy;

#[derive(Default)]
pub(crate) struct Access {}

pub(crate) fn strategy(_kind: &Kind) -> Option<Arc<dyn Strategy>> {
    None
}

pub(crate) async fn bootstrap(registry: &Registry) -> Result<(), Status> {
    let _ = &registry.access;
    Ok(())
}

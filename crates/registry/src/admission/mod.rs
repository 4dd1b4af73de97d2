//! The order in which admission runs.

mod allocation;
mod budgets;
mod builtin;

use berth_api::Status;
use serde_json::Value;

use crate::call::Call;
use crate::custom;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Create,
    Update,
    Delete,
    Connect,
}

impl Call<'_> {
    /// After defaults and before validation. `object` is null for a deletion, and the body for a binding or eviction.
    pub async fn mutate(
        &mut self,
        operation: Operation,
        object: &mut Value,
        old: Option<&Value>,
    ) -> Result<(), Status> {
        builtin::mutate(self, operation, object, old)?;
        if custom::mutate(self, operation, object, old).await? {
            // What a webhook added, such as a container, gets the built-in treatment too.
            builtin::mutate(self, operation, object, old)?;
        }
        allocation::assign(self, operation, object, old).await
    }

    /// After validation. Quota and reservations come last, so that nothing is held for a write that another step refuses.
    pub async fn approve(&mut self, operation: Operation, object: &Value, old: Option<&Value>) -> Result<(), Status> {
        builtin::approve(self, operation, object, old)?;
        budgets::warn(self, operation, object);
        custom::approve(self, operation, object, old).await?;
        builtin::charge_quota(self, operation, object, old).await?;
        allocation::reserve(self, operation, object, old).await
    }
}

//! Gives Services their addresses and ports.

use berth_api::Status;
use serde_json::Value;

use crate::admission::Operation;
use crate::call::Call;

pub async fn assign(
    _call: &mut Call<'_>,
    _operation: Operation,
    _object: &mut Value,
    _old: Option<&Value>,
) -> Result<(), Status> {
    Ok(())
}

//! What admission asks about a user's permissions.

use berth_api::Status;
use serde_json::Value;

use crate::call::Call;
use crate::custom::cel::Val;

/// Answers an expression's `authorizer`.
pub fn allows(call: &Call, check: &Val) -> bool {
    check.get("serviceAccount").is_none() && call.options.user.is_administrator()
}

/// A policy's messages can quote its params, so only someone who may read those can point it at them.
pub fn check_reach(call: &Call, object: &Value, _old: Option<&Value>) -> Result<(), Status> {
    let has_params = !object["spec"]["paramKind"].is_null() || !object["spec"]["paramRef"].is_null();
    if has_params && !call.options.user.is_administrator() {
        return Err(Status::forbidden(&call.key, "the user may not read the params"));
    }
    Ok(())
}

//! The patch formats.

mod budget;
mod strategic;

use json_patch::PatchOperation;
use serde::Deserialize;
use serde_json::Value;

use crate::schema::Message;
use crate::{Reason, Status};
pub(crate) use budget::CopyBudget;

const MAX_OPERATIONS: usize = 10_000;

#[derive(Clone, Debug)]
pub enum Patch {
    /// RFC 6902.
    Json(Value),
    /// RFC 7386.
    Merge(Value),
    /// A merge patch that also merges lists, as the schema says.
    Strategic(Value),
}

impl Patch {
    /// After an error, `document` may be half patched.
    pub fn apply(&self, document: &mut Value, schema: &'static Message) -> Result<(), Status> {
        match self {
            Self::Json(operations) => apply_operations(document, operations),
            Self::Merge(patch) | Self::Strategic(patch) if !patch.is_object() => {
                Err(Reason::BadRequest.because("the patch must be a JSON object"))
            }
            Self::Merge(patch) => {
                json_patch::merge(document, patch);
                Ok(())
            }
            Self::Strategic(patch) => strategic::merge(document, patch, Some(schema))
                .map_err(|problem| Reason::BadRequest.because(format!("the strategic merge patch: {problem}"))),
        }
    }
}

fn apply_operations(document: &mut Value, operations: &Value) -> Result<(), Status> {
    let too_large = |what: String| Reason::RequestEntityTooLarge.because(format!("the JSON patch {what}"));
    let operations = Vec::<PatchOperation>::deserialize(operations)
        .map_err(|error| Reason::BadRequest.because(format!("a JSON patch must be a list of operations: {error}")))?;
    if operations.len() > MAX_OPERATIONS {
        return Err(too_large(format!("has {} operations; the limit is {MAX_OPERATIONS}", operations.len())));
    }
    let mut budget = CopyBudget::default();
    for (index, operation) in operations.iter().enumerate() {
        let carried = match operation {
            PatchOperation::Copy(copy) => document.pointer(copy.from.as_str()),
            PatchOperation::Move(shift) => document.pointer(shift.from.as_str()),
            _ => None,
        };
        if !budget.allows(carried.unwrap_or(&Value::Null), operation.path().count()) {
            return Err(too_large("copies too much or nests too deeply".into()));
        }
        json_patch::patch_unsafe(document, std::slice::from_ref(operation)).map_err(|error| {
            Reason::Invalid.because(format!("operation {index} of the JSON patch, at {}: {}", error.path, error.kind))
        })?;
    }
    Ok(())
}

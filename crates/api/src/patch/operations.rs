//! JSON patch, with the liberties that Kubernetes allows.

use json_patch::PatchOperation;
use serde::Deserialize;
use serde_json::Value;

use super::CopyBudget;
use crate::{JsonExt, Reason, Status};

const MAX_OPERATIONS: usize = 10_000;

pub fn apply(document: &mut Value, operations: &Value) -> Result<(), Status> {
    let too_large = |what: &str| Reason::RequestEntityTooLarge.because(format!("the JSON patch {what}"));
    let operations = operations.as_array().filter(|operations| operations.iter().all(Value::is_object));
    let operations =
        operations.ok_or_else(|| Reason::BadRequest.because("a JSON patch must be a list of operations"))?;
    if operations.len() > MAX_OPERATIONS {
        return Err(too_large(&format!("has {} operations; the limit is {MAX_OPERATIONS}", operations.len())));
    }
    let mut budget = CopyBudget::default();
    for (index, operation) in operations.iter().enumerate() {
        let invalid = |why: String| Reason::Invalid.because(format!("operation {index} of the JSON patch{why}"));
        let Some(operation) = standardized(operation, document) else { continue };
        let operation = PatchOperation::deserialize(operation).map_err(|error| invalid(format!(": {error}")))?;
        let carried = match &operation {
            PatchOperation::Copy(copy) => document.pointer(copy.from.as_str()),
            PatchOperation::Move(shift) => document.pointer(shift.from.as_str()),
            _ => None,
        };
        if !budget.allows(carried.unwrap_or(&Value::Null), operation.path().count()) {
            return Err(too_large("copies too much or nests too deeply"));
        }
        json_patch::patch_unsafe(document, &[operation])
            .map_err(|error| invalid(format!(", at {}: {}", error.path, error.kind)))?;
    }
    Ok(())
}

/// The RFC 6902 operation that has the effect of `operation`, if it has any. A missing field counts as null, so it can
/// be replaced or tested, and a negative index counts from the end.
fn standardized(operation: &Value, document: &Value) -> Option<Value> {
    let mut standard = operation.clone();
    standard.as_object_mut()?.entry("value").or_insert(Value::Null);
    let Some((parent_path, last)) = operation["path"].text().rsplit_once('/') else { return Some(standard) };
    match (document.pointer(parent_path), operation["op"].text()) {
        (Some(Value::Object(_)), "replace") => standard.set("op", "add"),
        (Some(Value::Object(_)), "test") if document.pointer(operation["path"].text()).is_none() => {
            return Some(standard).filter(|test| !test["value"].is_null());
        }
        (Some(Value::Array(items)), verb) => {
            let back = last.strip_prefix('-').and_then(|digits| digits.parse().ok());
            if let Some(index) = back.and_then(|back| (items.len() + usize::from(verb == "add")).checked_sub(back)) {
                standard.set("path", format!("{parent_path}/{index}"));
            }
        }
        _ => {}
    }
    Some(standard)
}

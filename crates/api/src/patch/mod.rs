//! The patch formats.

mod budget;
mod operations;
mod strategic;
#[cfg(test)]
mod tests;

use serde_json::Value;

use crate::schema::Message;
use crate::{Reason, Status};
pub(crate) use budget::CopyBudget;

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
            Self::Json(patch) => operations::apply(document, patch),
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

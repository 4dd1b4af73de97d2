//! The algebra behind server-side apply: sets of fields, and how objects compare, merge and lose fields.

mod compare;
mod merge;
mod set;
#[cfg(test)]
mod tests;
mod typed;

pub use compare::{Changes, applied, compare};
pub use merge::{merge, prune};
pub use set::FieldSet;
pub use typed::Type;

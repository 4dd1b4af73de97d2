//! One table of facts about every built-in type, and the generic code that it drives.

#[cfg(test)]
pub(crate) mod arbitrary;
mod conform;
pub mod fields;
mod repeats;
mod table;

pub use conform::{Mismatch, UnknownField, conform};
pub use repeats::repeated_fields;
pub use table::{Field, ListType, Message, MessageId, Shape, all, custom, named, of_kind};

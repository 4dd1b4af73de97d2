//! One table of facts about every built-in type, and the generic code that it drives.

mod conform;
mod table;

pub use conform::{Mismatch, UnknownField, conform};
pub use table::{Field, Message, MessageId, Shape, all, custom, named, of_kind};

//! Subresources that are more than a part of their object.

mod binding;
mod eviction;
pub mod scale;

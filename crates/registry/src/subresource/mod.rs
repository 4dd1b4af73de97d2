//! Subresources that are more than a part of their object.

mod binding;
mod connection;
mod eviction;
pub mod scale;

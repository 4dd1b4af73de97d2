//! Volumes, claims, and the kinds that describe storage drivers.

pub mod classes;
pub mod drivers;

//! Drains nodes.

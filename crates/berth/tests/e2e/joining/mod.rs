//! Nodes that join.

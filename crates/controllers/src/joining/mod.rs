//! Tokens and certificates of nodes that join.

use berth_view::Decider;

pub fn all() -> Vec<Box<dyn Decider>> {
    Vec::new()
}

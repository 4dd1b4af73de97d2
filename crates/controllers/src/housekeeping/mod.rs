//! Events, and what Services have been given.

use berth_view::Decider;

pub fn all() -> Vec<Box<dyn Decider>> {
    Vec::new()
}

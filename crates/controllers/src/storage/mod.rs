//! Claims and volumes.

use berth_view::Decider;

pub fn all() -> Vec<Box<dyn Decider>> {
    Vec::new()
}

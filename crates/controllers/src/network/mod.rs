//! Endpoints, load balancers and pod ranges.

use berth_view::Decider;

pub fn all() -> Vec<Box<dyn Decider>> {
    Vec::new()
}

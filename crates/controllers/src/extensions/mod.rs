//! Custom resource definitions.

mod definitions;

use berth_view::Decider;

pub fn all() -> Vec<Box<dyn Decider>> {
    vec![Box::new(definitions::Definitions)]
}

//! What becomes of nodes that fail, and of their pods.

mod collection;
mod health;
mod reprieve;
mod taint_eviction;
mod zones;

use std::time::Duration;

use berth_view::Decider;

pub fn all(grace: Duration) -> Vec<Box<dyn Decider>> {
    vec![
        Box::new(health::NodeHealth::new(grace)),
        Box::new(taint_eviction::TaintEviction),
        Box::new(collection::PodCollector::default()),
        Box::new(reprieve::Reprieve),
    ]
}

//! What becomes of nodes that fail, and of their pods.

mod collection;
mod health;
mod reprieve;
mod taint_eviction;
mod zones;

use std::collections::BTreeSet;
use std::time::Duration;

use berth_view::Decider;
use smol_str::SmolStr;

pub use health::AWAITS_MACHINE_LABEL;

/// `suspects` are the only nodes whose heartbeats are checked. `None` is all.
pub fn all(grace: Duration, suspects: Option<BTreeSet<SmolStr>>) -> Vec<Box<dyn Decider>> {
    vec![
        Box::new(health::NodeHealth::new(grace, suspects)),
        Box::new(taint_eviction::TaintEviction),
        Box::new(collection::PodCollector::default()),
        Box::new(reprieve::Reprieve),
    ]
}

//! MachineSets, Machines and their health checks. `docs/machines.md` is the manual.
//!
//! The `deciders` are pure. Only the `Actuator` calls providers, and the two talk through each Machine's status, so a
//! restart loses nothing.

mod actuator;
mod call;
mod health;
mod lifecycle;
mod machine;
mod provider;
mod refusals;
mod sets;

use std::collections::BTreeSet;

use berth_view::Decider;

pub use actuator::Actuator;
pub use provider::{Failure, Instance, Order, Provider};

/// `providers` are the names that a `providerSpec` may use.
pub fn deciders(providers: BTreeSet<String>) -> Vec<Box<dyn Decider>> {
    vec![
        Box::new(sets::Sets::default()),
        Box::new(lifecycle::Lifecycle::new(providers)),
        Box::new(health::HealthChecks::default()),
    ]
}

/// As many as a status names.
fn listed(items: impl IntoIterator<Item = String>) -> String {
    berth_view::listed(items, 10, "; ")
}

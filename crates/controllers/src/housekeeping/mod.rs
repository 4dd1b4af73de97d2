//! Events, and what Services have been given.

mod allocations;
mod events;
mod kubernetes_service;
mod service_ranges;

use berth_view::Decider;

pub fn all() -> Vec<Box<dyn Decider>> {
    vec![
        Box::new(allocations::Allocations::default()),
        Box::new(events::EventExpiry::default()),
        Box::new(kubernetes_service::KubernetesService),
        Box::new(service_ranges::ServiceRanges),
    ]
}

//! What becomes of an error: a fault of the node, or a line in its log.

use berth_lifecycle::Fault;

pub fn node_fault<E: std::fmt::Display>(action: &str) -> impl Fn(E) -> Fault {
    move |error| Fault::Node(format!("cannot {action}: {error}"))
}

pub fn report(action: &str, outcome: Result<(), impl std::fmt::Display>) {
    outcome.unwrap_or_else(|error| tracing::warn!("cannot {action}: {error}"));
}

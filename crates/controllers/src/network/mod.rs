//! Endpoints, load balancers, the peers of network policies, and pod ranges.

mod api_servers;
mod balancers;
mod endpoints;
mod member;
mod mirroring;
mod peers;
mod ranges;
mod slices;

use berth_api::{Labels, Object};
use berth_view::{Decider, View};
use serde_json::Value;

const HEADLESS_LABEL: &str = "service.kubernetes.io/headless";
const SKIP_MIRROR_LABEL: &str = "endpointslice.kubernetes.io/skip-mirror";

pub fn all() -> Vec<Box<dyn Decider>> {
    vec![
        Box::new(api_servers::ApiServers::default()),
        Box::new(balancers::Balancers::default()),
        Box::new(endpoints::ServiceEndpoints::default()),
        Box::new(mirroring::Mirroring::default()),
        Box::new(peers::PolicyPeers::default()),
        Box::new(ranges::PodRanges::default()),
    ]
}

fn spelled(labels: &Labels) -> Value {
    Value::Object(labels.iter().map(|(name, value)| (name.to_string(), value.as_str().into())).collect())
}

/// Whether what is made for `owner` would be refused, or collected at once.
fn is_leaving(view: &View, owner: &Object) -> bool {
    owner.has_finalizer("foregroundDeletion")
        || view.get(&berth_api::Key::namespace(owner.key.namespace.clone())).is_some_and(|it| it.is_deleting())
}

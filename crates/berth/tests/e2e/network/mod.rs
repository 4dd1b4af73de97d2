//! Services, DNS, network policies, and the network between nodes.

mod endpoints;

use serde_json::{Value, json};

use crate::support::*;

const SERVICES: &str = "/api/v1/namespaces/default/services";
const ENDPOINTS: &str = "/api/v1/namespaces/default/endpoints";
const SLICES: &str = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices";

fn service(name: &str, spec: Value) -> Value {
    json!({"metadata": {"name": name}, "spec": spec})
}

/// A pod with the label `app`, whatever its name.
fn pod_of(app: &str, name: &str, spec: Value) -> Value {
    let mut pod = pod(app, spec);
    pod["metadata"]["name"] = name.into();
    pod
}

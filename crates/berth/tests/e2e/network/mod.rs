//! Services, DNS, network policies, and the network between nodes.

mod dns;
mod endpoints;
mod machine;
mod nodes;
mod place;
mod policies;
mod services;

use berth_api::JsonExt;
use serde_json::{Value, json};

use crate::support::*;
use place::{MACHINE, OUTSIDER, Place, run};

const SERVICES: &str = "/api/v1/namespaces/default/services";
const ENDPOINTS: &str = "/api/v1/namespaces/default/endpoints";
const SLICES: &str = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices";
const POLICIES: &str = "/apis/networking.k8s.io/v1/namespaces/default/networkpolicies";

fn service(name: &str, spec: Value) -> Value {
    json!({"metadata": {"name": name}, "spec": spec})
}

/// Returns the Service's path and its address.
fn expose(api: &Api, name: &str, spec: Value) -> (String, String) {
    let created = api.ok("POST", SERVICES, &service(name, spec));
    (format!("{SERVICES}/{name}"), created["spec"]["clusterIP"].text().into())
}

/// A pod with the label `app`, whatever its name.
fn pod_of(app: &str, name: &str, spec: Value) -> Value {
    let mut pod = pod(app, spec);
    pod["metadata"]["name"] = name.into();
    pod
}

/// The spec of a pod that only holds a network namespace, and calls its port 8080 `http`.
fn idle(pod_spec: Value) -> Value {
    script("trap exit TERM; sleep 1000 & wait", json!({"ports": [{"name": "http", "containerPort": 8080}]}), pod_spec)
}

/// Runs a pod that answers on port 8080.
fn start(cluster: &Cluster, collection: &str, pod: Value) -> Place {
    let pod = cluster.wait(&cluster.create(collection, pod), "is ready", is_ready);
    let place = Place::of_pod(&cluster.data_dir(), &pod);
    place.serve(8080);
    place
}

fn start_idle(cluster: &Cluster, app: &str, name: &str) -> Place {
    start(cluster, PODS, pod_of(app, name, idle(json!({}))))
}

/// Like `Cluster::with_shell`, in a test that is already isolated.
fn cluster_here() -> Option<Cluster> {
    let (archive, cluster) = (archive::shell_archive()?, Cluster::start(&[]));
    assert!(archive::import(&cluster, &archive).output().unwrap().status.success());
    Some(cluster)
}

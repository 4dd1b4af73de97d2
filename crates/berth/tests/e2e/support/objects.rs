//! Objects and paths that many tests need.

use std::io::{Read, Write};
use std::net::TcpStream;

use berth_api::{HOSTNAME_LABEL, JsonExt, ZONE_LABEL, find_condition};
use serde_json::{Value, json};

use super::{Api, until_some};

pub const BUDGETS: &str = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";
pub const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";
pub const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
pub const NAMESPACES: &str = "/api/v1/namespaces";
pub const NODES: &str = "/api/v1/nodes";
pub const PODS: &str = "/api/v1/namespaces/default/pods";
pub const REPLICA_SETS: &str = "/apis/apps/v1/namespaces/default/replicasets";

pub fn named(name: &str) -> Value {
    json!({"metadata": {"name": name}})
}

/// A pod spec with one container that runs `berth hello`. `container` and `spec` add fields.
pub fn spec(container: Value, mut spec: Value) -> Value {
    let mut main = json!({"name": "main", "image": berth_image::OWN_IMAGE});
    container.entries().for_each(|(name, value)| main.set(name, value.clone()));
    spec.set("containers", json!([main]));
    spec
}

/// Like `spec`, with a shell script for its container. It needs `Cluster::with_shell`.
pub fn script(text: &str, mut container: Value, pod_spec: Value) -> Value {
    container.set("image", super::archive::SHELL_IMAGE);
    container.set("command", json!(["sh", "-c", text]));
    spec(container, pod_spec)
}

pub fn plain_spec() -> Value {
    spec(json!({}), json!({}))
}

pub fn pod(name: &str, spec: Value) -> Value {
    json!({"metadata": {"name": name, "labels": {"app": name}}, "spec": spec})
}

/// A Deployment or a ReplicaSet, whose pods have the label `app=NAME`.
pub fn workload(name: &str, replicas: u32, spec: Value) -> Value {
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": spec});
    json!({"metadata": {"name": name}, "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}})
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].text()
}

pub fn is_ready(object: &Value) -> bool {
    find_condition(&object["status"], "Ready")["status"] == "True"
}

pub fn is_deleting(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

pub fn main_container(pod: &Value) -> &Value {
    &pod["status"]["containerStatuses"][0]
}

/// Asks the `berth hello` in a pod, from the host.
pub fn greeting_of(pod: &Value) -> String {
    let mut stream = until_some("the pod listens", || TcpStream::connect((pod["status"]["podIP"].text(), 8080)).ok());
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    reply.lines().last().unwrap().to_owned()
}

impl Api {
    /// A Ready node with no agent and four cores, in the zone named by its first letter.
    pub fn add_node(&self, name: &str) -> String {
        let node = json!({
            "metadata": {"name": name, "labels": {HOSTNAME_LABEL: name, ZONE_LABEL: name[..1]}},
            "status": {"capacity": {"cpu": "4", "memory": "16Gi", "pods": "110"}, "conditions": [{"type": "Ready", "status": "True"}]},
        });
        let path = self.create(NODES, node);
        self.wait(&path, "has no taints", |node| node["spec"]["taints"].is_null());
        path
    }

    /// The pods of `app` that are not being deleted.
    pub fn pods_of(&self, app: &str) -> Vec<Value> {
        self.list(&format!("{PODS}?labelSelector=app={app}")).into_iter().filter(|pod| !is_deleting(pod)).collect()
    }

    /// Waits until exactly `count` pods of `app` are bound, and names their nodes in order.
    #[track_caller]
    pub fn homes(&self, app: &str, count: usize) -> Vec<String> {
        until_some(&format!("{count} pods of {app} are bound"), || {
            let mut nodes: Vec<_> =
                self.pods_of(app).iter().filter_map(|pod| Some(pod["spec"]["nodeName"].as_str()?.to_owned())).collect();
            nodes.sort();
            (nodes.len() == count).then_some(nodes)
        })
    }

    /// Reports a pod as running and ready, as its node would.
    pub fn mark_ready(&self, name: &str) {
        let status = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
        let content_type = [("Content-Type", "application/strategic-merge-patch+json")];
        let (code, reply) =
            self.raw("PATCH", &format!("{PODS}/{name}/status"), &content_type, status.to_string().as_bytes());
        assert!(code == 200 || code == 404, "{reply}");
    }

    /// Creates a pod and waits until it is ready.
    #[track_caller]
    pub fn run_pod(&self, name: &str, spec: Value) -> (String, Value) {
        let path = self.create(PODS, pod(name, spec));
        (path.clone(), self.wait(&path, "is ready", is_ready))
    }

    pub fn evict(&self, name: &str) -> (u16, Value) {
        self.call("POST", &format!("{PODS}/{name}/eviction"), &named(name))
    }
}

//! Nodes that fail and come back.

use berth_api::JsonExt;
use serde_json::{Value, json};

use crate::support::*;

fn report(cluster: &Cluster, node: &str, ready: &str) {
    cluster.patch(&format!("{node}/status"), json!({"status": {"conditions": [{"type": "Ready", "status": ready}]}}));
}

fn await_taints(cluster: &Cluster, node: &str, wanted: &[&str]) {
    let short = |taint: &Value| {
        format!("{}:{}", taint["key"].text(), taint["effect"].text()).replace("node.kubernetes.io/", "")
    };
    cluster.wait(node, &format!("has {wanted:?}"), |node| {
        let taints: Vec<_> = node["spec"]["taints"].items().iter().map(short).collect();
        taints.len() == wanted.len() && wanted.iter().all(|it| taints.contains(&it.to_string()))
    });
}

#[test]
fn taints_follow_a_node_down_and_back_and_lift_when_every_node_is_down() {
    let cluster = Cluster::control_plane();
    let [first, second] = ["a1", "b1"].map(|name| cluster.add_node(name));
    report(&cluster, &first, "False");
    await_taints(&cluster, &first, &["not-ready:NoSchedule", "not-ready:NoExecute"]);
    report(&cluster, &first, "Unknown");
    await_taints(&cluster, &first, &["unreachable:NoSchedule", "unreachable:NoExecute"]);
    report(&cluster, &second, "Unknown");
    [&first, &second].into_iter().for_each(|node| await_taints(&cluster, node, &["unreachable:NoSchedule"]));
    report(&cluster, &first, "True");
    await_taints(&cluster, &first, &[]);
}

#[test]
fn a_node_that_is_out_of_service_loses_its_pods_at_once() {
    let cluster = Cluster::control_plane();
    let node = cluster.add_node("a1");
    let path = cluster.create(PODS, pod("web", spec(json!({}), json!({"nodeName": "a1"}))));
    report(&cluster, &node, "Unknown");
    let taint = json!({"key": "node.kubernetes.io/out-of-service", "value": "nodeshutdown", "effect": "NoExecute"});
    cluster.patch(&node, json!({"spec": {"taints": [taint]}}));
    cluster.wait_gone(&path);
}

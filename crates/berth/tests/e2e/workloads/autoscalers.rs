//! HorizontalPodAutoscalers: their targets, and what they say when they cannot work.

use super::*;

const AUTOSCALERS: &str = "/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers";

fn create(cluster: &Cluster, name: &str, [version, kind, target]: [&str; 3], mut spec: Value) -> String {
    spec.set("scaleTargetRef", json!({"apiVersion": version, "kind": kind, "name": target}));
    spec.set("maxReplicas", 5);
    cluster.create(AUTOSCALERS, json!({"metadata": {"name": name}, "spec": spec}))
}

#[test]
fn each_obstacle_is_named() {
    let cluster = Cluster::control_plane();
    let queue = json!({"metric": {"name": "queue"}, "target": {"type": "Value", "value": 1}});
    let external = json!({"metrics": [{"type": "External", "external": queue}]});
    for (name, replicas) in [("web", 1), ("queue", 1), ("off", 0)] {
        wait_counts(
            &cluster,
            &cluster.create(DEPLOYMENTS, workload(name, replicas, plain_spec())),
            json!({"replicas": replicas}),
        );
    }
    for (name, kind, target, spec, reason, words) in [
        ("a", "Deployment", "gone", json!({}), "FailedGetScale", "not found"),
        ("b", "DaemonSet", "web", json!({}), "FailedGetScale", "no scale subresource"),
        ("c", "Deployment", "web", json!({}), "FailedGetResourceMetric", "missing request for cpu in container main"),
        ("d", "Deployment", "web", json!({}), "AmbiguousSelector", "default/c"),
        ("e", "Deployment", "queue", external, "FailedGetExternalMetric", "not supported"),
        ("f", "Deployment", "off", json!({}), "ScalingDisabled", "zero"),
    ] {
        let path = create(&cluster, name, ["apps/v1", kind, target], spec);
        let condition = if reason == "FailedGetScale" { "AbleToScale" } else { "ScalingActive" };
        let status = wait_reason(&cluster, &path, condition, reason)["status"].take();
        assert!(find_condition(&status, condition)["message"].text().contains(words), "{status}");
    }
}

#[test]
fn a_custom_target_is_brought_within_bounds() {
    let cluster = Cluster::control_plane();
    let version = json!({
        "name": "v1", "served": true, "storage": true,
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
        "subresources": {"scale": {"specReplicasPath": ".spec.heads", "statusReplicasPath": ".status.heads"}},
    });
    let spec = json!({"group": "example.com", "scope": "Namespaced", "names": {"plural": "herds", "kind": "Herd"}, "versions": [version]});
    let definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    cluster.create(definitions, json!({"metadata": {"name": "herds.example.com"}, "spec": spec}));
    let herds = "/apis/example.com/v1/namespaces/default/herds";
    cluster.wait(herds, "is served", |_| true);
    let herd =
        json!({"apiVersion": "example.com/v1", "kind": "Herd", "metadata": {"name": "cows"}, "spec": {"heads": 9}});
    let herd = cluster.create(herds, herd);
    create(&cluster, "cows", ["example.com/v1", "Herd", "cows"], json!({}));
    cluster.wait(&herd, "has shrunk", |it| it["spec"]["heads"] == 5);
    assert!(cluster.wait_event("cows", "SuccessfulRescale").starts_with("New size: 5"));
}

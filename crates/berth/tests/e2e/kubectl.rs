//! The real kubectl.

use serde_json::json;

use crate::support::*;

#[test]
fn kubectl_deploys_scales_rolls_back_drains_and_deletes() {
    let Some(cluster) = require("kubectl").and_then(|()| Cluster::with_node()) else { return };
    let kubectl = |line: &str| cluster.kubectl(line, "");
    kubectl(&format!("create deployment web --image={}", berth_image::OWN_IMAGE));
    for change in
        ["scale deployment/web --replicas=3", "set env deployment/web GREETING=Ahoy", "rollout undo deployment/web"]
    {
        kubectl(change);
        kubectl("rollout status deployment/web --timeout=60s");
    }
    assert!(kubectl("get deployments").contains("3/3"));
    assert!(cluster.pods_of("web").iter().all(|pod| greeting_of(pod).starts_with("Hello")));
    assert!(kubectl("describe deployment web").contains("ScalingReplicaSet"));

    kubectl(&format!("drain {} --timeout=60s", name_of(&cluster.list(NODES)[0])));
    cluster.homes("web", 0);
    kubectl("delete deployment web --cascade=foreground");
    assert!(cluster.list(PODS).is_empty());
}

#[test]
fn kubectl_applies_objects_and_lists_with_no_flag() {
    let Some(()) = require("kubectl") else { return };
    let cluster = Cluster::control_plane();
    let with_env = |names: &[&str]| {
        let env: Vec<_> = names.iter().map(|name| json!({"name": name, "value": "x"})).collect();
        let mut deployment = workload("web", 0, spec(json!({"env": env}), json!({})));
        (deployment["apiVersion"], deployment["kind"]) = (json!("apps/v1"), json!("Deployment"));
        deployment
    };
    cluster.kubectl("apply -f -", &with_env(&["A", "B"]).to_string());
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [with_env(&["C", "A"])]}).to_string();
    assert!(cluster.kubectl("apply -f -", &list).contains("configured"));
    assert!(cluster.kubectl("apply -f -", &list).contains("unchanged"));
    assert_eq!(cluster.kubectl("get deployment web -o jsonpath={..env[*].name}", ""), "C A");

    let refused =
        cluster.run("kubectl", &["apply", "-f", "-"], &with_env(&["A"]).to_string().replace("replicas", "replica"));
    assert!(String::from_utf8_lossy(&refused.stderr).contains("spec.replica"));
}

//! `berth up --simulated-nodes`.

use std::collections::BTreeSet;

use berth_api::{JsonExt, ZONE_LABEL};
use serde_json::{Value, json};

use crate::support::*;

fn cluster() -> Cluster {
    Cluster::start(&["--simulated-nodes", "6", "--zones", "3"])
}

fn scripted(name: &str, script: &[(&str, &str)], spec: Value) -> Value {
    let mut pod = pod(name, spec);
    for (name, value) in script {
        pod["metadata"]["annotations"].set(&format!("simulated.berth.dev/{name}"), *value);
    }
    pod
}

#[test]
fn nodes_say_that_they_are_simulated_and_share_the_pods() {
    let cluster = cluster();
    assert!(cluster.log().contains("6 simulated nodes in 3 zones"), "{}", cluster.log());
    let nodes = cluster.list(NODES);
    let mut zones: Vec<_> = nodes.iter().map(|node| node["metadata"]["labels"][ZONE_LABEL].text()).collect();
    zones.sort();
    assert_eq!(zones, ["zone-1", "zone-1", "zone-2", "zone-2", "zone-3", "zone-3"]);
    for node in &nodes {
        assert_eq!(node["metadata"]["labels"]["berth.dev/simulated"], "true");
        assert!(node["status"]["nodeInfo"]["containerRuntimeVersion"].text().starts_with("simulated://"));
        cluster.wait(&format!("{NODES}/{}", name_of(node)), "has no taints", |node| node["spec"]["taints"].is_null());
    }
    let web = cluster.create(DEPLOYMENTS, workload("web", 12, plain_spec()));
    cluster.wait(&web, "is available", |web| web["status"]["availableReplicas"] == 12);
    let pods = cluster.pods_of("web");
    assert_eq!(pods.iter().map(|pod| pod["status"]["podIP"].text()).collect::<BTreeSet<_>>().len(), 12);
    assert_eq!(cluster.homes("web", 12).into_iter().collect::<BTreeSet<_>>().len(), 6);
}

#[test]
fn a_pod_runs_whatever_it_asks_for_and_outlives_a_restart() {
    let mut cluster = cluster();
    let container = json!({
        "image": "example.com/missing:1",
        "volumeMounts": [{"name": "settings", "mountPath": "/settings"}],
        "envFrom": [{"secretRef": {"name": "missing"}}],
        "readinessProbe": {"httpGet": {"port": 80}},
        "securityContext": {"privileged": true},
    });
    let rest = json!({
        "volumes": [{"name": "settings", "configMap": {"name": "missing"}}],
        "initContainers": [{"name": "prepare", "image": "example.com/missing:1"}],
        "nodeName": "sim-1",
    });
    let (path, before) = cluster.run_pod("demanding", spec(container, rest));
    cluster.restart();
    let (_, later) = cluster.run_pod("later", spec(json!({}), json!({"nodeName": "sim-1"})));
    assert_eq!(cluster.get(&path)["status"], before["status"]);
    assert_ne!(later["status"]["podIP"], before["status"]["podIP"]);
    cluster.delete(&path);
    cluster.wait_gone(&path);
}

#[test]
fn annotations_script_a_pod() {
    let cluster = cluster();
    let once = spec(json!({}), json!({"restartPolicy": "Never"}));
    let failing = cluster.create(PODS, scripted("failing", &[("exit-after", "50ms"), ("exit-code", "7")], once));
    let failed = cluster.wait(&failing, "has failed", |pod| pod["status"]["phase"] == "Failed");
    assert_eq!(main_container(&failed)["state"]["terminated"]["exitCode"], 7);

    let slow = cluster.create(PODS, scripted("slow", &[("start-after", "1h")], plain_spec()));
    cluster.wait(&slow, "is starting", |pod| main_container(pod)["state"]["waiting"]["reason"] == "ContainerCreating");
    let brief = spec(json!({}), json!({"terminationGracePeriodSeconds": 1}));
    let deaf = cluster.create(PODS, scripted("deaf", &[("ignore-sigterm", "true")], brief));
    cluster.wait(&deaf, "is ready", is_ready);
    assert!(!is_ready(&cluster.get(&slow)));
    for path in [&slow, &deaf] {
        cluster.delete(path);
        cluster.wait_gone(path);
    }
    cluster.wait_event("deaf", "GracePeriodExceeded");
}

#[test]
fn a_bad_annotation_is_named_and_can_be_mended() {
    let cluster = cluster();
    let path = cluster.create(PODS, scripted("typo", &[("start-after", "soon")], plain_spec()));
    let message = cluster.wait_event("typo", "FailedCreatePodSandBox");
    assert!(message.contains("simulated.berth.dev/start-after] must be a duration"), "{message}");
    cluster.patch(&path, json!({"metadata": {"annotations": {"simulated.berth.dev/start-after": "0s"}}}));
    cluster.wait(&path, "is ready", is_ready);
}

#[test]
fn zones_need_simulated_nodes() {
    let output = berth().args(["up", "--zones", "3", "--", "true"]).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("--simulated-nodes"));
}

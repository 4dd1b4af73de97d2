//! The real kubectl, Helm and Python client, on a control plane with no node.

use std::process::Command;

use serde_json::json;

use super::{MAPS, config_map, managers_of};
use crate::support::*;

/// The exit status, and all that it printed.
fn outcome(cluster: &Cluster, program: &str, arguments: &[&str], input: &str) -> (i32, String) {
    let output = cluster.run(program, arguments, input);
    (output.status.code().unwrap(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into())
}

#[test]
fn kubectl_applies_on_either_side_diffs_and_edits() {
    let Some(()) = require("kubectl").and(require("diff")) else { return };
    let (cluster, path) = (Cluster::control_plane(), format!("{MAPS}/m"));
    let kubectl =
        |line: &str, data| outcome(&cluster, "kubectl", &Vec::from_iter(line.split(' ')), &config_map("m", data));
    assert_eq!(kubectl("apply -f -", json!({"a": "1", "b": "1"})).0, 0);
    assert_eq!(kubectl("diff -f -", json!({"a": "1", "b": "1"})), (0, String::new()));
    for line in ["diff -f -", "diff --server-side -f -"] {
        let (status, text) = kubectl(line, json!({"a": "2", "b": "1"}));
        assert!(status == 1 && text.contains("+  a: \"2\""), "{text}");
    }

    // The move to server-side apply needs no force, and still removes what is no longer applied.
    assert_eq!(kubectl("apply --server-side -f -", json!({"a": "2"})).0, 0);
    assert_eq!(cluster.get(&path)["data"], json!({"a": "2"}));

    let edit = ["KUBE_EDITOR=sed -i /a:/s/2/3/", "kubectl", "edit", "configmap/m"];
    let (status, text) = outcome(&cluster, "env", &edit, "");
    assert!(status == 0 && cluster.get(&path)["data"]["a"] == "3", "{text}");
    let (status, text) = kubectl("apply --server-side --field-manager=ci -f -", json!({"a": "2"}));
    assert!(status == 1 && text.contains("conflict with \"kubectl-edit\" using v1: .data.a"), "{text}");
    assert_eq!(kubectl("apply --server-side --field-manager=ci --force-conflicts -f -", json!({"a": "2"})).0, 0);
    assert_eq!(cluster.get(&path)["data"], json!({"a": "2"}));
}

#[test]
fn helm_installs_upgrades_rolls_back_and_uninstalls() {
    let Some(()) = require("helm") else { return };
    let (cluster, folder) = (Cluster::control_plane(), tempfile::TempDir::new().unwrap());
    let chart = folder.path().join("web");
    let helm = |line: &str| {
        let words = line.split(' ').map(|word| if word == "CHART" { chart.to_str().unwrap() } else { word });
        let (status, text) = outcome(&cluster, "helm", &words.collect::<Vec<_>>(), "");
        assert_eq!(status, 0, "helm {line}: {text}");
        text
    };
    let web = "/apis/apps/v1/namespaces/shop/deployments/web";
    let ingress = "/apis/networking.k8s.io/v1/namespaces/shop/ingresses/web";
    let state = || {
        let spec = cluster.get(web)["spec"].take();
        (spec["replicas"].clone(), spec["template"]["metadata"]["labels"]["tier"].clone(), cluster.exists(ingress))
    };
    helm("create CHART");
    helm("install web CHART -n shop --create-namespace");
    assert!(managers_of(&cluster.get(web)).contains(&"helm Apply".into()));
    helm("upgrade web CHART -n shop --set replicaCount=3,podLabels.tier=front,ingress.enabled=true");
    assert_eq!(state(), (json!(3), json!("front"), true));
    helm("rollback web 1 -n shop");
    assert_eq!(state(), (json!(1), json!(null), false));
    assert!(helm("history web -n shop").contains("Rollback to 1"));
    helm("uninstall web -n shop");
    cluster.wait_gone(web);
    cluster.wait("/api/v1/namespaces/shop/pods", "is empty", |pods| pods["items"] == json!([]));
}

#[test]
fn the_python_client_creates_patches_watches_applies_and_deletes() {
    let has_client = Command::new("python3").args(["-c", "import kubernetes"]).output();
    if !has_client.is_ok_and(|output| output.status.success()) {
        return skip("needs python3 with the kubernetes package").unwrap_or(());
    }
    let (status, text) = outcome(&Cluster::control_plane(), "python3", &["-"], include_str!("client.py"));
    assert_eq!(status, 0, "{text}");
}

//! `berth check`.

use std::process::Stdio;

use berth_api::JsonExt;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::*;

/// `line` is split at spaces. The slack is for a busy machine.
#[track_caller]
fn check(cluster: &Cluster, line: &str, code: i32) -> Value {
    let output = cluster.command(&["check", "-o", "json", "--slack", "1m"]).args(line.split(' ')).output().unwrap();
    assert_eq!(output.status.code(), Some(code), "{}", String::from_utf8_lossy(&output.stderr));
    assert_clean(cluster);
    serde_json::from_slice(&output.stdout).unwrap()
}

#[track_caller]
fn assert_clean(cluster: &Cluster) {
    assert!(cluster.list(NAMESPACES).iter().all(|it| !name_of(it).starts_with("berth-check")));
    for node in cluster.list(NODES) {
        assert!(!node["spec"]["unschedulable"].flag() && !node.to_string().contains("berth-check"), "{node}");
    }
}

fn outcomes(report: &Value) -> Vec<&str> {
    report["scenarios"].items().iter().flat_map(|it| it["runs"].items()).map(|run| run["outcome"].text()).collect()
}

fn simulated(nodes: &str) -> Cluster {
    Cluster::start(&["--simulated-nodes", nodes, "--zones", "2", "--node-grace", "1h"])
}

#[test]
fn berth_keeps_its_promises_on_simulated_nodes() {
    let cluster = simulated("3");
    let junit = cluster.data_dir().join("report.xml");
    let report = check(&cluster, &format!("--disruptive --junit {}", junit.display()), 0);
    assert_eq!(outcomes(&report), ["skipped", "passed", "passed", "passed", "passed", "passed"], "{report:#}");
    let xml = std::fs::read_to_string(junit).unwrap();
    assert!(
        xml.contains(r#"tests="6" failures="0" errors="0" skipped="1""#)
            && xml.contains("<skipped message=\"simulated"),
        "{xml}"
    );
}

#[test]
fn a_real_node_names_the_limit_and_only_a_disruptive_check_touches_it() {
    let Some(cluster) = Cluster::with_node() else { return };
    until("the node is usable", || cluster.list(NODES).iter().any(|it| is_ready(it) && it["spec"]["taints"].is_null()));
    let report = check(&cluster, "--repeat=1", 0);
    assert_eq!(outcomes(&report), ["passed", "skipped", "passed", "passed", "skipped", "skipped"], "{report:#}");
    assert!(report["scenarios"][5]["runs"][0]["message"].text().contains("--disruptive"));

    let report = check(&cluster, "prompt-removal --image=NOT:AN:IMAGE --repeat=2", 1);
    let [group] = report["causes"].items() else { panic!("{report:#}") };
    assert!(group["cause"].text().contains("Image") && group["why"].text().contains("NOT:AN:IMAGE"), "{group:#}");
    assert_eq!((&group["count"], &report["scenarios"][0]["passRate"]), (&json!(2), &json!(0.0)));
}

#[test]
fn four_and_one_is_a_failure_and_nodes_without_agents_skip_the_rest() {
    let cluster = Cluster::control_plane();
    cluster.add_node("a1");
    cluster.patch(&format!("{}/status", cluster.add_node("b1")), json!({"status": {"allocatable": {"pods": "1"}}}));
    let output = cluster.command(&["check", "even-spread", "prompt-removal"]).output().unwrap();
    assert_clean(&cluster);
    let text = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(1), "{text}");
    assert!(
        text.contains("the replicas are 4 in a, 1 in b") && text.contains("skipped: it needs a ready node"),
        "{text}"
    );
}

#[test]
fn an_interrupt_restores_the_node_and_removes_the_namespace() {
    let cluster = simulated("2");
    let flags = ["check", "bounded-drain", "--disruptive", "--repeat=1000", "--slack=1m", "-o", "json"];
    let child = cluster.command(&flags).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    until("a node is cordoned", || cluster.list(NODES).iter().any(|node| node["spec"]["unschedulable"].flag()));
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(130));
    assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap()["interrupted"], true);
    assert_clean(&cluster);
}

#[test]
fn it_destroys_nothing_of_others() {
    let cluster = simulated("1");
    cluster.wait("/api/v1/namespaces/default/serviceaccounts/default", "exists", |_| true);
    let (bare, _) = cluster.run_pod("bare", plain_spec());
    assert!(stderr_of(&mut cluster.command(&["check", "-n", "default"])).contains("needs a new one"));
    assert_eq!(outcomes(&check(&cluster, "taint-eviction --disruptive", 0)), ["skipped"]);
    assert!(!is_deleting(&cluster.get(&bare)));
}

#[test]
fn its_taint_exceeds_no_budget() {
    let cluster = simulated("1");
    cluster.create(DEPLOYMENTS, workload("web", 1, plain_spec()));
    let budget = json!({"metadata": {"name": "guard"}, "spec": {"minAvailable": 1, "selector": {}}});
    cluster.wait(&cluster.create(BUDGETS, budget), "counts the pod", |it| it["status"]["currentHealthy"] == 1);
    let report = check(&cluster, "taint-eviction --disruptive", 0);
    assert!(report["scenarios"][0]["runs"][0]["message"].text().ends_with("held by the budget guard"), "{report:#}");
}

//! Priorities. The nodes have no agents, so a victim stays until the test removes it.

use berth_api::{HOSTNAME_LABEL, JsonExt, find_condition};
use serde_json::{Value, json};

use super::{asking, cluster_of, required, why_pending};
use crate::support::*;

fn prioritised(nodes: &[&str]) -> Cluster {
    let cluster = cluster_of(nodes);
    for (name, value, policy) in
        [("low", 1, None), ("middle", 2, None), ("high", 3, None), ("polite", 4, Some("Never"))]
    {
        let class = json!({"metadata": {"name": name}, "value": value, "preemptionPolicy": policy});
        cluster.create("/apis/scheduling.k8s.io/v1/priorityclasses", class);
    }
    cluster
}

fn run(cluster: &Cluster, name: &str, class: &str, cpu: &str, node: &str) {
    cluster.create(PODS, pod(name, asking(cpu, json!({"priorityClassName": class, "nodeName": node}))));
    cluster.mark_ready(name);
}

fn submit(cluster: &Cluster, name: &str, class: &str, cpu: &str) -> String {
    cluster.create(PODS, pod(name, asking(cpu, json!({"priorityClassName": class}))))
}

fn victims(cluster: &Cluster, count: usize) -> Vec<String> {
    let deleting = || cluster.list(PODS).into_iter().filter(is_deleting).collect::<Vec<_>>();
    let pods = until_some("the victims are deleted", || Some(deleting()).filter(|pods| pods.len() >= count));
    assert!(
        pods.iter().all(|pod| find_condition(&pod["status"], "DisruptionTarget")["reason"] == "PreemptionByScheduler")
    );
    pods.iter().map(|pod| name_of(pod).into()).collect()
}

fn finish(cluster: &Cluster, name: &str) {
    cluster.delete(&format!("{PODS}/{name}?gracePeriodSeconds=0"));
}

fn protect(cluster: &Cluster, apps: &[&str], least: usize) {
    let selector = json!({"matchExpressions": [{"key": "app", "operator": "In", "values": apps}]});
    let budget = json!({"metadata": {"name": "guard"}, "spec": {"minAvailable": least, "selector": selector}});
    cluster.wait(&cluster.create(BUDGETS, budget), "is counted", |it| it["status"]["currentHealthy"] == apps.len());
}

#[test]
fn the_fewest_and_least_important_pods_make_room() {
    let cluster = prioritised(&["a1", "a2", "a3"]);
    run(&cluster, "dear", "middle", "4", "a1");
    ["w", "x", "y", "z"].into_iter().for_each(|name| run(&cluster, name, "low", "1", "a2"));
    run(&cluster, "cheap", "low", "2", "a3");
    run(&cluster, "spared", "middle", "2", "a3");
    let path = submit(&cluster, "urgent", "high", "2");
    assert_eq!(victims(&cluster, 1), ["cheap"]);
    assert_eq!(cluster.get(&path)["status"]["nominatedNodeName"], "a3");
    assert!(cluster.wait_event("cheap", "Preempted").contains("on node a3"));
    finish(&cluster, "cheap");
    assert_eq!(cluster.homes("urgent", 1), ["a3"]);
    assert_eq!(victims(&cluster, 0), [""; 0]);
}

#[test]
fn reserved_room_survives_a_restart_and_is_freed_with_its_pod() {
    let mut cluster = prioritised(&["a1"]);
    ["x", "y"].into_iter().for_each(|name| run(&cluster, name, "low", "2", "a1"));
    let urgent = submit(&cluster, "urgent", "high", "4");
    assert_eq!(victims(&cluster, 2), ["x", "y"]);
    finish(&cluster, "x");
    cluster.restart();
    assert!(why_pending(&cluster, &submit(&cluster, "small", "low", "1")).contains("Insufficient cpu"));
    cluster.delete(&urgent);
    assert_eq!(cluster.homes("small", 1), ["a1"]);
}

#[test]
fn a_higher_priority_takes_over_a_nomination() {
    let cluster = prioritised(&["a1"]);
    run(&cluster, "x", "low", "4", "a1");
    let first = submit(&cluster, "first", "middle", "4");
    assert_eq!(victims(&cluster, 1), ["x"]);
    submit(&cluster, "second", "high", "4");
    cluster.wait(&first, "loses its nomination", |pod| pod["status"]["nominatedNodeName"].is_null());
    finish(&cluster, "x");
    assert_eq!(cluster.homes("second", 1), ["a1"]);
}

#[test]
fn a_run_of_preemptions_keeps_within_a_budget() {
    let cluster = prioritised(&["a1", "a2", "a3"]);
    run(&cluster, "guarded-1", "low", "4", "a1");
    run(&cluster, "guarded-2", "low", "4", "a2");
    run(&cluster, "unguarded", "middle", "4", "a3");
    protect(&cluster, &["guarded-1", "guarded-2"], 1);
    cluster.create(REPLICA_SETS, workload("urgent", 2, asking("4", json!({"priorityClassName": "high"}))));
    let victims = victims(&cluster, 2);
    assert!(victims.len() == 2 && victims[1] == "unguarded", "{victims:?}");
}

#[test]
fn a_budget_gives_way_when_no_other_victim_would_do() {
    let cluster = prioritised(&["a1"]);
    run(&cluster, "guarded", "low", "2", "a1");
    run(&cluster, "unguarded", "middle", "2", "a1");
    protect(&cluster, &["guarded"], 1);
    submit(&cluster, "first", "high", "2");
    assert_eq!(victims(&cluster, 1), ["unguarded"]);
    submit(&cluster, "second", "high", "2");
    assert_eq!(victims(&cluster, 2), ["guarded", "unguarded"]);
}

#[test]
fn anti_affinity_preempts_only_the_pod_in_the_way() {
    let cluster = prioritised(&["a1"]);
    ["rival", "bystander"].into_iter().for_each(|name| run(&cluster, name, "low", "1", "a1"));
    let mut fields: Value = required("podAntiAffinity", "rival", HOSTNAME_LABEL);
    fields.set("priorityClassName", "high");
    cluster.create(PODS, pod("urgent", asking("1", fields)));
    assert_eq!(victims(&cluster, 1), ["rival"]);
}

#[test]
fn a_pod_that_never_preempts_still_goes_first() {
    let cluster = prioritised(&["a1"]);
    run(&cluster, "x", "low", "4", "a1");
    why_pending(&cluster, &submit(&cluster, "early", "low", "4"));
    assert!(!why_pending(&cluster, &submit(&cluster, "late", "polite", "4")).contains("lower priority"));
    assert_eq!(victims(&cluster, 0), [""; 0]);
    finish(&cluster, "x");
    assert_eq!(cluster.homes("late", 1), ["a1"]);
}

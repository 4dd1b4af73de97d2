//! Where pods land.

mod preemption;
mod random;
mod rollouts;
mod upstream;

use berth_api::{HOSTNAME_LABEL, JsonExt, ZONE_LABEL, find_condition};
use serde_json::{Value, json};

use crate::support::*;

fn cluster_of(nodes: &[&str]) -> Cluster {
    let cluster = Cluster::control_plane();
    nodes.iter().for_each(|name| drop(cluster.add_node(name)));
    cluster
}

fn asking(cpu: &str, fields: Value) -> Value {
    spec(json!({"resources": {"requests": {"cpu": cpu}}}), fields)
}

fn zones(homes: &[String]) -> String {
    homes.iter().map(|home| &home[..1]).collect()
}

fn why_pending(cluster: &Cluster, path: &str) -> String {
    let pod = cluster
        .wait(path, "is unschedulable", |pod| find_condition(&pod["status"], "PodScheduled")["status"] == "False");
    find_condition(&pod["status"], "PodScheduled")["message"].text().into()
}

fn required(kind: &str, app: &str, key: &str) -> Value {
    let term = json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key});
    json!({"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})
}

#[test]
fn zones_stay_even_under_uneven_load_and_after_scaling_down() {
    let cluster = cluster_of(&["a1", "a2", "a3", "b1", "c1"]);
    cluster.create(PODS, pod("load", asking("3", json!({"nodeName": "b1"}))));
    let path = cluster.create(DEPLOYMENTS, workload("web", 9, asking("100m", json!({}))));
    assert_eq!(cluster.homes("web", 9), ["a1", "a2", "a3", "b1", "b1", "b1", "c1", "c1", "c1"]);
    cluster.patch(&path, json!({"spec": {"replicas": 3}}));
    assert_eq!(zones(&cluster.homes("web", 3)), "abc");
}

#[test]
fn a_pod_that_fits_nowhere_says_why_and_goes_as_soon_as_it_can() {
    let cluster = cluster_of(&["a1", "a2"]);
    cluster.patch(&format!("{NODES}/a2"), json!({"spec": {"taints": [{"key": "reserved", "effect": "NoSchedule"}]}}));
    let load = cluster.create(PODS, pod("load", asking("3", json!({"nodeName": "a1"}))));
    let path = cluster.create(PODS, pod("big", asking("2", json!({}))));
    let why = "0/2 nodes are available: 1 Insufficient cpu, 1 node(s) had untolerated taint {reserved: }.";
    assert_eq!(why_pending(&cluster, &path), why);
    cluster.delete(&format!("{load}?gracePeriodSeconds=0"));
    assert_eq!(cluster.homes("big", 1), ["a1"]);
}

#[test]
fn affinity_waits_for_its_partner_and_anti_affinity_works_both_ways() {
    let cluster = cluster_of(&["a1", "b1", "b2"]);
    let follower = cluster.create(PODS, pod("follower", asking("1", required("podAffinity", "db", ZONE_LABEL))));
    assert!(why_pending(&cluster, &follower).contains("pod affinity"));
    let mut aloof = required("podAntiAffinity", "follower", HOSTNAME_LABEL);
    aloof.set("nodeSelector", json!({HOSTNAME_LABEL: "b1"}));
    cluster.create(PODS, pod("load", asking("2", json!({"nodeName": "b2"}))));
    cluster.create(PODS, pod("db", asking("1", aloof)));
    assert_eq!(cluster.homes("follower", 1), ["b2"]);
}

#[test]
fn a_hard_spread_rule_counts_a_zone_that_is_full() {
    let cluster = cluster_of(&["a1", "b1"]);
    cluster.create(PODS, pod("load", asking("4", json!({"nodeName": "b1"}))));
    let selector = json!({"matchLabels": {"app": "web"}});
    let rule = json!({"maxSkew": 2, "topologyKey": ZONE_LABEL, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector});
    cluster.create(DEPLOYMENTS, workload("web", 3, asking("100m", json!({"topologySpreadConstraints": [rule]}))));
    until("one is held back", || {
        cluster.pods_of("web").iter().any(|pod| pod["status"].to_string().contains("topology spread"))
    });
    assert_eq!(cluster.homes("web", 2), ["a1", "a1"]);
}

#[test]
fn a_cordoned_node_is_the_last_resort() {
    let cluster = cluster_of(&["a1", "a2"]);
    cluster.patch(&format!("{NODES}/a1"), json!({"spec": {"unschedulable": true}}));
    cluster.create(DEPLOYMENTS, workload("web", 5, asking("1", json!({"tolerations": [{"operator": "Exists"}]}))));
    assert_eq!(cluster.homes("web", 5), ["a1", "a2", "a2", "a2", "a2"]);
}

#[test]
fn gates_and_another_scheduler_keep_a_pod_waiting() {
    let cluster = cluster_of(&["a1"]);
    let gated = cluster.create(PODS, pod("gated", asking("1", json!({"schedulingGates": [{"name": "wait"}]}))));
    let foreign = cluster.create(PODS, pod("foreign", asking("1", json!({"schedulerName": "other"}))));
    cluster.create(PODS, pod("later", plain_spec()));
    cluster.homes("later", 1);
    assert!(cluster.get(&gated)["spec"]["nodeName"].is_null());
    cluster.patch(&gated, json!({"spec": {"schedulingGates": null}}));
    assert_eq!(cluster.homes("gated", 1), ["a1"]);
    assert!(cluster.get(&foreign)["spec"]["nodeName"].is_null());
}

#[test]
fn a_pod_is_tried_again_when_a_namespace_gains_the_label_that_it_asks_for() {
    let cluster = cluster_of(&["a1"]);
    cluster.create(PODS, pod("db", plain_spec()));
    let mut rule = required("podAffinity", "db", ZONE_LABEL);
    rule["affinity"]["podAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][0]
        .set("namespaceSelector", json!({"matchLabels": {"team": "data"}}));
    assert!(why_pending(&cluster, &cluster.create(PODS, pod("web", asking("1", rule)))).contains("pod affinity"));
    cluster.patch(&format!("{NAMESPACES}/default"), json!({"metadata": {"labels": {"team": "data"}}}));
    assert_eq!(cluster.homes("web", 1), ["a1"]);
}

#[test]
fn scaling_down_keeps_a_hard_spread_rule_that_is_listed_after_a_soft_one() {
    let cluster = cluster_of(&["a1", "a2", "a3", "a4", "b1"]);
    let selector = json!({"matchLabels": {"app": "web"}});
    let rule = |key, or| json!({"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": or, "labelSelector": selector});
    let rules = [rule(HOSTNAME_LABEL, "ScheduleAnyway"), rule(ZONE_LABEL, "DoNotSchedule")];
    let rules = json!({"topologySpreadConstraints": rules});
    let path = cluster.create(DEPLOYMENTS, workload("web", 8, asking("100m", rules)));
    assert_eq!(zones(&cluster.homes("web", 8)), "aaaabbbb");
    cluster.patch(&path, json!({"spec": {"replicas": 4}}));
    assert_eq!(zones(&cluster.homes("web", 4)), "aabb");
}

//! Budgets, taints and silent nodes.

mod budgets;
mod nodes;
mod timers;

use berth_api::{JsonExt, Time, find_condition};
use serde_json::{Value, json};

use crate::support::*;

fn tolerating(key: &str, seconds: Option<u32>) -> Value {
    let toleration = json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds});
    spec(json!({}), json!({"nodeName": "a1", "terminationGracePeriodSeconds": 30, "tolerations": [toleration]}))
}

#[test]
fn concurrent_evictions_do_not_overspend_a_budget() {
    let cluster = Cluster::control_plane();
    cluster.add_node("a1");
    cluster.create(DEPLOYMENTS, workload("web", 10, plain_spec()));
    cluster.homes("web", 10);
    let pods = cluster.pods_of("web");
    pods.iter().for_each(|pod| cluster.mark_ready(name_of(pod)));
    let spec = json!({"maxUnavailable": "25%", "selector": {"matchLabels": {"app": "web"}}});
    let budget = cluster.create(BUDGETS, json!({"metadata": {"name": "web"}, "spec": spec}));
    cluster.wait(&budget, "allows three", |budget| budget["status"]["disruptionsAllowed"] == 3);

    let mut codes = std::thread::scope(|scope| {
        let attempts: Vec<_> = pods.iter().map(|pod| scope.spawn(|| cluster.evict(name_of(pod)).0)).collect();
        attempts.into_iter().map(|attempt| attempt.join().unwrap()).collect::<Vec<_>>()
    });
    codes.sort_unstable();
    assert_eq!(codes, [201, 201, 201, 429, 429, 429, 429, 429, 429, 429]);
    let evicted: Vec<_> = cluster.list(PODS).into_iter().filter(is_deleting).collect();
    assert_eq!(
        evicted.iter().filter(|pod| find_condition(&pod["status"], "DisruptionTarget")["status"] == "True").count(),
        3
    );
}

#[test]
fn a_no_execute_taint_evicts_by_toleration_also_across_a_restart() {
    let mut cluster = Cluster::control_plane();
    let node = cluster.add_node("a1");
    let [none, finite, forever] = [("none", "other", None), ("finite", "evict", Some(2)), ("forever", "evict", None)]
        .map(|(name, key, seconds)| cluster.create(PODS, pod(name, tolerating(key, seconds))));
    let tainted = cluster.patch(&node, json!({"spec": {"taints": [{"key": "evict", "effect": "NoExecute"}]}}));
    cluster.wait(&none, "is evicted", is_deleting);
    cluster.restart();
    let evicted = cluster.wait(&finite, "is evicted", is_deleting);
    let evicted_at = Time::of(&evicted["metadata"]["deletionTimestamp"]).unwrap().plus_seconds(-30);
    assert!(evicted_at > Time::of(&tainted["spec"]["taints"][0]["timeAdded"]).unwrap().plus_seconds(2));
    assert!(!is_deleting(&cluster.get(&forever)));
}

#[test]
fn a_silent_node_is_tainted_and_its_pods_become_unready() {
    let cluster = Cluster::start(&["--no-node", "--node-grace", "300ms"]);
    let lively = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}, "metadata": {"name": "a1"}});
    let node = cluster.create(NODES, lively);
    let path = cluster.create(PODS, pod("web", spec(json!({}), json!({"nodeName": "a1"}))));
    cluster.mark_ready("web");
    let is_unreachable = |taint: &Value| taint["key"] == "node.kubernetes.io/unreachable";
    let silent = cluster.wait(&node, "is tainted", |node| node["spec"]["taints"].items().iter().any(is_unreachable));
    assert_eq!(find_condition(&silent["status"], "Ready")["status"], "Unknown");
    cluster.wait(&path, "is unready", |pod| !is_ready(pod));
}

#[test]
fn an_eviction_follows_an_edited_toleration_and_is_cancelled_with_the_taint() {
    let cluster = Cluster::control_plane();
    let node = cluster.add_node("a1");
    let [lengthened, shortened, spared] = [("lengthened", 3), ("shortened", 3600), ("spared", 3600)]
        .map(|(name, seconds)| cluster.create(PODS, pod(name, tolerating("evict", Some(seconds)))));
    let tolerate = |path: &str, seconds: u32| {
        let mut tolerations = cluster.get(path)["spec"]["tolerations"].take();
        tolerations[0].set("tolerationSeconds", seconds);
        cluster.patch(path, json!({"spec": {"tolerations": tolerations}}));
    };
    cluster.patch(&node, json!({"spec": {"taints": [{"key": "evict", "effect": "NoExecute"}]}}));
    tolerate(&lengthened, 3600);
    tolerate(&shortened, 5);
    cluster.wait(&shortened, "is evicted", is_deleting);
    assert!(!is_deleting(&cluster.get(&lengthened)));

    cluster.patch(&node, json!({"spec": {"taints": [{"key": "other", "effect": "NoSchedule"}]}}));
    tolerate(&spared, 1);
    let witness = cluster.create(PODS, pod("witness", spec(json!({}), json!({"nodeName": "b1"}))));
    cluster.patch(&cluster.add_node("b1"), json!({"spec": {"taints": [{"key": "evict", "effect": "NoExecute"}]}}));
    cluster.wait(&witness, "is evicted", is_deleting);
    assert!(!is_deleting(&cluster.get(&spared)));
}

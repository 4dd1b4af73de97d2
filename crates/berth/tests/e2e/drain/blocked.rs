//! Whatever blocks a drain is named.

use berth_api::{HOSTNAME_LABEL, JsonExt};
use serde_json::json;

use super::{Drain, column, deploy, protect, two_nodes};
use crate::support::*;

#[test]
fn nothing_is_evicted_while_a_pod_needs_a_flag() {
    let (cluster, node) = two_nodes();
    deploy(&cluster, &node, "web", 1, json!({}));
    let volumes = json!([{"name": "scratch", "emptyDir": {}}]);
    cluster.create(PODS, pod("bare", spec(json!({}), json!({"nodeName": node, "volumes": volumes}))));
    let report = Drain::start(&cluster, &format!("{node} --dry-run")).ends_with(3);
    assert_eq!(column(&report["waiting"], "reason"), ["Unmanaged", "NotStarted"]);
    Drain::start(&cluster, &format!("{node} --dry-run=client --force --delete-emptydir-data")).ends_with(0);
    assert!(cluster.get(&format!("{NODES}/{node}"))["spec"]["unschedulable"].is_null());
    for (flags, reason) in [("--ignore-daemonsets", "Unmanaged"), ("--force", "LocalData")] {
        let report = Drain::start(&cluster, &format!("{node} {flags}")).ends_with(3);
        assert_eq!(
            (report["outcome"].text(), column(&report["waiting"], "reason")),
            ("Blocked", vec![reason, "NotStarted"])
        );
    }
    assert_eq!(cluster.homes("web", 1), [node.as_str()]);
    let report = Drain::start(&cluster, &format!("{node} --pod-selector app=web")).ends_with(0);
    assert_eq!(column(&report["left"], "name"), ["bare"]);
    let report = Drain::start(&cluster, &format!("{node} --force=true --delete-emptydir-data")).ends_with(0);
    assert_eq!(column(&report["gone"], "name"), ["bare"]);
}

#[test]
fn budgets_and_finalizers_hold_until_the_timeout() {
    let (cluster, node) = two_nodes();
    for (app, budgets) in [("lone", 1), ("twice", 2)] {
        deploy(&cluster, &node, app, 1, json!({}));
        (0..budgets).for_each(|_| drop(protect(&cluster, app, json!({"minAvailable": 1}))));
    }
    let (held, _) = cluster.run_pod("held", spec(json!({}), json!({"nodeName": node})));
    cluster.patch(&held, json!({"metadata": {"finalizers": ["example.com/keep"]}}));
    cluster.delete(&format!("{held}?gracePeriodSeconds=0"));
    // So that the outcome does not depend on how fast a write is.
    cluster.patch(&format!("{NODES}/{node}"), json!({"spec": {"unschedulable": true}}));
    let report = Drain::start(&cluster, &format!("{node} --timeout 2s")).ends_with(3);
    assert_eq!(report["outcome"], "TimedOut");
    assert_eq!(column(&report["waiting"], "reason"), ["Finalizers", "Budget", "OverlappingBudgets"]);
    assert!(report["waiting"][0]["message"].text().contains("example.com/keep"));
    let report =
        Drain::start(&cluster, &format!("{node} --disable-eviction --skip-wait-for-delete-timeout 1")).ends_with(0);
    assert_eq!((report["gone"].items().len(), column(&report["left"], "reason")), (2, vec!["Abandoned"]));
}

#[test]
fn a_dead_node_is_named_and_each_pod_keeps_its_own_grace_period() {
    let cluster = Cluster::control_plane();
    let node = cluster.add_node("a1");
    let paths = [("short", 70), ("long", 900)].map(|(name, seconds)| {
        cluster.create(
            PODS,
            pod(name, spec(json!({}), json!({"nodeName": "a1", "terminationGracePeriodSeconds": seconds}))),
        )
    });
    let mut drain = Drain::start(&cluster, "node/a1 --force");
    let graces = paths.each_ref().map(|path| cluster.wait(path, "is evicted", is_deleting)["metadata"].take());
    assert_eq!(graces.map(|metadata| metadata["deletionGracePeriodSeconds"].int()), [70, 900]);
    cluster
        .patch(&format!("{node}/status"), json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}));
    drain.await_line("waits for node a1, which does not answer");
    paths.iter().for_each(|path| drop(cluster.delete(&format!("{path}?gracePeriodSeconds=0"))));
    drain.ends_with(0);
}

#[test]
fn a_pod_that_keeps_coming_back_is_named() {
    let (cluster, node) = two_nodes();
    let stubborn = json!({"nodeSelector": {HOSTNAME_LABEL: node}, "tolerations": [{"operator": "Exists"}]});
    let mut set = workload("stubborn", 1, spec(json!({}), stubborn));
    // It stays until the test removes it, so its replacements arrive before it has gone.
    set["spec"]["template"]["metadata"].set("annotations", json!({"simulated.berth.dev/stop-after": "1h"}));
    set["spec"]["template"]["spec"].set("terminationGracePeriodSeconds", 3600);
    cluster.wait(&cluster.create(REPLICA_SETS, set), "is ready", |it| it["status"]["readyReplicas"] == 1);
    let mut drain = Drain::start(&cluster, &node);
    drain.await_line("keeps coming back");
    for pod in cluster.list(PODS).into_iter().filter(is_deleting) {
        // One that had not started yet goes by itself.
        cluster.call("DELETE", &format!("{PODS}/{}?gracePeriodSeconds=0", name_of(&pod)), &json!(null));
    }
    let waiting = drain.ends_with(3)["waiting"].take();
    assert_eq!(
        (column(&waiting, "reason"), column(&waiting, "owner")),
        (vec!["ComesBack"], vec!["ReplicaSet stubborn"])
    );
}

//! `berth drain --surge`.

use berth_api::JsonExt;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{Drain, deploy, fewest_ready, protect, two_nodes};
use crate::support::*;

#[track_caller]
fn assert_size(cluster: &Cluster, path: &str, replicas: i64) {
    let deployment = cluster.get(path);
    assert_eq!(
        (deployment["spec"]["replicas"].int(), &deployment["metadata"]["labels"]["berth.dev/surge"]),
        (replicas, &json!(null))
    );
}

/// A Deployment of one, on the only node that takes pods.
fn cornered() -> (Cluster, String, String) {
    let (cluster, node) = two_nodes();
    let path = deploy(&cluster, &node, "web", 1, json!({}));
    cluster.patch(&format!("{NODES}/{}", name_of(&cluster.list(NODES)[1])), json!({"spec": {"unschedulable": true}}));
    (cluster, node, path)
}

fn stuck_surge(cluster: &Cluster, node: &str) -> Drain {
    let mut drain = Drain::start(cluster, &format!("{node} --surge"));
    drain.await_line("0 of 1 ready elsewhere (0/2 nodes are available");
    drain
}

#[test]
fn one_replica_moves_without_downtime_under_any_budget() {
    for limits in [None, Some(json!({"minAvailable": 1})), Some(json!({"maxUnavailable": 0}))] {
        let (cluster, node) = two_nodes();
        let path = deploy(&cluster, &node, "web", 1, json!({"start-after": "300ms"}));
        limits.map(|limits| protect(&cluster, "web", limits));
        let drain = || {
            Drain::start(&cluster, &format!("{node} --surge")).ends_with(0);
            assert_ne!(cluster.homes("web", 1), [node.as_str()]);
        };
        assert_eq!(fewest_ready(&cluster, "web", drain), 1);
        assert_size(&cluster, &path, 1);
        assert!(!cluster.get(&path).to_string().contains("berth-client"), "the drain still owns a field");
    }
}

#[test]
fn the_deployment_is_put_back_after_a_signal_or_a_timeout() {
    let (cluster, node, path) = cornered();
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let drain = stuck_surge(&cluster, &node);
        kill_process(Pid::from_child(&drain.child), signal).unwrap();
        assert_eq!(drain.ends_with(128 + signal.as_raw())["outcome"], "Interrupted");
        assert_size(&cluster, &path, 1);
        until("the replacement is gone", || cluster.pods_of("web").len() == 1);
    }
    let report = Drain::start(&cluster, &format!("{node} --surge --timeout 2s")).ends_with(3);
    assert_eq!(report["waiting"][0]["reason"], "Replacement");
    assert_size(&cluster, &path, 1);
}

#[test]
fn the_next_drain_finishes_the_surge_of_one_that_was_killed() {
    let (cluster, node, path) = cornered();
    let mut killed = stuck_surge(&cluster, &node);
    killed.child.kill().unwrap();
    killed.child.wait().unwrap();
    assert_eq!(cluster.get(&path)["spec"]["replicas"], 2);
    cluster.patch(&format!("{NODES}/{}", name_of(&cluster.list(NODES)[1])), json!({"spec": {"unschedulable": false}}));
    Drain::start(&cluster, &format!("{node} --surge")).ends_with(0);
    assert_size(&cluster, &path, 1);
}

#[test]
fn a_size_that_someone_else_sets_meanwhile_is_kept() {
    let (cluster, node, path) = cornered();
    let drain = stuck_surge(&cluster, &node);
    cluster.patch(&path, json!({"spec": {"replicas": 5}}));
    drain.ends_with(0);
    assert_size(&cluster, &path, 5);
}

#[test]
fn a_drain_that_ends_leaves_the_surge_to_another_that_still_needs_it() {
    let (cluster, node, path) = cornered();
    let (first, second) = (stuck_surge(&cluster, &node), stuck_surge(&cluster, &node));
    for drain in [first, second] {
        kill_process(Pid::from_child(&drain.child), Signal::TERM).unwrap();
        drain.ends_with(128 + Signal::TERM.as_raw());
    }
    assert_size(&cluster, &path, 1);
}

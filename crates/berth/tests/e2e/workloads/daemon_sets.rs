//! DaemonSets and their ControllerRevisions.

use super::*;

const SETS: &str = "/apis/apps/v1/namespaces/default/daemonsets";

fn create(cluster: &Cluster, pod_spec: Value) -> String {
    let mut set = workload("agent", 0, spec(json!({"image": "app:1"}), pod_spec));
    set["spec"].unset("replicas");
    cluster.create(SETS, set)
}

#[test]
fn pods_follow_the_labels_and_taints_of_nodes() {
    let cluster = Cluster::control_plane();
    let [a1, a2, a3] = ["a1", "a2", "a3"].map(|name| cluster.add_node(name));
    let colour = |node: &str, colour: &str| cluster.patch(node, json!({"metadata": {"labels": {"colour": colour}}}));
    let path = create(&cluster, json!({"nodeSelector": {"colour": "blue"}, "terminationGracePeriodSeconds": 0}));
    cluster.patch(&a2, json!({"spec": {"unschedulable": true}}));
    for node in [&a1, &a2, &a3] {
        colour(node, "blue");
    }
    assert_eq!(cluster.homes("agent", 3), ["a1", "a2", "a3"]);

    colour(&a1, "green");
    cluster.patch(&a3, json!({"spec": {"taints": [{"key": "full", "effect": "NoSchedule"}]}}));
    wait_counts(&cluster, &path, json!({"desiredNumberScheduled": 1, "numberMisscheduled": 1, "numberUnavailable": 1}));
    assert_eq!(cluster.homes("agent", 2), ["a2", "a3"]);

    let failed = cluster.pods_of("agent").into_iter().find(|pod| pod["spec"]["nodeName"] == "a2").unwrap();
    end_pod(&cluster, name_of(&failed), 1);
    cluster.wait_gone(&format!("{PODS}/{}", name_of(&failed)));
    assert_eq!(cluster.homes("agent", 2), ["a2", "a3"]);
    assert!(cluster.wait_event("agent", "FailedDaemonPod").contains("on node a2"));
}

#[test]
fn a_broken_rollout_stops_at_one_node_and_its_rollback_restarts_no_other() {
    let cluster = simulated("3");
    let path = create(&cluster, json!({}));
    wait_counts(&cluster, &path, json!({"numberAvailable": 3}));
    let before = cluster.pods_of("agent");
    let stall = |after: Value| {
        let metadata = json!({"annotations": after});
        cluster.patch(&path, json!({"spec": {"template": {"metadata": metadata}}}))
    };
    stall(json!({"simulated.berth.dev/start-after": "1h"}));
    wait_counts(&cluster, &path, json!({"numberAvailable": 2, "updatedNumberScheduled": 1}));
    stall(Value::Null);
    wait_counts(&cluster, &path, json!({"numberAvailable": 3, "updatedNumberScheduled": 3}));
    let kept = cluster.pods_of("agent").into_iter().filter(|pod| before.iter().any(|old| name_of(old) == name_of(pod)));
    assert_eq!(kept.count(), 2);

    cluster.patch(&path, json!({"spec": {"updateStrategy": {"type": "OnDelete"}}}));
    set_image(&cluster, &path, "app:2");
    wait_counts(&cluster, &path, json!({"numberAvailable": 3, "updatedNumberScheduled": 0}));
    cluster.delete(&format!("{PODS}/{}", name_of(&cluster.pods_of("agent")[0])));
    wait_counts(&cluster, &path, json!({"numberAvailable": 3, "updatedNumberScheduled": 1}));
}

#[test]
fn kubectl_rolls_it() {
    let cluster = simulated("2");
    wait_counts(&cluster, &create(&cluster, json!({})), json!({"numberAvailable": 2}));
    roll_with_kubectl(&cluster, "daemonset", "agent");
}

#[test]
fn a_revision_may_be_replaced_by_hand() {
    let cluster = by_hand();
    let path = create(&cluster, json!({}));
    wait_counts(&cluster, &path, json!({"updatedNumberScheduled": 1}));
    let numbers = || cluster.list(REVISIONS).iter().map(|it| it["revision"].int()).collect::<Vec<_>>();
    let first = cluster.list(REVISIONS).remove(0);
    let labels = json!({"app": "agent", "controller-revision-hash": "copy"});
    let metadata = json!({"name": "a-copy", "labels": labels, "ownerReferences": first["metadata"]["ownerReferences"]});
    let copy = cluster.create(REVISIONS, json!({"metadata": metadata, "data": first["data"], "revision": 2}));
    cluster.delete(&format!("{REVISIONS}/{}", name_of(&first)));
    cluster.patch(&path, json!({"spec": {"minReadySeconds": 1}}));
    wait_counts(&cluster, &path, json!({"updatedNumberScheduled": 1}));
    assert_eq!((numbers(), cluster.pods_of("agent").len()), (vec![2], 1));
    set_image(&cluster, &path, "app:2");
    until("there is a third revision", || numbers() == [2, 3]);
    cluster.delete(&copy);
    assert_eq!(numbers(), [3]);
}

//! Rolling updates in which old pods stand in the way of new ones.

use super::*;

/// Replaces three replicas one by one, playing their nodes, and returns the zones that the new ones are in.
fn zones_after_a_rollout(cluster: &Cluster, spec: Value) -> String {
    let path = cluster.create(DEPLOYMENTS, workload("web", 3, spec));
    assert_eq!(zones(&cluster.homes("web", 3)), "abc");
    cluster.pods_of("web").iter().for_each(|pod| cluster.mark_ready(name_of(pod)));
    cluster.wait(&path, "is available", |it| it["status"]["availableReplicas"] == 3);
    cluster.patch(&path, json!({"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}}));
    let first = |what, test: fn(&Value) -> bool| until_some(what, || cluster.list(PODS).into_iter().find(test));
    for _ in 0..3 {
        let is_new = |pod: &Value| {
            pod["metadata"]["labels"]["version"] == "2" && pod["spec"]["nodeName"].is_string() && !is_ready(pod)
        };
        cluster.mark_ready(name_of(&first("a new pod is bound", is_new)));
        cluster.delete(&format!("{PODS}/{}?gracePeriodSeconds=0", name_of(&first("an old pod stops", is_deleting))));
    }
    zones(&cluster.homes("web", 3))
}

#[test]
fn old_pods_first_leave_a_zone_that_has_no_room_for_new_ones() {
    let cluster = cluster_of(&["a1", "b1", "c1"]);
    cluster.create(PODS, pod("load", asking("3", json!({"nodeName": "c1"}))));
    assert_eq!(zones_after_a_rollout(&cluster, asking("1", json!({}))), "abc");

    let apart = asking("1", required("podAntiAffinity", "web", HOSTNAME_LABEL));
    assert_eq!(zones_after_a_rollout(&cluster_of(&["a1", "a2", "b1", "c1"]), apart), "abc");
}

#[test]
fn a_wish_to_avoid_the_pods_that_are_being_replaced_gives_way_to_even_zones() {
    let mut term = json!({"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": HOSTNAME_LABEL});
    let wishes = json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "podAffinityTerm": term}]});
    term.set("maxSkew", 1);
    term.set("whenUnsatisfiable", "ScheduleAnyway");
    for rules in [json!({"affinity": {"podAntiAffinity": wishes}}), json!({"topologySpreadConstraints": [term]})] {
        let cluster = cluster_of(&["a1", "a2", "a3", "a4", "b1", "c1"]);
        assert_eq!(zones_after_a_rollout(&cluster, asking("1", rules)), "abc");
    }
}

#[test]
fn old_pods_stay_even_while_a_revision_for_one_zone_is_stuck() {
    let cluster = cluster_of(&["a1", "b1", "c1"]);
    let mut web = workload("web", 12, asking("100m", json!({})));
    web["spec"].set("strategy", json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}));
    let path = cluster.create(DEPLOYMENTS, web);
    cluster.homes("web", 12);
    cluster.pods_of("web").iter().for_each(|pod| cluster.mark_ready(name_of(pod)));
    cluster.wait(&path, "is available", |it| it["status"]["availableReplicas"] == 12);
    cluster.patch(&path, json!({"spec": {"template": {"spec": {"nodeSelector": {HOSTNAME_LABEL: "a1"}}}}}));
    cluster.homes("web", 13);
    cluster.patch(&path, json!({"spec": {"replicas": 9}}));
    assert_eq!(zones(&cluster.homes("web", 10)), "aaaabbbccc");
}

//! Workloads, garbage collection and namespaces, on nodes without agents.

use berth_api::{JsonExt, find_condition};
use serde_json::{Value, json};

use crate::support::*;

/// Plays the node until the Deployment has rolled out, checking the pods after each move.
fn roll_out(cluster: &Cluster, path: &str, check: impl Fn(&[Value])) {
    until("the rollout is complete", || {
        let pods = cluster.pods_of("web");
        check(&pods);
        pods.iter()
            .find(|pod| !is_ready(pod) && pod["spec"]["nodeName"].is_string())
            .inspect(|pod| cluster.mark_ready(name_of(pod)));
        let Value::Object(deployment) = cluster.get(path) else { return false };
        let (status, wanted) = (&deployment["status"], &deployment["spec"]["replicas"]);
        status["observedGeneration"] == deployment["metadata"]["generation"]
            && ["replicas", "updatedReplicas", "availableReplicas"].iter().all(|field| status[field] == *wanted)
    });
}

fn set_version(cluster: &Cluster, path: &str, version: Option<&str>) {
    cluster.patch(path, json!({"spec": {"template": {"metadata": {"annotations": {"version": version}}}}}));
}

#[test]
fn a_rolling_update_keeps_within_its_bounds_and_a_rollback_reuses_the_old_set() {
    let cluster = Cluster::control_plane();
    cluster.add_node("a1");
    let path = cluster.create(DEPLOYMENTS, workload("web", 8, plain_spec()));
    roll_out(&cluster, &path, |_| ());
    for (version, revision) in [(Some("2"), "2"), (None, "3")] {
        set_version(&cluster, &path, version);
        roll_out(&cluster, &path, |pods| {
            assert!(pods.len() <= 10, "{} pods", pods.len());
            assert!(pods.iter().filter(|pod| is_ready(pod)).count() >= 6);
        });
        assert_eq!(cluster.get(&path)["metadata"]["annotations"]["deployment.kubernetes.io/revision"], revision);
    }
    assert_eq!(cluster.list(REPLICA_SETS).len(), 2);
}

#[test]
fn recreate_waits_until_the_old_pods_are_gone() {
    let cluster = Cluster::control_plane();
    cluster.add_node("a1");
    let mut deployment = workload("web", 1, plain_spec());
    deployment["spec"].set("strategy", json!({"type": "Recreate"}));
    let path = cluster.create(DEPLOYMENTS, deployment);
    roll_out(&cluster, &path, |_| ());
    let old = format!("{PODS}/{}", name_of(&cluster.pods_of("web")[0]));
    set_version(&cluster, &path, Some("2"));
    cluster.wait(&path, "counts no pods", |deployment| deployment["status"]["replicas"].is_null());
    assert_eq!(cluster.list(REPLICA_SETS).len(), 1);
    cluster.delete(&format!("{old}?gracePeriodSeconds=0"));
    roll_out(&cluster, &path, |_| ());
}

#[test]
fn a_stalled_rollout_says_why() {
    let cluster = Cluster::control_plane();
    let mut deployment = workload("web", 2, spec(json!({}), json!({"serviceAccountName": "missing"})));
    deployment["spec"].set("progressDeadlineSeconds", 1);
    let path = cluster.create(DEPLOYMENTS, deployment);
    cluster.wait(&path, "times out and names the field", |it| {
        find_condition(&it["status"], "Progressing")["status"] == "False"
            && find_condition(&it["status"], "ReplicaFailure")["message"].text().contains("spec.serviceAccountName")
    });
    cluster.create("/api/v1/namespaces/default/serviceaccounts", named("missing"));
    cluster.wait(&path, "recovers", |it| {
        it["status"]["replicas"] == 2 && find_condition(&it["status"], "ReplicaFailure").is_null()
    });
}

#[test]
fn a_replica_set_adopts_and_releases_by_label() {
    let cluster = Cluster::control_plane();
    let stray = cluster.create(PODS, pod("web", plain_spec()));
    cluster.create(REPLICA_SETS, workload("web", 1, plain_spec()));
    cluster.wait(&stray, "is adopted", |pod| pod["metadata"]["ownerReferences"][0]["kind"] == "ReplicaSet");
    cluster.patch(&stray, json!({"metadata": {"labels": {"app": "other"}}}));
    cluster.wait(&stray, "is released", |pod| pod["metadata"]["ownerReferences"].is_null());
    until("it is replaced", || cluster.pods_of("web").len() == 1);
}

#[test]
fn deletion_follows_its_propagation_policy() {
    let cluster = Cluster::control_plane();
    let [background, orphan, foreground] = ["background", "orphan", "foreground"].map(|name| {
        let path = cluster.create(DEPLOYMENTS, workload(name, 1, plain_spec()));
        (path, until_some("it has a pod", || Some(format!("{PODS}/{}", name_of(cluster.pods_of(name).first()?)))))
    });
    cluster.delete(&format!("{}?propagationPolicy=Orphan", orphan.0));
    cluster.wait_gone(&orphan.0);
    cluster.delete(&background.0);
    cluster.wait_gone(&background.1);

    cluster.patch(&foreground.1, json!({"metadata": {"finalizers": ["example.test/hold"]}}));
    cluster.delete(&format!("{}?propagationPolicy=Foreground", foreground.0));
    cluster.wait(&foreground.1, "is being deleted", is_deleting);
    assert!(cluster.exists(&foreground.0));
    cluster.patch(&foreground.1, json!({"metadata": {"finalizers": null}}));
    cluster.wait_gone(&foreground.0);
    assert!(cluster.exists(&orphan.1));
}

#[test]
fn a_deleted_namespace_takes_nothing_new_and_names_what_holds_it() {
    let cluster = Cluster::control_plane();
    let namespace = cluster.create(NAMESPACES, named("team"));
    cluster.wait(&format!("{namespace}/serviceaccounts/default"), "exists", |_| true);
    let held = json!({"metadata": {"name": "held", "finalizers": ["example.test/hold"]}});
    let held = cluster.create(&format!("{namespace}/configmaps"), held);
    cluster.delete(&namespace);
    assert_eq!(cluster.call("POST", &format!("{namespace}/configmaps"), &named("late")).0, 403);
    cluster.wait(&namespace, "names the finalizer", |it| it["status"].to_string().contains("example.test/hold"));
    cluster.patch(&held, json!({"metadata": {"finalizers": null}}));
    cluster.wait_gone(&namespace);
    assert!(cluster.list(&format!("{namespace}/serviceaccounts")).is_empty());
}

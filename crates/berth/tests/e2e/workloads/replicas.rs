//! What Kubernetes' conformance tests ask of Deployments and ReplicationControllers, beyond `controllers.rs`.

use super::*;

#[test]
fn a_stalled_rollout_scales_in_proportion_and_rolls_over() {
    let cluster = simulated("1");
    let mut web = workload("web", 10, plain_spec());
    web["spec"].set("strategy", json!({"rollingUpdate": {"maxSurge": 3, "maxUnavailable": 2}}));
    web["spec"].set("revisionHistoryLimit", 0);
    let path = cluster.create(DEPLOYMENTS, web);
    let sizes = |wanted: &[i64]| {
        until(&format!("the sets have {wanted:?}"), || {
            let mut sizes: Vec<_> =
                cluster.list(REPLICA_SETS).iter().map(|set| set["spec"]["replicas"].int()).collect();
            sizes.sort();
            sizes == wanted
        });
    };
    let start_after = |time: &str| {
        let metadata = json!({"annotations": {"simulated.berth.dev/start-after": time}});
        cluster.patch(&path, json!({"spec": {"template": {"metadata": metadata}}}));
    };
    wait_counts(&cluster, &path, json!({"availableReplicas": 10}));
    start_after("1h");
    sizes(&[5, 8]);

    // The shares hold also if one set is resized before the other.
    let admission = "/apis/admissionregistration.k8s.io/v1/validatingadmission";
    let rule =
        json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["replicasets"]});
    let validations = json!([{"expression": "oldObject.spec.replicas != 5"}]);
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": validations});
    cluster.create(&format!("{admission}policies"), json!({"metadata": {"name": "hold"}, "spec": policy}));
    let binding = json!({"metadata": {"name": "hold"}, "spec": {"policyName": "hold", "validationActions": ["Deny"]}});
    let binding = cluster.create(&format!("{admission}policybindings"), binding);
    cluster.patch(&format!("{path}/scale"), json!({"spec": {"replicas": 30}}));
    until("a second try is refused", || cluster.log().matches("cannot write").count() > 1);
    sizes(&[5, 20]);
    cluster.delete(&binding);
    sizes(&[13, 20]);
    cluster.patch(&path, json!({"spec": {"replicas": 3}}));
    start_after("0s");
    sizes(&[3]);
}

#[test]
fn a_replication_controller_adopts_releases_and_reports_a_full_quota() {
    let cluster = Cluster::control_plane();
    let stray = cluster.create(PODS, pod("web", plain_spec()));
    let quota = json!({"metadata": {"name": "pods"}, "spec": {"hard": {"pods": "2"}}});
    let quota = cluster.create("/api/v1/namespaces/default/resourcequotas", quota);
    cluster.wait(&quota, "is counted", |it| it["status"]["used"]["pods"] == "1");
    let mut controller = workload("web", 3, plain_spec());
    controller["spec"].unset("selector");
    let path = cluster.create("/api/v1/namespaces/default/replicationcontrollers", controller);
    wait_reason(&cluster, &path, "ReplicaFailure", "FailedCreate");
    assert_eq!(cluster.get(&stray)["metadata"]["ownerReferences"][0]["kind"], "ReplicationController");
    cluster.patch(&format!("{path}/scale"), json!({"spec": {"replicas": 2}}));
    cluster.wait(&path, "is content", |it| it["status"]["conditions"].is_null() && it["status"]["replicas"] == 2);
    cluster.patch(&stray, json!({"metadata": {"labels": {"app": "other"}}}));
    cluster.wait(&stray, "is released", |it| it["metadata"]["ownerReferences"].is_null());
}

//! StatefulSets.

use super::*;

const SETS: &str = "/apis/apps/v1/namespaces/default/statefulsets";
const CLAIMS: &str = "/api/v1/namespaces/default/persistentvolumeclaims";

fn set(replicas: u32, fields: Value) -> Value {
    let mut set = workload("db", replicas, spec(json!({"image": "app:1"}), json!({})));
    fields.entries().for_each(|(name, value)| set["spec"].set(name, value.clone()));
    set
}

fn names(cluster: &Cluster, collection: &str) -> Vec<String> {
    cluster.list(collection).iter().filter(|it| !is_deleting(it)).map(|it| name_of(it).to_owned()).collect()
}

#[test]
fn pods_come_and_go_in_order_and_a_failed_one_is_replaced() {
    let cluster = by_hand();
    cluster.create(PODS, json!({"metadata": {"name": "db-x", "labels": {"app": "db"}}, "spec": plain_spec()}));
    let path = cluster.create(SETS, set(3, json!({"serviceName": "peers", "ordinals": {"start": 5}})));
    for ready in 0..3 {
        wait_counts(&cluster, &path, json!({"replicas": ready + 1, "readyReplicas": ready}));
        assert_eq!(cluster.homes("db", ready + 2).len(), cluster.list(PODS).len());
        cluster.mark_ready(&format!("db-{}", ready + 5));
    }
    let status = wait_counts(&cluster, &path, json!({"availableReplicas": 3, "currentReplicas": 3}))["status"].take();
    let pod = cluster.get(&format!("{PODS}/db-6"));
    assert_eq!([&pod["spec"]["hostname"], &pod["spec"]["subdomain"]], ["db-6", "peers"]);
    assert_eq!(
        [label(&pod, "statefulset.kubernetes.io/pod-name"), label(&pod, "apps.kubernetes.io/pod-index")],
        ["db-6", "6"]
    );
    assert_eq!(label(&pod, "controller-revision-hash"), status["updateRevision"]);

    end_pod(&cluster, "db-6", 1);
    cluster.wait(&format!("{PODS}/db-6"), "is new", |it| it["metadata"]["uid"] != pod["metadata"]["uid"]);
    cluster.wait_event("db", "RecreatingFailedPod");
    cluster.patch(&path, json!({"spec": {"replicas": 2}}));
    wait_counts(&cluster, &path, json!({"replicas": 3, "readyReplicas": 2}));
    assert_eq!(names(&cluster, PODS), ["db-5", "db-6", "db-7", "db-x"]);

    cluster.homes("db", 4);
    cluster.mark_ready("db-6");
    cluster.patch(&path, json!({"spec": {"replicas": 1}}));
    wait_counts(&cluster, &path, json!({"replicas": 3, "readyReplicas": 2}));
    release_pod(&cluster, "db-7");
    release_pod(&cluster, "db-6");
    wait_counts(&cluster, &path, json!({"replicas": 1}));
    assert!(cluster.get(&format!("{PODS}/db-x"))["metadata"]["ownerReferences"].is_null());
}

#[test]
fn claims_follow_the_retention_policy() {
    let cluster = Cluster::control_plane();
    let claim = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": "", "resources": {"requests": {"storage": "1Gi"}}});
    let templates = json!([{"metadata": {"name": "data"}, "spec": claim}]);
    let path =
        cluster.create(SETS, set(4, json!({"podManagementPolicy": "Parallel", "volumeClaimTemplates": templates})));
    let change = |replicas: u32, scaled: &str, deleted: &str| {
        let policy = json!({"whenScaled": scaled, "whenDeleted": deleted});
        cluster.patch(&path, json!({"spec": {"replicas": replicas, "persistentVolumeClaimRetentionPolicy": policy}}));
        wait_counts(&cluster, &path, json!({"replicas": replicas}));
    };
    let owners = |ordinal: u32, count: usize| {
        let has_them = |it: &Value| it["metadata"]["ownerReferences"].items().len() == count;
        cluster.wait(&format!("{CLAIMS}/data-db-{ordinal}"), "has its owners", has_them)
    };
    change(4, "Retain", "Delete");
    let volume = cluster.get(&format!("{PODS}/db-3"))["spec"]["volumes"][0].take();
    assert_eq!(volume, json!({"name": "data", "persistentVolumeClaim": {"claimName": "data-db-3"}}));
    assert_eq!(label(&owners(3, 1), "app"), "db");
    change(3, "Retain", "Delete");
    change(2, "Delete", "Retain");
    cluster.wait_gone(&format!("{CLAIMS}/data-db-2"));
    owners(3, 0);
    change(2, "Retain", "Delete");
    for ordinal in 0..2 {
        owners(ordinal, 1);
    }
    cluster.delete(&path);
    until("only the retained claim is left", || names(&cluster, CLAIMS) == ["data-db-3"]);
}

#[test]
fn a_rollout_keeps_to_its_partition_and_strategy() {
    let cluster = simulated("1");
    let path = cluster.create(SETS, set(3, json!({"updateStrategy": {"rollingUpdate": {"partition": 2}}})));
    let images = || cluster.pods_of("db").iter().map(|pod| image_of(pod).to_owned()).collect::<Vec<_>>();
    let replace_first = || {
        let old = cluster.delete(&format!("{PODS}/db-0"))["metadata"]["uid"].take();
        cluster.wait(&format!("{PODS}/db-0"), "is new", |it| it["metadata"]["uid"] != old && is_ready(it));
    };
    wait_counts(&cluster, &path, json!({"readyReplicas": 3}));
    set_image(&cluster, &path, "app:2");
    wait_counts(&cluster, &path, json!({"readyReplicas": 3, "updatedReplicas": 1, "currentReplicas": 2}));
    replace_first();
    assert_eq!(images(), ["app:1", "app:1", "app:2"]);

    cluster.patch(&path, json!({"spec": {"updateStrategy": {"type": "OnDelete", "rollingUpdate": null}}}));
    replace_first();
    wait_counts(&cluster, &path, json!({"readyReplicas": 3, "updatedReplicas": 2}));
    assert_eq!(images(), ["app:2", "app:1", "app:2"]);

    cluster.patch(&path, json!({"spec": {"updateStrategy": {"type": "RollingUpdate"}, "revisionHistoryLimit": 0}}));
    let done = wait_counts(&cluster, &path, json!({"readyReplicas": 3, "currentReplicas": 3}));
    until("one revision is left", || names(&cluster, REVISIONS) == [done["status"]["currentRevision"].text()]);
}

#[test]
fn a_set_made_anew_adopts_its_pods_and_history_and_kubectl_rolls_it() {
    let cluster = simulated("1");
    let path = cluster.create(SETS, set(2, json!({})));
    wait_counts(&cluster, &path, json!({"readyReplicas": 2}));
    let uids = || cluster.pods_of("db").iter().map(|pod| pod["metadata"]["uid"].clone()).collect::<Vec<_>>();
    let before = uids();
    cluster.delete(&format!("{path}?propagationPolicy=Orphan"));
    cluster.wait_gone(&path);
    cluster.create(SETS, set(2, json!({})));
    wait_counts(&cluster, &path, json!({"readyReplicas": 2, "updatedReplicas": 2}));
    assert_eq!((uids(), cluster.list(REVISIONS).len()), (before, 1));
    roll_with_kubectl(&cluster, "statefulset", "db");
}

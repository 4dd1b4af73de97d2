//! How volumes bear on where pods go.

use super::*;

fn add_user(api: &Api, name: &str, claims: &[&str], more: Value) -> String {
    api.create(PODS, pod(name, spec(json!({}), merged(json!({"volumes": claimed(claims)}), more))))
}

#[test]
fn a_pod_goes_where_its_volumes_are() {
    let cluster = Cluster::control_plane();
    let nodes = ["a1", "b1", "c1"].map(|node| cluster.add_node(node));
    let user = add_user(&cluster, "pinned", &["pinned"], json!({}));
    wait_rejected(&cluster, &user, r#"0/3 nodes are available: persistentvolumeclaim "pinned" not found."#);
    add_claim(&cluster, "pinned", "1Gi", of_class(""));
    wait_rejected(&cluster, &user, "pod has unbound immediate PersistentVolumeClaims");
    cluster.patch(&nodes[2], json!({"spec": {"unschedulable": true}}));
    add_volume(&cluster, "pinned", "1Gi", json!({"nodeAffinity": on_node("c1")}));
    wait_rejected(&cluster, &user, "2 node(s) didn't match PersistentVolume's node affinity");
    cluster.patch(&nodes[2], json!({"spec": {"unschedulable": false}}));
    assert_eq!(cluster.homes("pinned", 1), ["c1"]);

    let zonal = add_volume(&cluster, "zonal", "1Gi", json!({}));
    cluster.patch(&zonal, json!({"metadata": {"labels": {berth_api::ZONE_LABEL: "x__y"}}}));
    add_claim(&cluster, "zonal", "1Gi", of_class(""));
    wait_rejected(
        &cluster,
        &add_user(&cluster, "zonal", &["zonal"], json!({})),
        "3 node(s) had no available volume zone",
    );
    cluster.patch(&zonal, json!({"metadata": {"labels": {berth_api::ZONE_LABEL: "x__b"}}}));
    assert_eq!(cluster.homes("zonal", 1), ["b1"]);

    // Only b1 has a volume for each of the two claims.
    add_class(&cluster, "disks", json!({"provisioner": "kubernetes.io/no-provisioner"}));
    let add_disk = |name, size, node| {
        add_volume(&cluster, name, size, merged(of_class("disks"), json!({"nodeAffinity": on_node(node)})))
    };
    let (spare, large) = (add_disk("a-large", "5Gi", "a1"), add_disk("b-large", "5Gi", "b1"));
    let [data, log] =
        [("data", "4Gi"), ("log", "1Gi")].map(|(name, size)| add_claim(&cluster, name, size, of_class("disks")));
    let user = add_user(&cluster, "local", &["log", "data"], json!({}));
    wait_rejected(&cluster, &user, "3 node(s) didn't find available persistent volumes to bind");
    let small = add_disk("b-small", "1Gi", "b1");
    assert_eq!(cluster.homes("local", 1), ["b1"]);
    assert_eq!([volume_of(&cluster, &data), volume_of(&cluster, &log)], [large, small]);
    assert_eq!(cluster.get(&spare)["status"]["phase"], "Available");
}

#[test]
fn a_claim_for_one_pod_has_one_at_a_time() {
    let cluster = Cluster::control_plane();
    cluster.add_node("a1");
    add_claim(&cluster, "sole", "1Gi", json!({"accessModes": ["ReadWriteOncePod"]}));
    let first = add_user(&cluster, "first", &["sole"], json!({}));
    cluster.homes("first", 1);
    let second = add_user(&cluster, "second", &["sole"], json!({}));
    wait_rejected(&cluster, &second, "ReadWriteOncePod access mode already in-use by another pod");
    cluster.delete(&format!("{first}?gracePeriodSeconds=0"));
    cluster.homes("second", 1);
    add_user(&cluster, "urgent", &["sole"], json!({"priorityClassName": "system-cluster-critical"}));
    cluster.wait(&second, "is preempted", is_deleting);
}

#[test]
fn room_is_held_while_another_provisioner_works() {
    let cluster = Cluster::control_plane();
    cluster.add_node("a1");
    add_class(&cluster, "slow", json!({"provisioner": "example.com/slow"}));
    let claim = add_claim(&cluster, "slow", "1Gi", of_class("slow"));
    let large = |volumes| spec(json!({"resources": {"requests": {"cpu": "3"}}}), json!({"volumes": volumes}));
    let user = cluster.create(PODS, pod("user", large(claimed(&["slow"]))));
    cluster
        .wait(&claim, "has a node", |it| it["metadata"]["annotations"]["volume.kubernetes.io/selected-node"] == "a1");
    wait_rejected(&cluster, &cluster.create(PODS, pod("other", large(json!([])))), "Insufficient cpu");
    assert!(cluster.get(&user)["spec"]["nodeName"].is_null());
    cluster.delete(&claim);
    assert_eq!(cluster.homes("other", 1), ["a1"]);
}

#[test]
fn replicas_with_ephemeral_claims_spread_over_the_allowed_zones() {
    let cluster = Cluster::start(&["--simulated-nodes", "6", "--zones", "3"]);
    let zone_of =
        |node: &str| cluster.get(&format!("{NODES}/{node}"))["metadata"]["labels"][berth_api::ZONE_LABEL].take();
    let mut zones: Vec<_> = cluster.list(NODES).iter().map(|node| zone_of(name_of(node)).text().to_owned()).collect();
    zones.sort();
    zones.dedup();
    let allowed = json!([{"matchLabelExpressions": [{"key": berth_api::ZONE_LABEL, "values": zones[1..]}]}]);
    add_class(&cluster, "zonal", json!({"allowedTopologies": allowed}));
    let template = json!({"metadata": {"labels": {"use": "cache"}}, "spec": claim_spec("1Gi", of_class("zonal"))});
    let volumes = json!({"volumes": [{"name": "cache", "ephemeral": {"volumeClaimTemplate": template}}]});
    let deployment = cluster.create(DEPLOYMENTS, workload("web", 8, spec(json!({}), volumes)));
    let homes = cluster.homes("web", 8);
    let count = |zone: &String| homes.iter().filter(|node| zone_of(node) == **zone).count();
    assert_eq!(zones.iter().map(count).collect::<Vec<_>>(), [0, 4, 4]);
    for pod in cluster.pods_of("web") {
        let volume = cluster.get(&volume_of(&cluster, &format!("{CLAIMS}/{}-cache", name_of(&pod))));
        assert_eq!(volume["spec"]["csi"]["volumeAttributes"]["node"], pod["spec"]["nodeName"]);
    }
    assert_eq!(cluster.list(&format!("{CLAIMS}?labelSelector=use=cache")).len(), 8);
    cluster.delete(&format!("{deployment}?propagationPolicy=Foreground"));
    cluster.wait_gone(&deployment);
    until("the claims and volumes are gone", || cluster.list(CLAIMS).is_empty() && cluster.list(VOLUMES).is_empty());
}

//! Binding, reclaiming and provisioning, with no node agent.

use super::*;

#[test]
fn a_claim_takes_the_smallest_volume_that_suits_it() {
    let cluster = Cluster::control_plane();
    let [large, small, picked] = [("large", "9Gi"), ("small", "2Gi"), ("picked", "8Gi")]
        .map(|(name, size)| add_volume(&cluster, name, size, json!({})));
    add_volume(&cluster, "tiny", "1Mi", json!({}));
    add_volume(&cluster, "classy", "1Gi", of_class("other"));
    add_volume(&cluster, "raw", "1Gi", json!({"volumeMode": "Block"}));
    add_volume(&cluster, "read-only", "1Gi", json!({"accessModes": ["ReadOnlyMany"]}));
    let kept = add_volume(&cluster, "kept", "1Gi", json!({"claimRef": {"namespace": "default", "name": "heir"}}));
    let take = |name, more| add_claim(&cluster, name, "1Gi", merged(of_class(""), more));

    let first = take("first", json!({}));
    assert_eq!(volume_of(&cluster, &first), small);
    let (claim, volume) = (cluster.get(&first), cluster.get(&small));
    assert_eq!(
        claim["status"],
        json!({"phase": "Bound", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "2Gi"}})
    );
    assert_eq!(claim["metadata"]["annotations"]["pv.kubernetes.io/bind-completed"], "yes");
    assert_eq!(
        (&volume["spec"]["claimRef"]["uid"], volume["status"]["phase"].text()),
        (&claim["metadata"]["uid"], "Bound")
    );
    assert_eq!(volume_of(&cluster, &take("choosy", json!({"selector": {"matchLabels": {"name": "large"}}}))), large);
    assert_eq!(volume_of(&cluster, &take("named", json!({"volumeName": "picked"}))), picked);
    assert_eq!(volume_of(&cluster, &take("heir", json!({}))), kept);
    take("greedy", json!({"volumeName": "tiny"}));
    wait_told(&cluster, "greedy", "VolumeMismatch", "too small");
    take("rival", json!({"volumeName": "small"}));
    wait_told(&cluster, "rival", "FailedBinding", "already bound");

    // A retained volume is offered again only once its claimRef is cleared.
    cluster.delete(&format!("{CLAIMS}/rival"));
    let late = take("late", json!({}));
    cluster.delete(&first);
    wait_phase(&cluster, &small, "Released");
    wait_told(&cluster, "late", "FailedBinding", "no persistent volumes available");
    cluster.patch(&small, json!({"spec": {"claimRef": null, "persistentVolumeReclaimPolicy": "Delete"}}));
    assert_eq!(volume_of(&cluster, &late), small);
    cluster.delete(&late);
    assert!(
        wait_phase(&cluster, &small, "Failed")["status"]["message"].text().contains("persistentVolumeReclaimPolicy")
    );

    // What others write in a status stays.
    let condition = json!([{"type": "Checked", "status": "True"}]);
    cluster.patch(&format!("{CLAIMS}/choosy/status"), json!({"status": {"conditions": condition}}));
    cluster.patch(&format!("{large}/status"), json!({"status": {"reason": "Checked"}}));
    cluster.delete(&large);
    assert_eq!(cluster.get(&large)["status"]["reason"], "Checked");
    cluster.patch(&large, json!({"metadata": {"finalizers": null}}));
    assert_eq!(wait_phase(&cluster, &format!("{CLAIMS}/choosy"), "Lost")["status"]["conditions"][0]["type"], "Checked");
}

#[test]
fn claims_that_come_together_each_get_their_own_volume() {
    let cluster = Cluster::control_plane();
    let claims: Vec<_> = (0..12).map(|index| add_claim(&cluster, &format!("c{index}"), "1Gi", of_class(""))).collect();
    let mut volumes: Vec<_> =
        (0..12).map(|index| add_volume(&cluster, &format!("v{index}"), "1Gi", json!({}))).collect();
    let mut taken: Vec<_> = claims.iter().map(|claim| volume_of(&cluster, claim)).collect();
    taken.sort();
    volumes.sort();
    assert_eq!(taken, volumes);
}

#[test]
fn the_default_class_can_be_replaced_and_reaches_older_claims() {
    let (mut cluster, standard) = (Cluster::control_plane(), format!("{CLASSES}/standard"));
    let marked = |mark| json!({"annotations": {"storageclass.kubernetes.io/is-default-class": mark}});
    cluster.wait(&standard, "is built in", |class| class["provisioner"] == BUILT_IN);
    assert_eq!(cluster.get(&add_claim(&cluster, "usual", "1Gi", json!({})))["spec"]["storageClassName"], "standard");
    wait_told(&cluster, "usual", "WaitForFirstConsumer", "first consumer");
    cluster.patch(&standard, json!({"metadata": marked("false")}));
    cluster.restart();
    let claim = add_claim(&cluster, "early", "1Gi", json!({}));
    wait_told(&cluster, "early", "FailedBinding", "no storage class is set");

    cluster.delete(&standard);
    cluster.create(
        CLASSES,
        json!({"metadata": merged(marked("true"), json!({"name": "standard"})), "provisioner": "example.com/disks"}),
    );
    wait_told(&cluster, "early", "ExternalProvisioning", "example.com/disks");
    let metadata = cluster.get(&claim)["metadata"].take();
    assert_eq!(metadata["annotations"]["volume.kubernetes.io/storage-provisioner"], "example.com/disks");
    // What that provisioner would do.
    let spec = json!({
        "claimRef": {"namespace": "default", "name": "early", "uid": metadata["uid"]}, "storageClassName": "standard",
        "hostPath": null, "csi": {"driver": "example.com", "volumeHandle": "1"}, "persistentVolumeReclaimPolicy": "Delete",
    });
    let volume = add_volume(&cluster, "made", "1Gi", spec);
    assert_eq!(volume_of(&cluster, &claim), volume);
    cluster.delete(&claim);
    assert!(!is_deleting(&wait_phase(&cluster, &volume, "Released")));
}

#[test]
fn the_provisioner_honours_its_class_or_says_why_not() {
    let cluster = Cluster::control_plane();
    let zones = json!([{"matchLabelExpressions": [{"key": berth_api::ZONE_LABEL, "values": ["b", "c"]}]}]);
    let class = json!({"volumeBindingMode": "Immediate", "allowedTopologies": zones, "parameters": {"fsType": "xfs"}});
    add_class(&cluster, "zonal", class);
    cluster.add_node("a1");
    let first = add_claim(&cluster, "first", "10Mi", of_class("zonal"));
    wait_told(&cluster, "first", "ProvisioningFailed", "allowedTopologies");
    for node in ["b1", "b2", "c1"] {
        cluster.add_node(node);
    }
    let [second, third] = ["second", "third"].map(|name| {
        let claim = add_claim(&cluster, name, "1Gi", of_class("zonal"));
        cluster.get(&volume_of(&cluster, &claim))["spec"].take()
    });
    let volume = volume_of(&cluster, &first);
    let spec = cluster.get(&volume)["spec"].take();
    assert_eq!([&spec["csi"]["fsType"], &spec["capacity"]["storage"]], ["xfs", "300Mi"]);
    assert_eq!([&spec, &second, &third].map(|spec| spec["csi"]["volumeAttributes"]["node"].text()), ["b1", "c1", "b2"]);
    cluster.delete(&first);
    cluster.wait_gone(&volume);

    add_class(&cluster, "growing", json!({"volumeBindingMode": "Immediate", "allowVolumeExpansion": true}));
    let growing = add_claim(&cluster, "growing", "1Gi", of_class("growing"));
    volume_of(&cluster, &growing);
    cluster.patch(&growing, json!({"spec": {"resources": {"requests": {"storage": "2Gi"}}}}));
    cluster.wait(&growing, "has grown", |claim| claim["status"]["capacity"]["storage"] == "2Gi");

    let faults = [
        ("typo", json!({"parameters": {"size": "big"}}), json!({}), "parameters.size"),
        ("ntfs", json!({"parameters": {"fsType": "ntfs"}}), json!({}), "parameters.fsType"),
        ("options", json!({"mountOptions": ["noatime"]}), json!({}), "mountOptions"),
        ("block", json!({}), json!({"volumeMode": "Block"}), "spec.volumeMode"),
        (
            "clone",
            json!({}),
            json!({"dataSource": {"kind": "PersistentVolumeClaim", "name": "second"}}),
            "spec.dataSource",
        ),
    ];
    for (name, class, claim, field) in faults {
        add_class(&cluster, name, class);
        add_claim(&cluster, name, "1Gi", merged(of_class(name), claim));
        wait_told(&cluster, name, "ProvisioningFailed", field);
    }
    let pod =
        cluster.create(PODS, pod("user", crate::support::spec(json!({}), json!({"volumes": claimed(&["typo"])}))));
    wait_rejected(&cluster, &pod, "parameters.size");
}

#[test]
fn protection_comes_back_after_an_update_drops_it() {
    let cluster = Cluster::control_plane();
    let volume = add_volume(&cluster, "disk", "1Gi", of_class("manual"));
    let claim = add_claim(&cluster, "data", "1Gi", of_class("manual"));
    volume_of(&cluster, &claim);
    for (path, finalizer) in [(&volume, "kubernetes.io/pv-protection"), (&claim, "kubernetes.io/pvc-protection")] {
        cluster.patch(path, json!({"metadata": {"finalizers": ["example.com/own"]}}));
        let expected = json!(["example.com/own", finalizer]);
        cluster.wait(path, "is protected again", |object| object["metadata"]["finalizers"] == expected);
    }
}

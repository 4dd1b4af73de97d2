//! Claimed volumes.

use std::os::unix::fs::MetadataExt;

use super::*;

#[test]
fn data_outlives_pods_and_berth_until_it_is_reclaimed() {
    let Some(mut cluster) = Cluster::with_shell() else { return };
    add_class(&cluster, "lasting", json!({"reclaimPolicy": "Retain"}));
    let claims =
        [add_claim(&cluster, "data", "1Gi", json!({})), add_claim(&cluster, "kept", "1Gi", of_class("lasting"))];
    let text = "umask 077; echo more >>/data/log; touch /kept/file; wc -l </data/log; stat -c '%a %g' /data/log";
    let visit = |cluster: &Cluster, context: Value| {
        let pod =
            start(cluster, "db", text, claimed(&["data", "kept"]), json!({}), json!({"securityContext": context}));
        let output = output_of(cluster, &pod);
        assert_all_goes(cluster);
        cluster.wait_gone(&pod);
        output
    };
    assert_eq!(visit(&cluster, json!({})), ["1", "600 0"]);
    cluster.restart();
    assert_eq!(visit(&cluster, json!({"fsGroup": 7, "runAsUser": 1000})), ["2", "660 7"]);
    down_and_up(&mut cluster);
    let volumes = claims.each_ref().map(|claim| volume_of(&cluster, claim));
    let [data, kept] =
        volumes.each_ref().map(|path| folder(&cluster, "persistent").join(path.rsplit('/').next().unwrap()));
    std::os::unix::fs::chown(data.join("data/log"), None, Some(8)).unwrap();
    assert_eq!(visit(&cluster, json!({"fsGroup": 7, "fsGroupChangePolicy": "OnRootMismatch"})), ["3", "660 8"]);

    cluster.delete(CLAIMS);
    cluster.wait_gone(&volumes[0]);
    assert!(!data.exists());
    wait_phase(&cluster, &volumes[1], "Released");
    cluster.delete(&volumes[1]);
    cluster.wait_gone(&volumes[1]);
    assert!(kept.join("data/file").exists());
}

#[test]
fn a_filesystem_has_its_type_and_size() {
    let Some(()) = require("mkfs.ext4") else { return };
    let Some(()) = Path::new("/dev/loop-control").exists().then_some(()).or_else(|| skip("needs loop devices")) else {
        return;
    };
    let Some(mut cluster) = Cluster::with_shell() else { return };
    add_class(&cluster, "sized", json!({"parameters": {"fsType": "ext4"}, "mountOptions": ["noatime"]}));
    let claim = add_claim(&cluster, "data", "8Mi", of_class("sized"));
    let holder = run(&cluster, "holder", "echo shared >/data/file; sleep 600", claimed(&["data"]));
    cluster.wait(&holder, "is ready", is_ready);
    let text = "until [ -s /data/file ]; do sleep 0.1; done; cat /data/file; grep -o ' /data ext4 rw,noatime' /proc/mounts; \
                dd if=/dev/zero of=/data/big bs=1M count=9 2>&1 | grep -o 'No space left'; rm /data/big";
    let expected = ["shared", " /data ext4 rw,noatime", "No space left"];
    assert_eq!(output_of(&cluster, &run(&cluster, "second", text, claimed(&["data"]))), expected);
    down_and_up(&mut cluster);
    assert_eq!(output_of(&cluster, &run(&cluster, "third", text, claimed(&["data"]))), expected);
    assert_all_goes(&cluster);
    let root = folder(&cluster, "persistent");
    let backs = |device: std::fs::DirEntry| std::fs::read_to_string(device.path().join("loop/backing_file")).ok();
    let volume = volume_of(&cluster, &claim);
    let name = volume.rsplit('/').next().unwrap();
    until("its loop device is free", || {
        !std::fs::read_dir("/sys/block").unwrap().flatten().filter_map(backs).any(|it| it.contains(name))
    });
    cluster.delete(&claim);
    cluster.wait_gone(&volume);
    assert!(is_empty(&root));

    add_claim(&cluster, "vast", "8Ti", of_class("sized"));
    wait_named(&cluster, &run(&cluster, "vast", "true", claimed(&["vast"])), "spec.resources.requests.storage");
}

#[test]
fn volumes_made_by_hand_are_mounted_or_refused_by_name() {
    let Some(cluster) = Cluster::with_shell() else { return };
    let (host, node) = (tempfile::tempdir().unwrap(), name_of(&cluster.list(NODES)[0]).to_owned());
    let user = |name: &str, source: Value| {
        add_volume(&cluster, name, "1Gi", merged(json!({"hostPath": null, "nodeAffinity": on_node(&node)}), source));
        add_claim(&cluster, name, "1Gi", merged(of_class(""), json!({"volumeName": name})));
        let more = json!({"nodeName": node, "securityContext": {"fsGroup": 7}});
        start(&cluster, name, &format!("touch /{name}/{name}"), claimed(&[name]), json!({}), more)
    };
    let group_of = |name: &str| host.path().join(name).metadata().unwrap().gid();
    output_of(&cluster, &user("host", json!({"hostPath": {"path": host.path()}})));
    assert_eq!(group_of("host"), 0);
    output_of(&cluster, &user("local", json!({"local": {"path": host.path()}, "mountOptions": ["nosuid"]})));
    assert_eq!([group_of("host"), group_of("local")], [7, 7]);

    let built_in = |handle, kind| json!({"csi": {"driver": BUILT_IN, "volumeHandle": handle, "fsType": kind, "volumeAttributes": {"node": node}}});
    let faults = [
        (
            "far",
            json!({"local": {"path": host.path()}, "nodeAffinity": on_node("elsewhere")}),
            "cannot be used on node",
        ),
        ("gone", json!({"local": {"path": host.path().join("gone")}}), "spec.local.path"),
        ("csi", json!({"csi": {"driver": "example.com", "volumeHandle": "1"}}), "does not support spec.csi"),
        ("odd", built_in("odd", "oddfs"), "no mkfs.oddfs"),
        ("sly", built_in("../pods", "ext4"), "spec.csi.volumeHandle"),
    ];
    for (name, source, words) in faults {
        wait_named(&cluster, &user(name, source), words);
    }
    assert_all_goes(&cluster);
    assert!(host.path().join("local").exists());
}

//! emptyDir, hostPath and subPath.

use std::fs;

use super::*;

#[test]
fn empty_folders_are_open_to_all_and_bounded_in_memory() {
    let Some(cluster) = Cluster::with_shell() else { return };
    let volumes = json!([{"name": "disk", "emptyDir": {}}, {"name": "ram", "emptyDir": {"medium": "Memory", "sizeLimit": "1Mi"}}]);
    let text = "stat -c '%a %g' /disk /ram; stat -fc %T /ram; head -c 2000000 /dev/zero >/ram/big 2>&-; stat -c %s /ram/big; \
                cd /disk; for i in $(seq 30); do mkdir -p a/a/a/a/a/a/a/a/a/a; cd a/a/a/a/a/a/a/a/a/a; done";
    let plain =
        start(&cluster, "plain", text, volumes.clone(), json!({"securityContext": {"runAsUser": 1000}}), json!({}));
    let grouped = start(&cluster, "grouped", text, volumes, json!({}), json!({"securityContext": {"fsGroup": 7}}));
    assert_eq!(output_of(&cluster, &plain), ["777 0", "1777 0", "tmpfs", "1048576"]);
    assert_eq!(output_of(&cluster, &grouped), ["2777 7", "3777 7", "tmpfs", "1048576"]);
    assert_all_goes(&cluster);
}

#[test]
fn an_empty_folder_is_shared_and_lasts_as_long_as_its_pod() {
    let Some(mut cluster) = Cluster::with_shell() else { return };
    let mounts = json!({"volumeMounts": [{"name": "v", "mountPath": "/v"}]});
    let mut first = script("echo init >>/v/log", mounts, json!({}))["containers"][0].take();
    first.set("name", "first");
    let more = json!({"restartPolicy": "Always", "initContainers": [first]});
    let text = "echo main >>/v/log; echo $(head -1 /v/log) $(grep -c main /v/log); sleep 600";
    let pod = start(&cluster, "pair", text, json!([{"name": "v", "emptyDir": {}}]), json!({}), more);
    cluster.wait(&format!("{pod}/log"), "shows one start", |log| log == "init 1\n");
    down_and_up(&mut cluster);
    cluster.wait(&format!("{pod}/log"), "shows two starts", |log| log == "init 2\n");
    assert_all_goes(&cluster);
}

#[test]
fn host_paths_are_checked_and_no_sub_path_leads_outside() {
    let Some(cluster) = Cluster::with_shell() else { return };
    let host = tempfile::tempdir().unwrap();
    let (inside, outside) = (host.path().join("in side"), host.path().join("outside"));
    let at = |path: &Path, kind: &str| json!([{"name": "v", "hostPath": {"path": path, "type": kind}}]);
    output_of(
        &cluster,
        &run(&cluster, "folder", "mkdir /v/real; echo kept >/v/real/file", at(&inside, "DirectoryOrCreate")),
    );
    output_of(&cluster, &run(&cluster, "file", "echo made >/v", at(&inside.join("file"), "FileOrCreate")));
    assert_eq!(fs::read_to_string(inside.join("file")).unwrap(), "made\n");
    wait_named(
        &cluster,
        &run(&cluster, "socket", "true", at(&inside, "Socket")),
        "is not a socket file; change spec.volumes[0].hostPath",
    );
    wait_named(&cluster, &run(&cluster, "absent", "true", at(&outside.join("x"), "Directory")), "does not exist");

    fs::create_dir(&outside).unwrap();
    for (link, target) in
        [("absolute", &*outside), ("relative", Path::new("../outside")), ("inner", &inside.join("real"))]
    {
        std::os::unix::fs::symlink(target, inside.join(link)).unwrap();
    }
    let with_sub_path = |name: &str, text: &str, expression: &str| {
        let env = json!([{"name": "POD", "value": name}, {"name": "UP", "value": "../outside"}]);
        let mounts = json!([{"name": "v", "mountPath": "/v", "subPathExpr": expression}]);
        start(&cluster, name, text, at(&inside, ""), json!({"env": env, "volumeMounts": mounts}), json!({}))
    };
    let faults = [
        ("absolute", "absolute/new", "leads outside the volume"),
        ("relative", "relative", "leads outside the volume"),
        ("dots", "$(UP)", "without '..'"),
        ("unset", "$(NOTHING)", "missing value for NOTHING"),
    ];
    for (name, expression, words) in faults {
        wait_named(&cluster, &with_sub_path(name, "touch /v/escaped", expression), words);
    }
    assert_eq!(output_of(&cluster, &with_sub_path("inner", "cat /v/file", "inner")), ["kept"]);
    let own = with_sub_path("own", "echo mine >/v/file; sleep 600", "logs/$(POD)");
    until("the pod writes", || inside.join("logs/own/file").exists());
    assert!(cluster.exists(&own) && mount_count(&cluster) > 1);
    assert_all_goes(&cluster);
    assert!(is_empty(&outside));
    assert_eq!(fs::read_to_string(inside.join("logs/own/file")).unwrap(), "mine\n");
}

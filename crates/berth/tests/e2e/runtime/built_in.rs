//! What the built-in runtime does beyond the contract.

use std::fs;

use berth_api::JsonExt;
use rustix::mount::{UnmountFlags, unmount};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::confinement::{mount_memory, output_of};
use super::contract::polite;
use super::{assert_has, ending};
use crate::support::archive::{import, oci_archive, shell_layer, tar};
use crate::support::*;

fn waiting_message(cluster: &Cluster, path: &str, words: &str) {
    let message = |pod: &Value| main_container(pod)["state"]["waiting"]["message"].text().to_owned();
    cluster.wait(path, &format!("says {words:?}"), |pod| message(pod).contains(words));
}

#[test]
fn odd_images_and_mounts_are_contained_or_explained() {
    let (Some(shell), Some(cluster)) = (shell_layer(), Cluster::with_shell()) else { return };
    let (outside, host) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let link = format!("->../../../../../../../..{}/made", outside.path().display());
    let odd = tar(&[("link", link.as_bytes()), ("foreign", b"\x7fELF for elsewhere"), ("script", b"#!/absent\n")]);
    let archive = oci_archive("example.test/odd:1", &[&shell, &odd], &json!({}));
    assert!(import(&cluster, &archive).output().unwrap().status.success());
    let volumes = json!([{"name": "host", "hostPath": {"path": host.path()}}]);
    let run = |name: &str, command: &[&str], mounts: Value| {
        let container = json!({"image": "example.test/odd:1", "command": command, "volumeMounts": mounts});
        cluster.create(PODS, pod(name, spec(container, json!({"restartPolicy": "Never", "volumes": volumes}))))
    };

    let linked = run("linked", &["touch", "/link/in/file"], json!([{"name": "host", "mountPath": "/link/in"}]));
    assert_eq!(ending(&cluster, &linked)["exitCode"], 0);
    assert!(host.path().join("file").exists() && outside.path().read_dir().unwrap().next().is_none());
    for (name, words) in [("foreign", "is neither built for"), ("script", "its interpreter")] {
        assert_has(ending(&cluster, &run(name, &[&format!("/{name}")], json!([])))["message"].text(), &[words]);
    }
    let on_file = run("on-file", &["true"], json!([{"name": "host", "mountPath": "/etc/passwd"}]));
    waiting_message(&cluster, &on_file, "has a file there; change the container's volumeMounts");
    let private = json!([{"name": "host", "mountPath": "/in", "mountPropagation": "HostToContainer"}]);
    waiting_message(&cluster, &run("private", &["true"], private), "on a shared mount");

    let beneath = host.path().join("beneath");
    mount_memory(&beneath, c"");
    let mounts = json!({"volumeMounts": [
        {"name": "host", "mountPath": "/top", "readOnly": true},
        {"name": "host", "mountPath": "/all", "readOnly": true, "recursiveReadOnly": "Enabled"},
    ]});
    let log = output_of(&cluster, "fixed", "touch /top/beneath/a /all/beneath/b", mounts, json!({"volumes": volumes}));
    assert_eq!(log, "touch: /all/beneath/b: Read-only file system\nend\n");
    unmount(beneath, UnmountFlags::DETACH).unwrap();

    let bounded = json!({"restartPolicy": "Never", "resources": {"limits": {"memory": "32Mi"}}});
    let greedy = cluster.create(PODS, pod("greedy", script("exec tail /dev/zero", json!({}), bounded)));
    assert_eq!(ending(&cluster, &greedy)["reason"], "OOMKilled");
}

#[test]
fn a_full_disk_is_named_and_loses_no_exit() {
    let Some(mut cluster) = Cluster::with_shell() else { return };
    let containers = cluster.data_dir().join("containers");
    assert!(cluster.command(&["down"]).output().unwrap().status.success());
    mount_memory(&containers, c"size=4m,mode=700");
    cluster.restart();
    let last_act = "trap 'echo unheard; exit 3' TERM; sleep 999 & wait";
    cluster.run_pod("early", script(last_act, json!({}), json!({})));
    fs::write(containers.join("filler"), vec![1; 8 << 20]).unwrap_err();

    let late = cluster.create(PODS, pod("late", polite()));
    waiting_message(&cluster, &late, "the node's disk is full");
    assert_eq!(super::contract::code_at_deletion(&cluster, "early"), 3);
    fs::remove_file(containers.join("filler")).unwrap();
    cluster.wait(&late, "starts", is_ready);
    assert!(cluster.command(&["down"]).output().unwrap().status.success());
    unmount(containers, UnmountFlags::DETACH).unwrap();
}

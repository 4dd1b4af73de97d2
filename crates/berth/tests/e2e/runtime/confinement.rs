//! The contract on what a container sees: mounts, namespaces, privileges and limits.

use std::fs;
use std::path::Path;

use berth_api::JsonExt;
use rustix::mount::{MountFlags, MountPropagationFlags, UnmountFlags, mount, mount_change, unmount};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::contract::UNTIL_TERM;
use super::{assert_has, await_log, ending};
use crate::support::*;

/// Runs a script to its end, and returns its output in order.
#[track_caller]
pub fn output_of(cluster: &Cluster, name: &str, text: &str, container: Value, mut spec: Value) -> String {
    spec.set("restartPolicy", "Never");
    let path = cluster.create(PODS, pod(name, script(&format!("exec 2>&1; {text}; echo end"), container, spec)));
    let ended = ending(cluster, &path);
    assert_eq!(ended["exitCode"], 0, "{ended}");
    await_log(cluster, &path, "end\n")
}

pub fn mount_memory(folder: &Path, options: &std::ffi::CStr) {
    fs::create_dir_all(folder).unwrap();
    mount("test", folder, "tmpfs", MountFlags::empty(), options).unwrap();
}

pub fn mounts_are_honoured(cluster: &Cluster) {
    let folder = TempDir::new().unwrap();
    let host = folder.path();
    mount_memory(host, c"");
    mount_change(host, MountPropagationFlags::SHARED).unwrap();
    fs::write(host.join("hosts"), "192.0.2.9 own\n").unwrap();
    let volumes = json!({"volumes": [{"name": "host", "hostPath": {"path": host}}]});
    let mounts = json!([
        {"name": "host", "mountPath": "/etc/hosts", "subPath": "hosts"},
        {"name": "host", "mountPath": "/deep/fixed", "readOnly": true},
        {"name": "host", "mountPath": "/follows", "mountPropagation": "HostToContainer"},
        {"name": "host", "mountPath": "/shares", "mountPropagation": "Bidirectional"},
    ]);
    let text = "exec 2>&1; cat /etc/hosts; touch /deep/fixed/x; mkdir /shares/out; mount -t tmpfs out /shares/out; \
                touch /shares/out/file; echo waiting; until [ -e /follows/in/file ]; do sleep 0.1; done; \
                ls /deep/fixed/in/file; printf parting >/dev/termination-log";
    let mut spec = script(text, json!({"volumeMounts": mounts, "securityContext": {"privileged": true}}), volumes);
    spec.set("restartPolicy", "Never");
    let path = cluster.create(PODS, pod("mounts", spec));
    assert!(await_log(cluster, &path, "waiting").starts_with("192.0.2.9 own\ntouch: /deep/fixed/x: Read-only"));
    assert!(host.join("out/file").exists());
    mount_memory(&host.join("in"), c"");
    fs::write(host.join("in/file"), "").unwrap();
    assert_eq!(ending(cluster, &path)["message"], "parting");
    await_log(cluster, &path, "/deep/fixed/in/file: No such file");
    cluster.delete(&path);
    cluster.wait_gone(&path);
    unmount(host, UnmountFlags::DETACH).unwrap();
}

pub fn namespaces_are_shared_as_asked(cluster: &Cluster) {
    let text = "for kind in net ipc pid; do readlink /proc/self/ns/$kind; done";
    let of_node = ["net", "ipc", "pid"].map(|kind| fs::read_link(format!("/proc/thread-self/ns/{kind}")).unwrap());
    let shared = |log: &str| of_node.each_ref().map(|link| log.contains(link.to_str().unwrap()));
    let on_host = json!({"hostNetwork": true, "hostIPC": true, "hostPID": true});
    assert_eq!(shared(&output_of(cluster, "host", &format!("sleep 999 & {text}"), json!({}), on_host)), [true; 3]);

    let spec = json!({
        "securityContext": {"sysctls": [{"name": "net.ipv4.ip_local_port_range", "value": "4000 5000"}]},
        "dnsPolicy": "None", "dnsConfig": {"nameservers": ["192.0.2.53"], "searches": ["example.test"]},
    });
    let text = format!("{text}; cat /proc/sys/net/ipv4/ip_local_port_range /etc/resolv.conf");
    let log = output_of(cluster, "apart", &text, json!({}), spec);
    assert_eq!(shared(&log), [false; 3]);
    assert_has(&log, &["4000\t5000\n", "search example.test\n", "nameserver 192.0.2.53\n"]);

    let neighbour =
        json!({"name": "other", "image": archive::SHELL_IMAGE, "command": ["sleep", "777"], "restartPolicy": "Always"});
    let spec =
        json!({"shareProcessNamespace": true, "initContainers": [neighbour], "terminationGracePeriodSeconds": 1});
    assert_has(&output_of(cluster, "together", "ps -o args", json!({}), spec), &["\nsleep 777\n"]);

    let (path, _) = cluster.run_pod("target", script(UNTIL_TERM, json!({}), json!({})));
    let debugger =
        json!({"name": "debug", "image": archive::SHELL_IMAGE, "command": ["ps"], "targetContainerName": "main"});
    cluster.patch(&format!("{path}/ephemeralcontainers"), json!({"spec": {"ephemeralContainers": [debugger]}}));
    cluster.wait(&format!("{path}/log?container=debug"), "sees its target", |log| log.text().contains("trap 'exit 0'"));
}

pub fn system_calls_are_filtered(cluster: &Cluster) {
    let text = "grep -E 'Seccomp:|NoNewPrivs' /proc/self/status; unshare -U true";
    let filtered = json!({"securityContext": {"runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}}});
    assert_has(
        &output_of(cluster, "filtered", text, filtered, json!({})),
        &["NoNewPrivs:\t0", "Seccomp:\t2", "not permitted"],
    );
}

pub fn huge_pages_are_as_on_the_host(cluster: &Cluster) {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let own = status.lines().find(|line| line.starts_with("THP_enabled")).unwrap();
    assert_has(&output_of(cluster, "huge-pages", "grep THP /proc/self/status", json!({}), json!({})), &[own]);
}

/// Prints the memory limit under cgroup v1 or v2.
const LIMIT: &str = "cat /sys/fs/cgroup/memory/memory.limit_in_bytes /sys/fs/cgroup/memory.max 2>/dev/null";

pub fn limits_change_in_place(cluster: &Cluster) {
    let resources = |memory| json!({"resources": {"limits": {"memory": memory, "cpu": "500m"}}});
    let text = format!("trap 'exit 0' TERM; while :; do {LIMIT}; sleep 0.2; done");
    let (path, _) = cluster.run_pod("resized", script(&text, resources("32Mi"), json!({})));
    await_log(cluster, &path, "33554432\n");
    for (memory, bytes) in [("64Mi", "67108864\n"), ("24Mi", "25165824\n")] {
        let resources = json!({"limits": {"memory": memory}, "requests": {"memory": memory}});
        let patch = json!({"spec": {"containers": [{"name": "main", "resources": resources}]}}).to_string();
        let kind = [("Content-Type", "application/strategic-merge-patch+json")];
        assert_eq!(cluster.raw("PATCH", &format!("{path}/resize"), &kind, patch.as_bytes()).0, 200);
        await_log(cluster, &path, bytes);
    }
    assert_eq!(main_container(&cluster.delete(&path))["restartCount"], 0);
}

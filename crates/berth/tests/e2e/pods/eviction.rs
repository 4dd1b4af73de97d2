//! Eviction by the node, for a pod's own limits or because the machine runs low.

use rustix::mount::{MountFlags, UnmountFlags, mount, unmount};

use super::*;
use crate::support::archive::{import, shell_archive};

/// Its node checks every four seconds.
fn start(flags: &[&str]) -> Option<Cluster> {
    isolate().map(|()| Cluster::start(&[&["--node-grace", "16s"], flags].concat()))
}

fn filling(path: &str, mebibytes: u32) -> String {
    format!("dd if=/dev/zero of={path} bs=1M count={mebibytes}; {STAY}")
}

fn wait_evicted(cluster: &Cluster, path: &str, words: &str) -> Value {
    let pod = cluster.wait_phase(path, "Failed");
    assert!(pod["status"]["reason"] == "Evicted" && pod["status"]["message"].text().contains(words), "{pod}");
    pod
}

fn wait_condition(cluster: &Cluster, kind: &str, status: &str) {
    cluster.wait(NODES, kind, |nodes| condition(&nodes["items"][0], kind)["status"] == status);
}

#[test]
fn the_pod_that_fills_the_disk_goes_and_its_space_is_freed() {
    let (Some(archive), Some(mut cluster)) = (shell_archive(), start(&[])) else { return };
    cluster.kill();
    mount("tmpfs", cluster.data_dir(), "tmpfs", MountFlags::empty(), c"size=200m,mode=700").unwrap();
    cluster.restart();
    assert!(import(&cluster, &archive).output().unwrap().status.success());
    let create = |name, text: &str, container, spec| cluster.create(PODS, pod(name, script(text, container, spec)));
    let scratch = || json!({"volumeMounts": [{"name": "v", "mountPath": "/v"}]});
    let volume = |empty_dir| json!({"volumes": [{"name": "v", "emptyDir": empty_dir}]});
    let limit = json!({"resources": {"limits": {"ephemeral-storage": "1Mi"}}});

    let modest = create("modest", &filling("/v/file", 1), scratch(), volume(json!({"sizeLimit": "2Mi"})));
    let in_volume = create("volume", &filling("/v/file", 3), scratch(), volume(json!({"sizeLimit": "2Mi"})));
    let in_layer = create("layer", &filling("/file", 2), limit, json!({}));
    wait_evicted(&cluster, &in_volume, "raise spec.volumes[0].emptyDir.sizeLimit");
    wait_evicted(&cluster, &in_layer, "raise spec.containers[0].resources.limits.ephemeral-storage");

    let greedy = create("greedy", &filling("/file", 182), json!({}), json!({}));
    let evicted = wait_evicted(&cluster, &greedy, "low on resource: ephemeral-storage");
    assert_eq!(condition(&evicted, "DisruptionTarget")["reason"], "TerminationByKubelet");
    wait_condition(&cluster, "DiskPressure", "True");
    wait_condition(&cluster, "DiskPressure", "False");
    assert_eq!(cluster.get(&modest)["status"]["phase"], "Running");

    cluster.kill();
    assert!(cluster.command(&["down"]).output().unwrap().status.success());
    unmount(cluster.data_dir(), UnmountFlags::DETACH).unwrap();
}

#[test]
fn memory_pressure_spares_only_critical_pods() {
    let flags = ["--eviction-hard", "memory.available<100%", "--allowed-unsafe-sysctls", "net.ipv4.ip_default_*"];
    let (Some(archive), Some(cluster)) = (shell_archive(), start(&flags)) else { return };
    assert!(import(&cluster, &archive).output().unwrap().status.success());
    wait_condition(&cluster, "MemoryPressure", "True");
    let node = name_of(&cluster.list(NODES)[0]).to_owned();
    let sysctls = json!({"sysctls": [{"name": "net.ipv4.ip_default_ttl", "value": "9"}]});
    let critical = json!({"nodeName": node, "priorityClassName": "system-node-critical", "securityContext": sysctls});
    let (critical, _) = cluster.run_pod("critical", script(STAY, json!({}), critical));
    let create = |name, container| cluster.create(PODS, pod(name, script(STAY, container, json!({"nodeName": node}))));
    let best_effort = create("best-effort", json!({}));
    let burstable = create("burstable", json!({"resources": {"requests": {"memory": "1Mi"}}}));
    wait_evicted(&cluster, &best_effort, "The node had condition: [MemoryPressure]");
    wait_evicted(&cluster, &burstable, "low on resource: memory");
    assert_eq!(cluster.get(&critical)["status"]["phase"], "Running");

    let complaint = berth().args(["up", "--eviction-hard", "memory<1Gi"]).output().unwrap().stderr;
    assert!(String::from_utf8_lossy(&complaint).contains("must be one of memory.available"));
}

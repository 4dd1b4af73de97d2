//! Volumes in real containers.

mod files;
mod paths;
mod persistent;

use std::path::{Path, PathBuf};

use super::*;

/// A pod that runs `text` once, with each of its volumes at `/NAME`, unless `container` has its own mounts.
fn start(cluster: &Cluster, name: &str, text: &str, volumes: Value, container: Value, more: Value) -> String {
    let mount = |volume: &Value| json!({"name": volume["name"], "mountPath": format!("/{}", volume["name"].text())});
    let mounts: Value = volumes.items().iter().map(mount).collect();
    let spec = merged(json!({"volumes": volumes, "restartPolicy": "Never", "terminationGracePeriodSeconds": 0}), more);
    cluster.create(PODS, pod(name, script(text, merged(json!({"volumeMounts": mounts}), container), spec)))
}

fn run(cluster: &Cluster, name: &str, text: &str, volumes: Value) -> String {
    start(cluster, name, text, volumes, json!({}), json!({}))
}

/// Waits for the end of a pod, and returns the lines that it printed.
#[track_caller]
fn output_of(cluster: &Cluster, pod: &str) -> Vec<String> {
    cluster.wait(pod, "has finished", |pod| ["Succeeded", "Failed"].contains(&pod["status"]["phase"].text()));
    let mut log = cluster.send("GET", &format!("{pod}/log"), &[], b"").unwrap();
    log.body_mut().read_to_string().unwrap().lines().map(str::to_owned).collect()
}

/// Waits until a pod's status or one of its Events has these words.
#[track_caller]
fn wait_named(cluster: &Cluster, pod: &str, words: &str) {
    let name = pod.rsplit('/').next().unwrap();
    let events = format!("/api/v1/namespaces/default/events?fieldSelector=involvedObject.name={name}");
    until(&format!("{pod} says {words:?}"), || {
        let waiting = main_container(&cluster.get(pod))["state"]["waiting"].clone();
        cluster.list(&events).iter().chain([&waiting]).any(|it| it["message"].text().contains(words))
    });
}

fn folder(cluster: &Cluster, path: &str) -> PathBuf {
    cluster.data_dir().join("volumes").join(path)
}

fn is_empty(folder: &Path) -> bool {
    std::fs::read_dir(folder).into_iter().flatten().next().is_none()
}

/// Those under the folder for volumes.
fn mount_count(cluster: &Cluster) -> usize {
    let table = std::fs::read_to_string("/proc/thread-self/mountinfo").unwrap();
    let root = folder(cluster, "");
    table.lines().filter(|line| Path::new(line.split(' ').nth(4).unwrap()).starts_with(&root)).count()
}

/// Deletes every pod, and waits until nothing of their volumes is left but the node's one tmpfs.
#[track_caller]
fn assert_all_goes(cluster: &Cluster) {
    cluster.delete(PODS);
    until("no pod has volumes", || ["pods", "memory"].iter().all(|name| is_empty(&folder(cluster, name))));
    assert_eq!(mount_count(cluster), 1);
}

fn down_and_up(cluster: &mut Cluster) {
    cluster.kill();
    assert!(cluster.command(&["down"]).output().unwrap().status.success());
    assert_eq!(mount_count(cluster), 0);
    cluster.restart();
}

//! Pods come and go while berth is killed, and nothing of them may be left.

use std::fs;
use std::path::{Path, PathBuf};

use berth_api::JsonExt;
use serde_json::{Value, json};

use super::contract::{UNTIL_TERM, polite};
use crate::containers::berth_links;
use crate::support::*;

const WAVE: usize = 10;

fn entries(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// Each kind leaves something else to clean up.
fn varied(number: usize) -> Value {
    let volumes = json!({"volumes": [{"name": "memory", "emptyDir": {"medium": "Memory"}}, {"name": "map", "configMap": {"name": "map"}}]});
    let mounts =
        json!([{"name": "memory", "mountPath": "/memory"}, {"name": "map", "mountPath": "/file", "subPath": "key"}]);
    let probe = json!({"readinessProbe": {"exec": {"command": ["true"]}, "periodSeconds": 1}});
    match number % 7 {
        0 | 1 => script(UNTIL_TERM, json!({"volumeMounts": mounts}), volumes),
        2 => script(UNTIL_TERM, json!({}), json!({"shareProcessNamespace": true})),
        3 => script(UNTIL_TERM, json!({}), json!({"hostPID": true, "hostNetwork": true})),
        4 => script(UNTIL_TERM, probe, json!({"resources": {"limits": {"memory": "64Mi"}}})),
        5 => script("exit 1", json!({}), json!({})),
        _ => script(UNTIL_TERM, json!({"stdin": true, "tty": true}), json!({})),
    }
}

/// The folders in `/proc` of the processes that have both that subcommand and the data folder in their command line.
fn processes(cluster: &Cluster, subcommand: &str) -> Vec<PathBuf> {
    let (data, word) = (cluster.data_dir(), format!("\0{subcommand}\0"));
    let is_ours = |line: String| line.contains(&word) && line.contains(data.to_str().unwrap());
    entries("/proc").into_iter().filter(|it| fs::read_to_string(it.join("cmdline")).is_ok_and(is_ours)).collect()
}

/// A container's own processes would keep its cgroup.
fn leftovers(cluster: &Cluster, uids: &[String]) -> Vec<String> {
    let hierarchies = entries("/sys/fs/cgroup").into_iter().chain(["/sys/fs/cgroup".into()]);
    let nodes = hierarchies.flat_map(entries).filter(|path| path.to_string_lossy().contains("/berth-"));
    let folders = ["containers", "pods", "volumes"].map(|name| cluster.data_dir().join(name));
    let files = folders.iter().flat_map(entries).flat_map(|path| [entries(&path), vec![path]].concat());
    let paths = nodes.flat_map(entries).chain(files).map(|path| path.display().to_string());
    let mounts = fs::read_to_string("/proc/thread-self/mounts").unwrap();
    let of_pods = paths.chain(mounts.lines().map(str::to_owned)).filter(|it| uids.iter().any(|uid| it.contains(uid)));
    of_pods.chain(processes(cluster, "shim").iter().map(|path| path.display().to_string())).collect()
}

fn await_nothing(cluster: &Cluster, uids: &[String], links: usize) {
    cluster.wait(PODS, "is empty", |list| list["items"].items().is_empty());
    let mut last = Vec::new();
    until("nothing is left", || {
        let found = leftovers(cluster, uids);
        if found != last {
            println!("left: {found:?}");
        }
        last = found;
        last.is_empty() && berth_links() == links
    });
}

/// `BERTH_LEAK_PODS` sets the count. From 500 on, the last server gives out more addresses than a node has.
#[test]
fn nothing_is_left_of_pods_that_came_and_went_while_berth_was_killed() {
    let Some(mut cluster) = Cluster::with_shell() else { return };
    let waves = std::env::var("BERTH_LEAK_PODS").map_or(50, |count| count.parse().unwrap()) / WAVE;
    let (mut random, mut uids, mut descriptors) = (fastrand::Rng::with_seed(5), Vec::<String>::new(), usize::MAX);
    let count_descriptors = |cluster: &Cluster| entries(processes(cluster, "up")[0].join("fd")).len();
    cluster.create(CONFIG_MAPS, json!({"metadata": {"name": "map"}, "data": {"key": "value"}}));
    let (first, running) = cluster.run_pod("first", polite());
    uids.push(running["metadata"]["uid"].text().into());
    assert!(leftovers(&cluster, &uids).iter().any(|it| it.starts_with("/sys/fs/cgroup")));
    let (links, killed_waves) = (berth_links() - 1, (waves * 3 / 10).max(3));
    cluster.delete(&first);

    for wave in 0..waves {
        let create = |number| cluster.ok("POST", PODS, &pod(&format!("p{number}"), varied(number)));
        let pods: Vec<_> = (wave * WAVE..).take(WAVE).map(create).collect();
        uids.extend(pods.iter().map(|pod| pod["metadata"]["uid"].text().to_owned()));
        let paths: Vec<_> = pods.iter().map(|pod| format!("{PODS}/{}", name_of(pod))).collect();
        let has_run = |pod: &Value| !main_container(pod)["containerID"].is_null();
        let awaited = if wave < killed_waves { random.usize(..3) } else { WAVE };
        paths[..awaited].iter().for_each(|path| drop(cluster.wait(path, "has run", has_run)));
        if wave < killed_waves && wave % 3 != 1 {
            cluster.restart();
        }
        for path in &paths {
            cluster.delete(&if random.bool() { path.clone() } else { format!("{path}?gracePeriodSeconds=0") });
        }
        if wave < killed_waves && wave % 3 != 0 {
            cluster.restart();
        }
        if wave + 1 == killed_waves {
            await_nothing(&cluster, &uids, links);
            descriptors = count_descriptors(&cluster);
        }
    }
    await_nothing(&cluster, &uids, links);
    // A few are opened once, with the first pod.
    until("the descriptors are closed", || count_descriptors(&cluster) < descriptors + WAVE / 2);
}

//! Local machines, with real agents and containers.

mod fleet;
mod provider;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::Pid;

use crate::containers::berth_links;
use crate::support::*;

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/fleet");
const MACHINES: &str = "/apis/machine.openshift.io/v1beta1/namespaces/default/machines";

fn entries(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

fn folder_of(cluster: &Cluster, node: &str) -> PathBuf {
    cluster.data_dir().join("local-machines").join(node)
}

/// Those of berth's processes that run `subcommand` on something in `folder`. An empty one stands for any.
fn processes(folder: &Path, subcommand: &str) -> Vec<Pid> {
    let word = format!("\0{subcommand}");
    let is_ours = |line: String| line.contains(&word) && line.contains(folder.to_str().unwrap());
    let ours = entries("/proc").into_iter().filter(|it| fs::read_to_string(it.join("cmdline")).is_ok_and(is_ours));
    ours.filter_map(|path| Pid::from_raw(path.file_name()?.to_str()?.parse().ok()?)).collect()
}

/// The cgroups of the nodes that run that pod, in every hierarchy.
fn cgroups_around(pod_uid: &str) -> Vec<PathBuf> {
    let hierarchies = entries("/sys/fs/cgroup").into_iter().chain(["/sys/fs/cgroup".into()]);
    let nodes = hierarchies.flat_map(entries).filter(|path| path.to_string_lossy().contains("/berth-"));
    nodes.filter(|node| entries(node).iter().any(|path| path.to_string_lossy().contains(pod_uid))).collect()
}

#[track_caller]
fn assert_nothing_is_left(data: &Path) {
    assert_eq!(processes(data, ""), []);
    assert_eq!(berth_links(), 0);
    assert!(!fs::read_to_string("/proc/thread-self/mounts").unwrap().contains(data.to_str().unwrap()));
    assert_eq!(String::from_utf8_lossy(&Command::new("nft").args(["list", "tables"]).output().unwrap().stdout), "");
}

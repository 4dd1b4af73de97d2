//! The runtimes: one contract for all three, and what is the built-in one's alone.

mod containerd;
mod contract;

use berth_api::JsonExt;
use serde_json::Value;

use crate::support::*;
use containerd::Containerd;

/// Waits until a container that is not restarted has ended, and returns how.
#[track_caller]
fn ending(cluster: &Cluster, path: &str) -> Value {
    let ended = |pod: &Value| main_container(pod)["state"]["terminated"].clone();
    ended(&cluster.wait(path, "has ended", |pod| ended(pod).is_object()))
}

#[track_caller]
fn await_log(cluster: &Cluster, path: &str, words: &str) -> String {
    cluster.wait(&format!("{path}/log"), &format!("has {words:?}"), |log| log.text().contains(words)).text().into()
}

#[test]
fn the_simulated_runtime_keeps_the_contract() {
    contract::of_every_runtime(&mut Cluster::start(&["--simulated-nodes", "1"]));
}

#[test]
fn the_built_in_runtime_keeps_the_contract() {
    let Some(mut cluster) = Cluster::with_shell() else { return };
    contract::of_every_runtime(&mut cluster);
    contract::of_real_runtimes(&mut cluster);
}

#[test]
fn containerd_keeps_the_contract() {
    let Some(containerd) = Containerd::start() else { return };
    let mut cluster = containerd.cluster();
    assert!(
        cluster.list(NODES)[0]["status"]["nodeInfo"]["containerRuntimeVersion"].text().starts_with("containerd://")
    );
    contract::of_every_runtime(&mut cluster);
    contract::of_real_runtimes(&mut cluster);
    assert!(!containerd.is_empty());
    drop(cluster);
    assert!(containerd.is_empty());
}

#[test]
fn pods_outlive_containerd_and_stay_with_it() {
    let Some(mut containerd) = Containerd::start() else { return };
    let mut cluster = containerd.cluster();
    let (path, before) = cluster.run_pod("web", contract::polite());
    containerd.restart();
    cluster.run_pod("later", contract::polite());
    assert_eq!(cluster.get(&path), before);
    cluster.delete(&path);
    cluster.wait_gone(&path);

    cluster.kill();
    assert!(stderr_of(&mut cluster.command(&["up", "--listen", "127.0.0.1:0"])).contains("run `berth down` first"));
    assert!(cluster.command(&["down"]).output().unwrap().status.success());
    let absent = cluster.data_dir().join("absent.sock");
    let said = stderr_of(cluster.command(&["up", "--listen", "127.0.0.1:0", "--cri"]).arg(&absent));
    assert!(said.contains(&format!("no container runtime answers at {}", absent.display())), "{said}");
}

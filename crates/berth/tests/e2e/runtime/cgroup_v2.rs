//! What only cgroup v2 has. `.ci/guest` provides it to a machine with v1.

use std::fs;
use std::process::Command;

use serde_json::json;

use super::contract::UNTIL_TERM;
use super::{assert_has, await_log, ending};
use crate::support::*;

#[test]
#[ignore = "needs cgroup v2"]
fn a_container_ends_whole_when_one_of_its_processes_is_killed_for_memory() {
    let Some(cluster) = Cluster::with_shell() else { return };
    let limit = json!({"resources": {"limits": {"memory": "32Mi"}}});
    let spec = script("tail /dev/zero; sleep 999", limit, json!({"restartPolicy": "Never"}));
    assert_eq!(ending(&cluster, &cluster.create(PODS, pod("greedy", spec)))["reason"], "OOMKilled");
}

#[test]
#[ignore = "needs cgroup v2"]
fn exec_follows_a_container_into_cgroups_of_its_own() {
    let (Some(()), Some(cluster)) = (require("kubectl"), Cluster::with_shell()) else { return };
    let nest = "cd /sys/fs/cgroup; mkdir inner; echo 0 >inner/cgroup.procs; echo +memory >cgroup.subtree_control";
    let privileged = json!({"securityContext": {"privileged": true}});
    let (path, _) =
        cluster.run_pod("nest", script(&format!("{nest} && echo nested; {UNTIL_TERM}"), privileged, json!({})));
    await_log(&cluster, &path, "nested\n");
    assert_eq!(cluster.kubectl("exec nest -- cat /proc/self/cgroup", ""), "0::/inner\n");
}

/// Runs the example where the top of the hierarchy is a cgroup with processes, which is given only `controllers`.
fn example_in_a_container(controllers: &str) -> Option<String> {
    require("kubectl").and_then(|()| isolate())?;
    let outer = tempfile::tempdir_in("/sys/fs/cgroup").unwrap().keep();
    fs::write(outer.join("cgroup.subtree_control"), controllers).unwrap();
    let top = outer.join("container");
    fs::create_dir(&top).unwrap();
    let enter = r#"echo $$ >"$0/cgroup.procs" && exec unshare --cgroup --mount sh -c "$@""#;
    let remount = r#"umount /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup && exec "$0" "$@""#;
    let settled = "until kubectl get pods,events | grep -E '1/1|controller;'; do sleep 0.1; done";
    let mut command = Command::new("sh");
    command.args(["-c", enter]).arg(&top).args([remount, env!("CARGO_BIN_EXE_berth"), "up", "--manifests"]);
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/hello"));
    let output = command.args(["--", "timeout", "60", "sh", "-c", settled]).output().unwrap();
    fs::remove_dir(top.join("init")).ok();
    [top, outer].iter().for_each(|cgroup| fs::remove_dir(cgroup).unwrap());
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).ok()
}

#[test]
#[ignore = "needs cgroup v2"]
fn berth_runs_in_a_container_or_names_the_controller_that_it_lacks() {
    let (Some(with), Some(without)) = (example_in_a_container("+cpu +memory"), example_in_a_container("+cpu")) else {
        return;
    };
    assert_has(&with, &["Running"]);
    assert_has(&without, &["has no memory controller"]);
}

//! Releases that reach machines.

use super::*;
use crate::joining::hosts::Hosts;

const CONFIG: (&str, &str) = ("machineconfiguration.openshift.io/v1", "MachineConfig");
const POOL: &str = "/apis/machineconfiguration.openshift.io/v1/machineconfigpools/worker";

fn config_with(text: &str) -> Value {
    let file = json!({"path": "/etc/motd", "contents": {"source": format!("data:,{text}")}});
    json!({
        "metadata": {"name": "50-motd", "labels": {"machineconfiguration.openshift.io/role": "worker"}},
        "spec": {"config": {"ignition": {"version": "3.2.0"}, "storage": {"files": [file]}}},
    })
}

#[test]
fn a_level_waits_until_the_pools_have_its_machine_config() {
    let Some(()) = isolate() else { return };
    let cluster = Cluster::start(&["--simulated-nodes", "1"]);
    let release = |version, text| Folder::new(version).with_object("1.yaml", CONFIG, config_with(text));
    let image = release("1.0.0", "one").import_into(&cluster.data_dir());
    ask_for(&cluster, &image);
    completed(&cluster, &image);

    cluster.patch(POOL, json!({"spec": {"paused": true}}));
    let image = release("1.0.1", "two").with_map("2.yaml", "after").import_into(&cluster.data_dir());
    ask_for(&cluster, &image);
    says(&cluster, "Progressing", &["waiting on MachineConfig 50-motd (pool worker: 0 of 1 nodes"]);
    assert!(!cluster.exists(&format!("{CONFIG_MAPS}/after")));
    cluster.patch(POOL, json!({"spec": {"paused": false}}));
    completed(&cluster, &image);

    cluster.patch(POOL, json!({"spec": {"paused": true}}));
    let removal = json!({"metadata": {"name": "50-motd", "annotations": {"release.openshift.io/delete": "true"}}});
    let image = Folder::new("1.0.2").with_object("1.yaml", CONFIG, removal).import_into(&cluster.data_dir());
    ask_for(&cluster, &image);
    says(&cluster, "Progressing", &["1.0.2", "waiting on MachineConfig 50-motd (pool worker: 0 of 1 nodes"]);
    cluster.patch(POOL, json!({"spec": {"paused": false}}));
    completed(&cluster, &image);
}

#[test]
fn a_broken_machine_config_refuses_its_release() {
    let Some(()) = isolate() else { return };
    let cluster = Cluster::control_plane();
    let release = Folder::new("1.0.0").with_map("1.yaml", "early").with_object("2.yaml", CONFIG, config_with("100%"));
    ask_for(&cluster, &release.import_into(&cluster.data_dir()));
    let refusal = says(&cluster, "ReleaseAccepted", &["2.yaml: MachineConfig 50-motd", "/etc/motd", "broken data URL"]);
    assert!(refusal["reason"] == "PreconditionChecks" && !cluster.exists(&format!("{CONFIG_MAPS}/early")));
}

#[test]
fn a_pool_that_selects_no_config_is_not_waited_for() {
    let Some(()) = isolate() else { return };
    let cluster = Cluster::control_plane();
    let idle = json!({"metadata": {"name": "idle"}, "spec": {"machineConfigSelector": {}}});
    cluster.create(POOL.trim_end_matches("/worker"), idle);
    let image = Folder::new("1.0.0").with_script("true").import_into(&cluster.data_dir());
    ask_for(&cluster, &image);
    completed(&cluster, &image);
}

#[test]
fn a_node_gets_the_executable_from_its_pool_or_keeps_the_old_one() {
    let Some(hosts) = Hosts::new() else { return };
    let (server, root) = (hosts.add("server").up(&["--no-node"]), TempDir::new().unwrap());
    let configurable = ["--machine-config", "--machine-config-root", root.path().to_str().unwrap()];
    let allowed = [&configurable[..], &["--allow-upgrades", "--upgrade-trial", "300ms"]].concat();
    let (willing, _fixed) = (hosts.add("willing").join(&server, &allowed), hosts.add("fixed").join(&server, &[]));
    server.wait(POOL, "has both nodes", |pool| pool["status"]["machineCount"] == 2);
    let start = |release: Folder| {
        release.import_into(&willing.data_dir());
        let image = release.import_into(&server.data_dir());
        ask_for(&server, &image);
        image
    };
    start(Folder::new("1.0.0").with_script("exit 7"));
    assert_eq!(says(&server, "Failing", &["node willing", "exit status: 7"])["reason"], "PoolDegraded");

    let log = root.path().join("starts");
    let image = start(Folder::new("1.0.1").with_script(&format!(r#"echo $1 >> {}; exec $berth "$@""#, log.display())));
    completed(&server, &image);
    assert_eq!(fs::read_to_string(log).unwrap(), "join\njoin\n");
    server.wait(&format!("{NODES}/willing"), "tells its executable", |node| {
        node["metadata"]["annotations"]["berth.dev/executable"] == image && node["spec"]["unschedulable"].is_null()
    });
    says(&server, "ExecutableApplied", &["another executable: server server:", "data, node fixed. "]);
}

//! A machine's life: it joins, outlasts whatever is killed, and goes without a trace.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

use berth_api::JsonExt;
use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;

const SERVER: &str = "hostname | tee /index.html; trap exit TERM; httpd -p 80 -h /; sleep 9999 & wait";

fn machine(name: &str, value: Value) -> Value {
    json!({"metadata": {"name": name}, "spec": {"providerSpec": {"value": value}}})
}

/// Gives the name of its node.
fn add_machine(cluster: &Cluster, name: &str) -> String {
    let path = cluster.create(MACHINES, machine(name, json!({"provider": "local", "zone": name})));
    cluster.wait(&path, "is ready", is_ready)["status"]["nodeRef"]["name"].text().into()
}

fn run_server(cluster: &Cluster, name: &str, node: &str) -> Value {
    cluster.run_pod(name, script(SERVER, json!({}), json!({"nodeName": node}))).1
}

#[track_caller]
fn await_output(cluster: &Cluster, pod: &str, script: &str, wanted: &str) {
    until(&format!("`{script}` in {pod} prints {wanted}"), || {
        let output = cluster.run("kubectl", &["exec", pod, "--", "timeout", "5", "sh", "-c", script], "");
        String::from_utf8_lossy(&output.stdout).trim() == wanted
    });
}

/// Each pod has a Service of its own name.
#[track_caller]
fn await_mesh(cluster: &Cluster, pods: &[&str]) {
    let script = format!("for name in {}; do wget -qO- http://$name; done", pods.join(" "));
    pods.iter().for_each(|pod| await_output(cluster, pod, &script, &pods.join("\n")));
}

/// Only a TLS server answers this with an alert, whose first byte is 21.
fn await_api(cluster: &Cluster, pod: &str) {
    await_output(cluster, pod, "echo plain text | nc kubernetes 443 | od -An -tu1 -N1", "21");
}

fn kill(folder: &Path, subcommand: &str) {
    processes(folder, subcommand).into_iter().for_each(|process| _ = kill_process(process, Signal::KILL));
}

fn restarts(cluster: &Cluster, pod: &str) -> i64 {
    main_container(&cluster.get(&format!("{PODS}/{pod}")))["restartCount"].int()
}

#[test]
fn machines_carry_pods_outlast_crashes_and_leave_nothing() {
    let Some(()) = require("kubectl").and(require("nft")) else { return };
    let Some((image, mut cluster)) = archive::shell_archive().zip(Cluster::with_node()) else { return };
    let own = name_of(&cluster.list(NODES)[0]).to_owned();
    let (a, b) = (add_machine(&cluster, "a"), add_machine(&cluster, "b"));
    assert_eq!(cluster.get(&format!("{NODES}/{b}"))["metadata"]["labels"][berth_api::ZONE_LABEL], "b");
    assert!(archive::import(&cluster, &image).output().unwrap().status.success());
    let names = ["on-a", "on-b", "on-host"];
    let cgroups = [(names[0], &a), (names[1], &b), (names[2], &own)].map(|(name, node)| {
        let service = json!({"metadata": {"name": name}, "spec": {"selector": {"app": name}, "ports": [{"port": 80}]}});
        cluster.create("/api/v1/namespaces/default/services", service);
        cgroups_around(run_server(&cluster, name, node)["metadata"]["uid"].text())
    });
    assert!(!cgroups[0].is_empty() && cgroups[0] != cgroups[1] && cgroups[0] != cgroups[2]);
    await_mesh(&cluster, &names);
    await_api(&cluster, "on-a");
    assert_eq!(cluster.kubectl("logs on-b", ""), "on-b\n");

    // The server comes back on another port. One machine has lost its agent meanwhile, and the other everything.
    cluster.kill();
    kill(&folder_of(&cluster, &a), "join");
    kill(&folder_of(&cluster, &b), "local-machine");
    cluster.restart();
    until("the pod of the machine that died has restarted", || restarts(&cluster, "on-b") == 1);
    await_mesh(&cluster, &names);
    kill(&folder_of(&cluster, &b), "local-machine");
    until("it has restarted again", || restarts(&cluster, "on-b") == 2);
    assert_eq!(restarts(&cluster, "on-a"), 0);

    cluster.delete(&format!("{MACHINES}/a"));
    cluster.wait_gone(&format!("{MACHINES}/a"));
    assert_eq!(processes(&folder_of(&cluster, &a), ""), []);
    assert!(!folder_of(&cluster, &a).exists() && !cgroups[0].iter().any(|cgroup| cgroup.exists()));

    assert!(cluster.command(&["down"]).output().unwrap().status.success());
    cluster.kill();
    assert_nothing_is_left(&cluster.data_dir());
    assert!(!cgroups.concat().iter().any(|cgroup| cgroup.exists()));
    cluster.restart();
    await_mesh(&cluster, &names[1..]);
}

#[test]
fn with_no_node_on_the_server_pods_reach_the_api_and_the_last_machine_takes_the_network_with_it() {
    let Some(image) = require("kubectl").and(require("nft")).and(archive::shell_archive()) else { return };
    let Some(cluster) = isolate().map(|()| Cluster::start(&["--no-node"])) else { return };
    assert!(archive::import(&cluster, &image).output().unwrap().status.success());
    let odd = cluster.create(MACHINES, machine("odd", json!({"provider": "local", "memory": "1Gi"})));
    let failed = cluster.wait(&odd, "has failed", |machine| machine["status"]["phase"] == "Failed");
    assert!(failed["status"]["errorMessage"].text().contains("no setting \"memory\""), "{failed}");

    run_server(&cluster, "client", &add_machine(&cluster, "a"));
    await_api(&cluster, "client");
    cluster.delete(&format!("{MACHINES}/a"));
    cluster.wait_gone(&format!("{MACHINES}/a"));
    assert_nothing_is_left(&cluster.data_dir().join("local-machines"));
}

#[test]
fn the_machines_of_a_throw_away_cluster_end_with_its_command() {
    let Some(()) = require("kubectl").and(require("nft")).and_then(|()| isolate()) else { return };
    let script = r#"kubectl rollout status deployment/web --timeout=100s >&2 && echo "$BERTH_DATA_DIR""#;
    let (manifests, home) = (format!("{EXAMPLE}/cluster"), TempDir::new().unwrap());
    let arguments = ["up", "--no-node", "--manifests", &manifests, "--", "sh", "-c", script];
    let output = berth().args(arguments).env("HOME", home.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let data = PathBuf::from(String::from_utf8_lossy(&output.stdout).trim());
    assert_nothing_is_left(&data);
    assert!(!data.exists());
}

#[test]
fn without_root_a_machine_says_so() {
    let Some(()) = require("kubectl") else { return };
    let (folder, mut command) = (TempDir::new().unwrap(), berth());
    if rustix::process::geteuid().is_root() {
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
        assert!(Command::new("cp").arg(command.get_program()).arg(folder.path()).status().unwrap().success());
        command = Command::new(folder.path().join("berth"));
        command.uid(65534).gid(65534).current_dir("/");
    }
    let manifests = folder.path().join("machines.yaml");
    fs::copy(format!("{EXAMPLE}/cluster/machines.yaml"), &manifests).unwrap();
    let script = "until kubectl get machineset fleet-a -o json | grep -q 'need root'; do sleep 0.2; done";
    command.env("TMPDIR", folder.path()).env("HOME", folder.path()).args(["up", "--manifests"]).arg(manifests);
    let output = command.args(["--", "timeout", "60", "sh", "-c", script]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

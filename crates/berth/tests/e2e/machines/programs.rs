use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Stdio;

use tempfile::TempDir;

use super::*;

/// Each host is a file with the input of its `create`. A file named after a call runs first, to make trouble.
const CLOUD: &str = r#"#!/bin/sh
cd "$(dirname "$0")"
input=$(cat)
host=hosts/$(echo "$input" | sed 's/.*"nodeName":"\([^"]*\)".*/\1/')
[ -e "$1" ] && . "./$1"
case $1 in
  create) [ -e "$host" ] || { echo "$input" >new; mv new "$host"; } ;;
  delete) rm -f "$host" ;;
esac
[ -e "$host" ] && echo "{\"providerID\": \"cloud://$host\", \"state\": \"up\"}" || echo null
"#;

struct Cloud(TempDir);

impl Cloud {
    fn start(timeout: &str) -> (Self, Cluster) {
        let cloud = Self(TempDir::new().unwrap());
        fs::create_dir(cloud.file("hosts")).unwrap();
        cloud.write("cloud", CLOUD);
        fs::set_permissions(cloud.file("cloud"), fs::Permissions::from_mode(0o755)).unwrap();
        let flag = format!("--machine-provider=cloud={}", cloud.file("cloud").display());
        (cloud, Cluster::start(&["--no-node", "--node-grace", "1h", &flag, "--machine-provider-timeout", timeout]))
    }

    fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.file("next"), text).unwrap();
        fs::rename(self.file("next"), self.file(name)).unwrap();
    }

    fn hosts(&self) -> Vec<Value> {
        let files = fs::read_dir(self.file("hosts")).unwrap();
        files.map(|file| serde_json::from_slice(&fs::read(file.unwrap().path()).unwrap()).unwrap()).collect()
    }
}

fn order(cluster: &Cluster, name: &str) -> String {
    cluster.create(MACHINES, object("Machine", name, from("cloud", "east")))
}

#[test]
fn a_programs_host_joins_with_what_it_is_given() {
    let Some(()) = isolate() else { return };
    let (cloud, cluster) = Cloud::start("5m");
    let path = order(&cluster, "m");
    assert_eq!(says(&cluster, &path, "Ready", "yet; its provider says: up")["status"]["phase"], "Provisioned");

    let (host, data) = (cloud.hosts().remove(0), cloud.file("data"));
    let join = &host["join"];
    let mut agent = berth();
    agent.args(["join", "--server", join["server"].text(), "--token", join["token"].text()]);
    agent.args(["--node-name", host["nodeName"].text(), "--node-labels", join["nodeLabels"].text()]);
    let agent = Agent(agent.arg("--data-dir").arg(&data).stderr(Stdio::null()).spawn().unwrap(), data);
    let machine = cluster.wait(&path, "is ready", is_ready);
    assert_eq!(machine["spec"]["providerID"], format!("cloud://hosts/{}", node_name(&machine)));
    cluster
        .wait_gone(&format!("/api/v1/namespaces/kube-system/secrets/bootstrap-token-{}", &join["token"].text()[..6]));
    drop(agent);

    // An edit must not lose track of the host.
    cluster.patch(&path, json!({"spec": from("simulated", "west")}));
    cluster.delete(&path);
    cluster.wait_gone(&path);
    assert!(cloud.hosts().is_empty() && cluster.list(NODES).is_empty());
}

struct Agent(std::process::Child, PathBuf);

impl Drop for Agent {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
        berth().args(["down", "--data-dir"]).arg(&self.1).output().unwrap();
    }
}

#[test]
fn a_programs_failures_are_reported_and_only_final_ones_are_not_retried() {
    let (cloud, cluster) = Cloud::start("5m");
    cloud.write(
        "create",
        r"case $host in
            */full-*) printf 'out of \033capacity\n' >&2; exit 1 ;;
            */wrong-*) echo no such image >&2; exit 2 ;;
            */mute-*) exit ;;
            */loud-*) head -c 1000000 /dev/zero ;;
        esac",
    );
    let cases = [
        (
            "full",
            "provider cloud cannot create its host: the program ended with exit status: 1: out of capacity",
            "Provisioning",
        ),
        ("wrong", "no such image", "Failed"),
        ("mute", "is no answer", "Provisioning"),
        ("loud", "printed more than", "Provisioning"),
    ];
    for (name, words, phase) in cases {
        assert_eq!(says(&cluster, &order(&cluster, name), "Ready", words)["status"]["phase"], phase);
    }
    let (full, wrong) = (format!("{MACHINES}/full"), format!("{MACHINES}/wrong"));
    cloud.write("create", "");
    says(&cluster, &full, "Ready", "has not joined");
    assert_eq!(cluster.get(&wrong)["status"]["errorReason"], "CreateError");

    cloud.write("delete", "echo locked >&2; exit 2");
    cluster.delete(&full);
    says(&cluster, &full, "Ready", "cannot delete its host: the program ended with exit status: 2: locked");
    cloud.write("delete", "");
    cluster.wait_gone(&full);
}

#[test]
fn a_program_that_hangs_is_killed_with_what_it_started() {
    let (cloud, cluster) = Cloud::start("1s");
    cloud.write("create", "sleep 600 & [ -s child ] || echo $! >child; wait");
    let path = order(&cluster, "m");
    says(&cluster, &path, "Ready", "the program was killed after 1s");
    let child =
        until_some("it has a child", || fs::read_to_string(cloud.file("child")).ok().filter(|it| !it.is_empty()));
    until("the child is dead", || fs::read(format!("/proc/{}/cmdline", child.trim())).unwrap_or_default().is_empty());
    cloud.write("create", "");
    says(&cluster, &path, "Ready", "has not joined");
}

#[test]
fn a_create_that_outlives_its_server_leaks_no_host() {
    let (cloud, mut cluster) = Cloud::start("5m");
    cloud
        .write("create", "touch began; while [ -e began ]; do sleep 0.05; done; trap 'touch ended' EXIT; trap '' PIPE");
    let path = order(&cluster, "m");
    until("the program runs", || cloud.file("began").exists());
    cluster.delete(&path);
    cluster.restart();
    says(&cluster, &path, "Ready", "its host is being ended");
    fs::remove_file(cloud.file("began")).unwrap();
    until("the program has ended", || cloud.file("ended").exists());
    cluster.wait_gone(&path);
    assert_eq!(cloud.hosts(), [Value::Null; 0]);
}

#[test]
fn a_host_that_has_vanished_fails_its_machine() {
    let (cloud, mut cluster) = Cloud::start("5m");
    let path = order(&cluster, "m");
    let machine = says(&cluster, &path, "Ready", "has not joined");
    fs::remove_file(cloud.file("hosts").join(node_name(&machine))).unwrap();
    cluster.restart();
    assert_eq!(says(&cluster, &path, "Ready", "provider cloud no longer has its host")["status"]["phase"], "Failed");
    assert!(cloud.hosts().is_empty());
}

#[test]
fn a_bad_registration_is_refused_by_name() {
    for (flag, words) in
        [("cloud=/no/such", "/no/such is not the path"), ("simulated=/bin/sh", "simulated is built in")]
    {
        let output = berth().args(["up", "--no-node", "--machine-provider", flag, "--", "true"]).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && said.contains(words), "{said}");
    }
}

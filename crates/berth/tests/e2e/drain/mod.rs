//! `berth drain`, and the drains of other tools.

mod blocked;
mod surge;

use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStderr, Stdio};

use berth_api::{HOSTNAME_LABEL, JsonExt};
use serde_json::{Value, json};

use crate::support::*;

/// A drain in progress.
struct Drain {
    child: Child,
    progress: Lines<BufReader<ChildStderr>>,
}

impl Drain {
    /// `line` is split at spaces.
    fn start(cluster: &Cluster, line: &str) -> Self {
        let mut command = cluster.command(&["drain", "-o", "json"]);
        command.args(line.split(' ')).args((!line.contains("--timeout")).then_some("--timeout=1m"));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self { progress: BufReader::new(child.stderr.take().unwrap()).lines(), child }
    }

    #[track_caller]
    fn await_line(&mut self, words: &str) {
        assert!(self.progress.any(|line| line.unwrap().contains(words)), "it never said {words:?}");
    }

    #[track_caller]
    fn ends_with(self, code: i32) -> Value {
        let progress: Vec<_> = self.progress.map(Result::unwrap).collect();
        let output = self.child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{progress:#?}");
        serde_json::from_slice(&output.stdout).unwrap()
    }
}

/// Two simulated nodes, and the name of the first.
fn two_nodes() -> (Cluster, String) {
    let cluster = Cluster::start(&["--no-node", "--simulated-nodes", "2", "--node-grace", "1h"]);
    let name = name_of(&cluster.list(NODES)[0]).to_owned();
    (cluster, name)
}

/// Starts a Deployment whose pods all sit on `node`, though they may go elsewhere.
fn deploy(cluster: &Cluster, node: &str, name: &str, replicas: u32, script: Value) -> String {
    let term = json!({"matchExpressions": [{"key": HOSTNAME_LABEL, "operator": "In", "values": [node]}]});
    let affinity = json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": term}]}});
    let mut deployment =
        workload(name, replicas, spec(json!({}), json!({"affinity": affinity, "terminationGracePeriodSeconds": 2})));
    for (key, value) in script.entries() {
        deployment["spec"]["template"]["metadata"]["annotations"]
            .set(&format!("simulated.berth.dev/{key}"), value.clone());
    }
    let path = cluster.create(DEPLOYMENTS, deployment);
    cluster.wait(&path, "is ready", |it| it["status"]["readyReplicas"] == replicas);
    assert!(cluster.homes(name, replicas as usize).iter().all(|home| home == node));
    path
}

fn protect(cluster: &Cluster, app: &str, mut spec: Value) -> String {
    spec.set("selector", json!({"matchLabels": {"app": app}}));
    let path = cluster.create(BUDGETS, json!({"metadata": {"generateName": "guard-"}, "spec": spec}));
    cluster.wait(&path, "is counted", |it| it["status"]["observedGeneration"] == 1);
    path
}

/// Runs `work`, and returns the fewest pods of `app` that were ready at any moment meanwhile.
fn fewest_ready(cluster: &Cluster, app: &str, work: impl FnOnce()) -> usize {
    let list = cluster.get(PODS);
    let events =
        cluster.watch(&format!("{PODS}?watch=1&resourceVersion={}", list["metadata"]["resourceVersion"].text()));
    work();
    cluster.create(PODS, pod("end", plain_spec()));
    let serves = |pod: &Value| pod["metadata"]["labels"]["app"] == app && is_ready(pod) && !is_deleting(pod);
    let mut ready: Vec<_> =
        list["items"].items().iter().filter(|pod| serves(pod)).map(|pod| name_of(pod).to_owned()).collect();
    let counts = events.take_while(|event| name_of(&event["object"]) != "end").map(|event| {
        let name = name_of(&event["object"]);
        ready.retain(|other| other != name);
        ready.extend((event["type"] != "DELETED" && serves(&event["object"])).then(|| name.into()));
        ready.len()
    });
    counts.min().unwrap()
}

fn column<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.items().iter().map(|item| item[field].text()).collect()
}

#[test]
fn a_drain_keeps_to_the_budget_and_leaves_daemon_and_mirror_pods() {
    let (cluster, node) = two_nodes();
    deploy(&cluster, &node, "web", 4, json!({"start-after": "200ms"}));
    protect(&cluster, "web", json!({"maxUnavailable": 1}));
    let mut set = workload("daemon", 0, plain_spec());
    set["spec"].unset("replicas");
    cluster.create("/apis/apps/v1/namespaces/default/daemonsets", set);
    cluster.homes("daemon", 2);
    let mut mirror = pod("mirror", spec(json!({}), json!({"nodeName": node})));
    mirror["metadata"].set("annotations", json!({"kubernetes.io/config.mirror": "hash"}));
    cluster.create(PODS, mirror);

    let drain = || {
        let report = Drain::start(&cluster, &node).ends_with(0);
        assert_eq!((report["outcome"].text(), report["gone"].items().len()), ("Drained", 4));
        assert_eq!(column(&report["left"], "reason"), ["DaemonSet", "Mirror"]);
    };
    assert_eq!(fewest_ready(&cluster, "web", drain), 3);
    assert!(!cluster.homes("web", 4).contains(&node));
    assert_eq!(cluster.get(&format!("{NODES}/{node}"))["spec"]["unschedulable"], true);
}

#[test]
fn a_pod_that_ignores_sigterm_is_named() {
    let (cluster, node) = two_nodes();
    deploy(&cluster, &node, "deaf", 1, json!({"ignore-sigterm": "true"}));
    deploy(&cluster, &node, "prompt", 1, json!({}));
    let gone = Drain::start(&cluster, &node).ends_with(0)["gone"].take();
    let killed =
        |app| &gone.items().iter().find(|pod| pod["name"].text().starts_with(app)).unwrap()["killedContainers"];
    assert_eq!([killed("prompt"), killed("deaf")], [&json!([]), &json!(["main"])]);
}

#[test]
fn a_drain_goes_on_when_the_budget_frees() {
    let (cluster, node) = two_nodes();
    deploy(&cluster, &node, "web", 1, json!({}));
    let budget = protect(&cluster, "web", json!({"minAvailable": 1}));
    let mut drain = Drain::start(&cluster, &node);
    drain.await_line("waits for disruption budget guard-");
    cluster.patch(&budget, json!({"spec": {"minAvailable": 0}}));
    drain.ends_with(0);
}

#[test]
fn bad_input_is_explained() {
    let cluster = Cluster::control_plane();
    let node = cluster.add_node("a1");
    assert!(stderr_of(&mut cluster.command(&["drain", "a1", "typo"])).contains("there is no node \"typo\""));
    assert!(stderr_of(&mut cluster.command(&["drain", "-l", "a=b"])).contains("no node has the labels"));
    assert!(stderr_of(&mut cluster.command(&["drain", "a1", "--context", "x"])).contains("cannot find a cluster"));
    assert_eq!(cluster.command(&["drain"]).output().unwrap().status.code(), Some(2));
    assert!(cluster.get(&node)["spec"]["unschedulable"].is_null());
}

fn drains_with(program: &str, command: &[&str]) {
    let Some(()) = require(program) else { return };
    let (cluster, node) = two_nodes();
    deploy(&cluster, &node, "web", 2, json!({"start-after": "200ms"}));
    protect(&cluster, "web", json!({"minAvailable": "50%"}));
    let drain = || {
        let output = cluster.run(program, &[command, &[&node, "--ignore-daemonsets", "--timeout=60s"]].concat(), "");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    };
    assert_eq!(fewest_ready(&cluster, "web", drain), 1);
    assert!(!cluster.homes("web", 2).contains(&node));
}

#[test]
fn kubectl_drains_a_node() {
    drains_with("kubectl", &["drain"]);
}

#[test]
fn oc_drains_a_node() {
    drains_with("oc", &["adm", "drain"]);
}

#[test]
fn a_drain_goes_on_when_the_budget_stops_covering_the_pod() {
    let (cluster, node) = two_nodes();
    deploy(&cluster, &node, "web", 1, json!({}));
    let budget = protect(&cluster, "web", json!({"minAvailable": 1}));
    let mut drain = Drain::start(&cluster, &node);
    drain.await_line("waits for disruption budget");
    cluster.patch(&budget, json!({"spec": {"selector": {"matchLabels": {"app": "other"}}}}));
    drain.ends_with(0);
}

//! The real kube-scheduler runs against berth's API under another name, and both are shown the same pods.
//!
//! `BERTH_PLACEMENT_SEEDS=FROM..TO` chooses the clusters.

use std::process::{Child, Command, Stdio};

use berth_api::{JsonExt, find_condition};
use serde_json::{Value, json};

use super::random::{Dice, pin};
use crate::support::*;

const BERTH: &str = "default-scheduler";
const UPSTREAM: &str = "upstream";
const PODS_PER_CLUSTER: usize = 20;

struct Scheduler(Child);

impl Scheduler {
    fn start(cluster: &Cluster) -> Self {
        let config = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": cluster.kubeconfig(), "qps": 1000, "burst": 1000},
            "leaderElection": {"leaderElect": false},
            "profiles": [{"schedulerName": UPSTREAM}],
        });
        let path = cluster.data_dir().with_file_name("scheduler.json");
        std::fs::write(&path, config.to_string()).unwrap();
        let mut command = Command::new("kube-scheduler");
        Self(command.arg("--secure-port=0").arg("--config").arg(path).stderr(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

fn pods_beside(pod: &Value) -> String {
    format!("{NAMESPACES}/{}/pods", pod["metadata"]["namespace"].text())
}

fn remove(cluster: &Cluster, path: &str) {
    cluster.delete(&format!("{path}?gracePeriodSeconds=0"));
}

/// The node that a scheduler gives the pod, or its reasons for giving none.
fn verdict(cluster: &Cluster, scheduler: &str, pod: &Value, pinned_to: Option<&str>) -> Result<String, String> {
    let mut pod = pod.clone();
    pod["spec"].set("schedulerName", scheduler);
    pinned_to.inspect(|node| pod["spec"]["containers"][0]["resources"]["limits"].set(&pin(node), "1"));
    let path = cluster.create(&pods_beside(&pod), pod);
    let scheduled = |pod: &Value| find_condition(&pod["status"], "PodScheduled").clone();
    let pod = cluster.wait(&path, "is decided", |pod| !scheduled(pod).is_null());
    remove(cluster, &path);
    pod["spec"]["nodeName"].as_str().map(String::from).ok_or_else(|| scheduled(&pod)["message"].text().into())
}

/// Returns the names of its nodes, and the paths of all that it made.
fn build(cluster: &Cluster, dice: &mut Dice, seed: u64) -> (Vec<String>, Vec<String>) {
    let names: Vec<_> = (0..dice.0.usize(2..=6)).map(|index| format!("n{seed}-{index}")).collect();
    let mut paths = Vec::new();
    for name in &names {
        let path = cluster.create(NODES, dice.node(name));
        cluster.wait(&path, "has its final taints", |node| !node["spec"]["taints"].to_string().contains("not-ready"));
        paths.push(path);
        for _ in 0..dice.0.usize(..4) {
            let resident = dice.resident(name);
            let path = cluster.create(&pods_beside(&resident), resident);
            match dice.0.u8(..10) {
                0 => drop(cluster.delete(&path)),
                1 => drop(cluster.patch(&format!("{path}/status"), json!({"status": {"phase": "Succeeded"}}))),
                _ => {}
            }
            paths.push(path);
        }
    }
    // Once kube-scheduler has filled the newest node, it knows all the others.
    let last = format!("n{seed}-last");
    paths.push(
        cluster
            .create(NODES, json!({"metadata": {"name": last}, "status": {"capacity": {"pods": "1", pin(&last): "1"}}})),
    );
    let limits = json!({"resources": {"limits": {pin(&last): "1"}}});
    let filler = pod(&last, spec(limits, json!({"schedulerName": UPSTREAM, "tolerations": [{"operator": "Exists"}]})));
    paths.push(cluster.create(PODS, filler));
    cluster.homes(&last, 1);
    (names, paths)
}

#[test]
fn berth_and_kube_scheduler_agree_on_where_a_pod_fits() {
    let Some(()) = require("kube-scheduler") else { return };
    let cluster = Cluster::control_plane();
    cluster.create(NAMESPACES, json!({"metadata": {"name": "other", "labels": {"team": "other"}}}));
    cluster.wait(&format!("{NAMESPACES}/other/serviceaccounts/default"), "exists", |_| true);
    let class = json!({"metadata": {"name": "heavy"}, "handler": "runc", "overhead": {"podFixed": {"cpu": "750m"}}});
    cluster.create("/apis/node.k8s.io/v1/runtimeclasses", class);
    let _scheduler = Scheduler::start(&cluster);

    let seeds = std::env::var("BERTH_PLACEMENT_SEEDS").unwrap_or("0..8".into());
    let (from, to) = seeds.split_once("..").unwrap();
    let (mut fits, mut misfits) = (0, 0);
    for seed in from.parse().unwrap()..to.parse().unwrap() {
        let mut dice = Dice(fastrand::Rng::with_seed(seed));
        let (nodes, paths) = build(&cluster, &mut dice, seed);
        for _ in 0..PODS_PER_CLUSTER {
            let (pod, node) = (dice.candidate(&nodes), dice.pick(json!(nodes)));
            for pinned_to in [None, node.as_str()] {
                let ours = verdict(&cluster, BERTH, &pod, pinned_to);
                // kube-scheduler learns of a removal and of the next pod in no fixed order, so it may answer from the past.
                let mut answers = (0..3).map(|_| verdict(&cluster, UPSTREAM, &pod, ours.as_deref().ok().or(pinned_to)));
                let mut theirs = None;
                let agrees = answers.any(|answer| theirs.insert(answer).as_ref().ok() == ours.as_ref().ok());
                assert!(agrees, "seed {seed}, pinned to {pinned_to:?}\nberth: {ours:?}\nupstream: {theirs:?}\n{pod}");
                *(if ours.is_ok() { &mut fits } else { &mut misfits }) += 1;
            }
        }
        paths.iter().rev().for_each(|path| remove(&cluster, path));
    }
    println!("agreed on {fits} fits and {misfits} misfits");
    assert!(fits * 5 > misfits && misfits * 5 > fits, "the cases are lopsided: {fits} fit and {misfits} do not");
}

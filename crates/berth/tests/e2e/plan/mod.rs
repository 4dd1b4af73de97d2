//! `berth plan`, held against what then really happens.

mod kubernetes;
mod scenario;
mod upstream;

use std::collections::BTreeMap;
use std::process::Command;

use berth_api::{JsonExt, ZONE_LABEL};
use serde_json::{Value, json};

use crate::support::{Cluster, is_deleting, is_ready, name_of, plain_spec, stderr_of, until, workload};

const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";

/// The exit status, and the forecast.
#[track_caller]
fn forecast(command: &mut Command) -> (i32, Value) {
    let output = command.args(["-o", "json"]).output().unwrap();
    let forecast = serde_json::from_slice(&output.stdout);
    (output.status.code().unwrap(), forecast.unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr))))
}

/// Waits until the app has exactly this many pods, all ready, and counts them by zone.
fn spread(cluster: &Cluster, app: &str, replicas: u32) -> BTreeMap<String, i64> {
    until(&format!("{app} is quiet"), || {
        let pods = cluster.pods_of(app);
        pods.len() == replicas as usize && pods.iter().all(|pod| is_ready(pod) && !is_deleting(pod))
    });
    let mut zones = BTreeMap::new();
    for pod in cluster.pods_of(app) {
        let node = cluster.get(&format!("/api/v1/nodes/{}", pod["spec"]["nodeName"].text()));
        *zones.entry(node["metadata"]["labels"][ZONE_LABEL].text().into()).or_default() += 1;
    }
    zones
}

#[test]
fn on_a_quiet_berth_cluster_a_drain_leaves_the_spread_that_was_forecast() {
    let cluster = Cluster::start(&["--no-node", "--simulated-nodes", "6", "--zones", "3"]);
    cluster.wait("/api/v1/nodes", "has six usable nodes", |list| {
        list["items"].items().iter().filter(|node| is_ready(node) && node["spec"]["taints"].is_null()).count() == 6
    });
    let apps = [("six", 6), ("seven", 7), ("eight", 8)];
    for (app, replicas) in apps {
        cluster.create(DEPLOYMENTS, workload(app, replicas, plain_spec()));
        spread(&cluster, app, replicas);
    }
    let mut nodes = cluster.list("/api/v1/nodes");
    nodes.sort_by_key(|node| node["metadata"]["labels"][ZONE_LABEL].to_string());
    // The second drain empties a zone.
    for node in nodes[..2].iter().map(name_of) {
        let (status, forecast) = forecast(&mut cluster.command(&["plan", "drain", node, "--runs", "3"]));
        assert_eq!((status, &forecast["policy"]), (0, &json!("berth")), "{forecast:#}");
        assert!(cluster.get(&format!("/api/v1/nodes/{node}"))["spec"]["unschedulable"].is_null());
        assert!(cluster.command(&["drain", node]).output().unwrap().status.success());
        assert_eq!(forecast["workloads"].items().len(), apps.len(), "{forecast:#}");
        for (app, replicas) in apps {
            let impact = forecast["workloads"].items().iter().find(|it| it["name"].text().ends_with(app)).unwrap();
            let expected: BTreeMap<_, _> =
                impact["spread"].entries().map(|(zone, it)| (zone.clone(), it.int())).collect();
            let real = spread(&cluster, app, replicas);
            // Which zone gets an odd pod turns on which workload's pod comes first.
            let sizes = |zones: &BTreeMap<String, i64>| {
                let mut sizes: Vec<_> = zones.values().copied().collect();
                sizes.sort_unstable();
                sizes
            };
            assert!(
                real.keys().eq(expected.keys()) && sizes(&real) == sizes(&expected),
                "{app}: {real:?}, {expected:?}"
            );
        }
    }
}

#[test]
fn a_forecast_from_files_gates_a_script_and_bad_input_is_an_error() {
    let folder = tempfile::TempDir::new().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    write(
        "cluster.yaml",
        "
{apiVersion: v1, kind: Node, metadata: {name: n1}, status: {allocatable: {pods: '9'}, conditions: [{type: Ready, status: 'True'}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: bare}, spec: {nodeName: n1, containers: [{name: a, image: b}]}, status: {phase: Running}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudgetList, items: []}",
    );
    write("pod.yaml", "{apiVersion: v1, kind: Pod, metadata: {name: new}, spec: {containers: [{name: a, image: b}]}}");
    let plan = |line: &str| {
        let mut command = crate::support::berth();
        command.arg("plan").args(line.split(' ')).args(["--from", "cluster.yaml"]).current_dir(folder.path());
        command
    };
    let (status, blocked) = forecast(&mut plan("drain n1"));
    assert_eq!((status, &blocked["blockers"][0]["reason"]), (3, &json!("Unmanaged")));
    let (status, forced) = forecast(&mut plan("drain node/n1 --force"));
    assert_eq!((status, &forced["moves"][0]["fate"]), (0, &json!("notReplaced")), "{forced:#}");
    let (status, applied) = forecast(&mut plan("apply -f pod.yaml -n other --runs 3"));
    assert_eq!((status, &applied["moves"][0]["replacement"]), (0, &json!("other/new")), "{applied:#}");
    assert!(stderr_of(&mut plan("drain n2")).contains("there is no node \"n2\"; try n1"));
    assert!(stderr_of(&mut plan("zone-loss a")).contains("there is no zone \"a\""));
    assert!(stderr_of(&mut plan("apply -f missing.yaml")).contains("cannot read missing.yaml"));
}

//! StatefulSets, DaemonSets, Jobs, CronJobs and autoscalers. The simulator tests their timing, and faults.

mod autoscalers;
mod cron_jobs;
mod daemon_sets;
mod jobs;
mod replicas;
mod stateful_sets;

use berth_api::{JsonExt, find_condition};
use serde_json::{Value, json};

use crate::support::*;

const JOBS: &str = "/apis/batch/v1/namespaces/default/jobs";
const REVISIONS: &str = "/apis/apps/v1/namespaces/default/controllerrevisions";

fn simulated(nodes: &str) -> Cluster {
    Cluster::start(&["--simulated-nodes", nodes])
}

/// Its node has no agent, so that the test decides when a pod is ready, ends or goes.
fn by_hand() -> Cluster {
    let cluster = Cluster::control_plane();
    cluster.add_node("a1");
    cluster
}

fn label<'a>(object: &'a Value, key: &str) -> &'a str {
    object["metadata"]["labels"][key].text()
}

fn image_of(pod: &Value) -> &str {
    pod["spec"]["containers"][0]["image"].text()
}

fn set_image(cluster: &Cluster, path: &str, image: &str) {
    cluster.patch(path, json!({"spec": {"template": {"spec": {"containers": [{"name": "main", "image": image}]}}}}));
}

/// Waits until the controller has seen the present spec, and the status has these numbers.
#[track_caller]
fn wait_counts(cluster: &Cluster, path: &str, counts: Value) -> Value {
    cluster.wait(path, &format!("has {counts}"), |it| {
        it["status"].get("observedGeneration").is_none_or(|seen| *seen == it["metadata"]["generation"])
            && counts.entries().all(|(name, count)| it["status"][name].int() == count.int())
    })
}

/// Waits until the condition has that reason, and returns the object.
#[track_caller]
fn wait_reason(cluster: &Cluster, path: &str, condition: &str, reason: &str) -> Value {
    cluster.wait(path, &format!("is {condition}: {reason}"), |it| {
        find_condition(&it["status"], condition)["reason"] == reason
    })
}

/// Reports that a pod's container has exited, as its node would.
fn end_pod(cluster: &Cluster, name: &str, code: i64) {
    let state = json!({"terminated": {"exitCode": code}});
    let phase = if code == 0 { "Succeeded" } else { "Failed" };
    let status = json!({"phase": phase, "containerStatuses": [{"name": "main", "state": state}]});
    cluster.patch(&format!("{PODS}/{name}/status"), json!({"status": status}));
}

/// Confirms that a deleted pod has stopped, as its node would.
fn release_pod(cluster: &Cluster, name: &str) {
    let path = format!("{PODS}/{name}");
    cluster.wait(&path, "is being deleted", is_deleting);
    cluster.delete(&format!("{path}?gracePeriodSeconds=0"));
}

/// Rolls `path` on to a second image and back, all with kubectl. Its pods have the label `app=NAME`.
fn roll_with_kubectl(cluster: &Cluster, kind: &str, name: &str) -> Option<()> {
    require("kubectl")?;
    let rollout = |verb: &str| cluster.kubectl(&format!("rollout {verb} {kind}/{name}"), "");
    let runs = |image: &str| {
        rollout("status --timeout=60s");
        cluster.pods_of(name).iter().for_each(|pod| assert_eq!(image_of(pod), image));
    };
    let first = image_of(&cluster.pods_of(name)[0]).to_owned();
    cluster.kubectl(&format!("set image {kind}/{name} main=app:next"), "");
    runs("app:next");
    assert!(rollout("history --revision=2").contains("app:next"));
    rollout("undo");
    runs(&first);
    let before = cluster.pods_of(name)[0]["metadata"]["uid"].take();
    rollout("restart");
    runs(&first);
    assert!(cluster.pods_of(name).iter().all(|pod| pod["metadata"]["uid"] != before));
    let history = rollout("history");
    assert_eq!(history.split_whitespace().filter_map(|word| word.parse().ok()).collect::<Vec<u8>>(), [2, 3, 4]);
    Some(())
}

//! Whether the cluster has nothing left to do. A new controller adds what "done" means for its kind.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::resource::{BUDGETS, DAEMON_SETS, DEPLOYMENTS, JOBS, NAMESPACES, REPLICA_SETS, STATEFUL_SETS};
use berth_api::{JsonExt, Key, Query};
use berth_runtime::Runtime;
use berth_store::State;
use serde_json::Value;

use super::{Monitor, is_deleting, is_finished, is_ready, name_of, node_of, workloads};
use crate::host::Host;
use crate::{Verdict, ensure};

pub fn check_converged(monitor: &Monitor, store: &State, hosts: &[Arc<Host>]) -> Verdict {
    hosts.iter().try_for_each(|host| check_host(monitor, host))?;
    monitor.pods.iter().try_for_each(|(key, pod)| check_pod(monitor, pod).map_err(|why| format!("{key} {why}")))?;
    for resource in [NAMESPACES, REPLICA_SETS, DEPLOYMENTS, BUDGETS, STATEFUL_SETS, DAEMON_SETS, JOBS] {
        for object in store.list(&Query::all(resource)).items {
            let is_done = !object.is_deleting() && is_done(resource, &object.value(), &monitor.pods);
            ensure(is_done, || format!("{} is not as it should be: {}", object.key, object.value()["status"]))?;
        }
    }
    Ok(())
}

fn check_host(monitor: &Monitor, host: &Host) -> Verdict {
    let name = &host.machine.name;
    let node = monitor.nodes.get(&Key::node(name.clone())).unwrap_or(&Value::Null);
    let is_trouble = |taint: &Value| ["/not-ready", "/unreachable"].iter().any(|it| taint["key"].text().ends_with(it));
    let is_well = !host.is_cut_off() && is_ready(node) && !node["spec"]["taints"].items().iter().any(is_trouble);
    ensure(is_well, || format!("{name} is not ready"))?;
    let own = || monitor.pods.values().filter(|pod| node_of(pod) == name);
    for pod in own().filter(|pod| is_ready(pod)) {
        let runs = host.containers.is_running(pod["metadata"]["uid"].text());
        ensure(runs, || format!("pod {} is shown as ready, and does not run", name_of(pod)))?;
    }
    host.containers.pods().into_iter().try_for_each(|uid| {
        ensure(own().any(|pod| pod["metadata"]["uid"] == uid), || format!("{name} keeps the remains of pod {uid}"))
    })
}

/// A pod may stay without a node only if it fits on none.
fn check_pod(monitor: &Monitor, pod: &Value) -> Verdict {
    ensure(!is_deleting(pod), || "is still being deleted".into())?;
    if !node_of(pod).is_empty() {
        return ensure(is_ready(pod) || is_finished(pod), || "is not ready".into());
    }
    let cluster = monitor.cluster();
    cluster.nodes.iter().map(|node| name_of(node)).try_for_each(|node| {
        let fits = cluster.check_room(pod, node).is_ok() && cluster.check_choice(pod, node).is_ok();
        ensure(!fits, || format!("has no node, but fits on {node}"))
    })
}

fn is_done(resource: &str, object: &Value, pods: &BTreeMap<Key, Value>) -> bool {
    let (metadata, status, wanted) = (&object["metadata"], &object["status"], object["spec"]["replicas"].int());
    let all: Vec<_> =
        pods.values().filter(|pod| pod["metadata"]["ownerReferences"][0]["uid"] == metadata["uid"]).collect();
    let owned = || all.iter().filter(|pod| !is_finished(pod));
    let is_observed = status["observedGeneration"] == metadata["generation"];
    match resource {
        REPLICA_SETS => {
            let ready = owned().filter(|pod| is_ready(pod)).count() as i64;
            is_observed && owned().count() as i64 == wanted && status["readyReplicas"].int() == ready
        }
        DEPLOYMENTS => is_observed && status["replicas"].int() == wanted && status["updatedReplicas"].int() == wanted,
        BUDGETS => is_observed && status["disruptedPods"].is_null(),
        STATEFUL_SETS => is_observed && workloads::stateful_set_is_done(object, &all),
        DAEMON_SETS => is_observed && workloads::daemon_set_is_done(object, &all),
        JOBS => workloads::job_is_done(object, &all),
        _ => true,
    }
}

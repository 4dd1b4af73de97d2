//! What `berth up` shows while the manifests' pods start.

use std::collections::BTreeSet;
use std::time::Duration;

use berth_api::resource::{MACHINE_SETS, PODS, SERVICE_ACCOUNTS};
use berth_api::{JsonExt, Key, Object, Query, find_condition};
use berth_registry::Registry;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use crate::cluster::Cluster;
use crate::output::{note, table};

/// After this long with no progress, the cluster is handed over as it is.
const PATIENCE: Duration = Duration::from_secs(10);
/// Lets a burst of changes pass before counting again.
const PAUSE: Duration = Duration::from_millis(25);
const MAX_LISTED_PODS: usize = 20;

/// Waits for what every script assumes: a default ServiceAccount, the ClusterVersion, and nodes that take pods.
pub async fn await_basics(cluster: &Cluster) {
    let (store, deadline) = (cluster.registry.store(), Instant::now() + PATIENCE);
    let (_, mut changes) = store.feed();
    let is_usable = |node: &Object| {
        let node = node.value();
        let is_not_ready = |taint: &Value| taint["key"] == berth_api::taint_key::NOT_READY;
        find_condition(&node["status"], "Ready")["status"] == "True"
            && !node["spec"]["taints"].items().iter().any(is_not_ready)
    };
    let mut awaited = cluster.node.iter().chain(&cluster.simulated).peekable();
    let mut is_there = || {
        while awaited.next_if(|name| store.get(&Key::node(*name)).is_some_and(|node| is_usable(&node))).is_some() {}
        awaited.peek().is_none()
            && store.get(&Key::new(SERVICE_ACCOUNTS, "default", "default")).is_some()
            && store.get(&berth_upgrade::version_key()).is_some_and(|it| it.content()["status"].is_object())
    };
    while !is_there() && timeout_at(deadline, changes.recv()).await.is_ok() {}
}

pub async fn await_pods(registry: &Registry, applied: &[Key]) {
    let (_, mut changes) = registry.store().feed();
    let (mut shown, mut told, mut deadline) = (None, BTreeSet::new(), Instant::now() + PATIENCE);
    let pods = loop {
        let wanted = wanted_pods(registry, applied);
        if wanted == 0 {
            return;
        }
        let pods = pods_of(registry, applied);
        let ready = pods.iter().filter(|pod| is_up(pod)).count();
        if shown < Some(ready) {
            note(format_args!("Pods ready: {ready} of {wanted}"));
            (shown, deadline) = (Some(ready), Instant::now() + PATIENCE);
        }
        let troubles: Vec<_> =
            pods.iter().filter_map(|pod| Some(format!("{} waits: {}", name_of(pod), trouble(pod)?))).collect();
        troubles.iter().filter(|trouble| told.insert((*trouble).clone())).for_each(note);
        if (ready + troubles.len() == wanted && pods.len() == wanted)
            || timeout_at(deadline, changes.recv()).await.is_err()
        {
            break pods;
        }
        tokio::time::sleep(PAUSE).await;
        while changes.try_recv().is_ok() {}
    };
    let row = |pod: &Value| [format!("  {}", name_of(pod)), address_of(pod), pod["status"]["phase"].text().into()];
    note(table(&pods.iter().take(MAX_LISTED_PODS).map(row).collect::<Vec<_>>()));
    if pods.len() > MAX_LISTED_PODS {
        note(format_args!("  and {} more", pods.len() - MAX_LISTED_PODS));
    }
}

fn wanted_pods(registry: &Registry, applied: &[Key]) -> usize {
    let count = |key: &Key| match registry.store().get(key) {
        Some(_) if key.resource == PODS => 1,
        Some(_) if key.resource == MACHINE_SETS => 0,
        Some(object) => object.value()["spec"]["replicas"].as_u64().unwrap_or(0) as usize,
        None => 0,
    };
    applied.iter().map(count).sum()
}

/// The pods that were applied, or that something applied controls.
fn pods_of(registry: &Registry, applied: &[Key]) -> Vec<Value> {
    let (store, kinds) = (registry.store(), registry.kinds());
    let controller = |key: &Key| {
        let owner = store.get(key)?.controller()?.clone();
        Some(key.sibling(&kinds.by_kind(&owner.api_version, &owner.kind)?.resource, owner.name))
    };
    let is_ours = |pod: &Object| {
        std::iter::successors(Some(pod.key.clone()), controller).take(3).any(|key| applied.contains(&key))
    };
    store
        .list(&Query::all(PODS))
        .items
        .iter()
        .filter(|pod| !pod.is_deleting() && is_ours(pod))
        .map(|pod| pod.value())
        .collect()
}

fn is_up(pod: &Value) -> bool {
    find_condition(&pod["status"], "Ready")["status"] == "True" || pod["status"]["phase"] == "Succeeded"
}

fn trouble(pod: &Value) -> Option<&str> {
    let status = &pod["status"];
    let containers = ["initContainerStatuses", "containerStatuses"].into_iter().flat_map(|list| status[list].items());
    let mut messages = containers.map(|it| &it["state"]["waiting"]).chain([find_condition(status, "PodScheduled")]);
    messages
        .find_map(|it| it["message"].as_str())
        .or((status["phase"] == "Failed").then_some("it has failed; see its log"))
}

fn name_of(pod: &Value) -> String {
    format!("{}/{}", pod["metadata"]["namespace"].text(), pod["metadata"]["name"].text())
}

fn address_of(pod: &Value) -> String {
    let port = &pod["spec"]["containers"][0]["ports"][0];
    match (pod["status"]["podIP"].as_str(), port["containerPort"].as_i64()) {
        (Some(address), Some(number)) if port["name"] == "http" => format!("http://{address}:{number}"),
        (Some(address), Some(number)) => format!("{address}:{number}"),
        (address, _) => address.unwrap_or("-").into(),
    }
}

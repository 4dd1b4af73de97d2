//! Registers the Node, keeps its status true, and renews its Lease.

use std::cmp::Reverse;
use std::sync::atomic::Ordering;

use berth_api::{
    Condition, HOSTNAME_LABEL, JsonExt, KUBERNETES_VERSION, Key, Object, Owner, Reply, Revision, Status, Write,
    architecture, stable_hash,
};
use berth_lifecycle::Gauge;
use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::time::{Instant, MissedTickBehavior};

use crate::site::Site;
use crate::{Agent, RETRY_PAUSE, Updates};

const MAX_PODS: u32 = 110;
const MAX_IMAGES: usize = 50;
/// Nothing tells the agent of an import, so it also lists its images once in this many beats.
const BEATS_PER_LISTING: u32 = 6;
/// The reasons of each condition, when it holds and when it does not.
const PRESSURES: [(Gauge, &str, &str); 3] = [
    (Gauge::Memory, "KubeletHasInsufficientMemory", "KubeletHasSufficientMemory"),
    (Gauge::Disk, "KubeletHasDiskPressure", "KubeletHasNoDiskPressure"),
    (Gauge::Processes, "KubeletHasInsufficientPID", "KubeletHasSufficientPID"),
];

pub async fn run(agent: &Site, mut changes: Updates) {
    // Nodes that start together must not beat together.
    let offset = agent.heartbeat_interval.mul_f64((stable_hash(agent.machine.name.as_str()) % 1000) as f64 / 1000.0);
    let mut ticks = tokio::time::interval_at(Instant::now() + offset, agent.heartbeat_interval);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut renews, mut beats, mut images, mut pressure) = (true, 0, Value::Null, agent.pressure.subscribe());
    let mut checked = None;
    loop {
        beats += u32::from(renews);
        if agent.has_new_images.swap(false, Ordering::Relaxed) || beats >= BEATS_PER_LISTING {
            (beats, images, checked) = (0, largest_images(agent).await, None);
        }
        if let Err(status) = beat(agent, renews, &images, &mut checked).await
            && !status.is_race()
        {
            tracing::warn!("cannot report node {}: {status}", agent.machine.name);
            tokio::time::sleep(RETRY_PAUSE.min(agent.heartbeat_interval)).await;
            continue;
        }
        (renews, checked) = tokio::select! {
            biased;
            _ = ticks.tick() => (true, checked),
            Some(_) = changes.next() => (false, checked),
            Ok(()) = pressure.changed() => (false, None),
        };
    }
}

async fn largest_images(agent: &Agent) -> Value {
    let mut images = agent.runtime.images().await;
    images.sort_by_key(|image| Reverse(image.size_bytes));
    let shown =
        images.iter().take(MAX_IMAGES).map(|image| json!({"names": image.names, "sizeBytes": image.size_bytes}));
    if images.is_empty() { Value::Null } else { shown.collect() }
}

/// `checked` is a revision of the Node whose status was found true.
async fn beat(agent: &Site, renews: bool, images: &Value, checked: &mut Option<Revision>) -> Result<(), Status> {
    let key = Key::node(agent.machine.name.clone());
    let Some(node) = agent.client.get(&key).await? else {
        let mut labels =
            json!({HOSTNAME_LABEL: key.name, "kubernetes.io/os": "linux", "kubernetes.io/arch": architecture()});
        agent.machine.labels.iter().for_each(|(name, value)| labels.set(name, value.as_str()));
        let node = json!({"metadata": {"labels": labels}, "status": status(agent, json!({}), images)});
        return match agent.client.write(Write::create(key, node)).await?.reply {
            Reply::Object(node) => renew_lease(agent, &node).await,
            Reply::Other(_) => Ok(()),
        };
    };
    if *checked == Some(node.revision) {
        return if renews { renew_lease(agent, &node).await } else { Ok(()) };
    }
    let value = node.content();
    let mut status = status(agent, value["status"].clone(), images);
    let is_outdated = status != value["status"];
    // The Lease goes first, or a node that was thought silent would be marked so again.
    if renews || is_outdated {
        renew_lease(agent, &node).await?;
    }
    if is_outdated {
        ready_condition(&mut status, agent).set("lastHeartbeatTime", agent.clock.now());
        agent.client.write(Write::update_status(&node, value, status)).await?;
    } else {
        *checked = Some(node.revision);
    }
    Ok(())
}

fn ready_condition<'a>(status: &'a mut Value, agent: &Agent) -> &'a mut Value {
    Condition::new("Ready", true, "KubeletReady", "The node is ready to run pods.").set_in(status, agent.clock.now())
}

/// What others have added to `status`, such as extended resources, is kept.
fn status(agent: &Site, mut status: Value, images: &Value) -> Value {
    let machine = &agent.machine;
    let amounts = [
        ("cpu", format!("{}m", machine.cpu_millis)),
        ("memory", format!("{}Ki", machine.memory_bytes / 1024)),
        ("ephemeral-storage", format!("{}Ki", machine.storage_bytes / 1024)),
        ("pods", MAX_PODS.to_string()),
    ];
    for (name, amount) in amounts {
        status["capacity"].set(name, berth_api::Quantity::of(&amount.into()).map(|amount| amount.to_string()));
    }
    status.set("allocatable", status["capacity"].clone());
    status.set(
        "addresses",
        json!([{"type": "InternalIP", "address": machine.address}, {"type": "Hostname", "address": machine.name}]),
    );
    machine.system.entries().for_each(|(name, value)| status["nodeInfo"].set(name, value.clone()));
    status["nodeInfo"].set("kubeletVersion", KUBERNETES_VERSION);
    status["nodeInfo"].set("containerRuntimeVersion", agent.runtime.version());
    status.set("images", images.clone());
    if machine.agent_port.is_some() || status["daemonEndpoints"]["kubeletEndpoint"]["Port"].int() != 0 {
        status.set("daemonEndpoints", json!({"kubeletEndpoint": {"Port": machine.agent_port.unwrap_or(0)}}));
    }
    for (gauge, when_low, when_fine) in PRESSURES {
        let low = agent.pressure.borrow().iter().copied().find(|low| low.condition() == gauge.condition());
        let message = low.map(|low| format!("{} is below its threshold; see --eviction-hard", low.signal()));
        let reason = if low.is_some() { when_low } else { when_fine };
        let condition =
            Condition::new(gauge.condition(), low.is_some(), reason, message.as_deref().unwrap_or_default());
        condition.set_in(&mut status, agent.clock.now()).or_set("lastHeartbeatTime", agent.clock.now());
    }
    ready_condition(&mut status, agent).or_set("lastHeartbeatTime", agent.clock.now());
    status
}

async fn renew_lease(agent: &Agent, node: &Object) -> Result<(), Status> {
    let key = Key::node_lease(node.key.name.clone());
    let lease = json!({
        "metadata": {"ownerReferences": [Owner { controller: None, block_owner_deletion: None, ..node.as_controller() }]},
        "spec": {
            "holderIdentity": key.name,
            "leaseDurationSeconds": (agent.heartbeat_interval * 4).as_secs().max(1),
            "renewTime": agent.clock.now().precise(),
        },
    });
    let write = match agent.client.get(&key).await? {
        Some(current) => Write::amend(&current, lease),
        None => Write::create(key, lease),
    };
    agent.client.write(write).await.map(drop)
}

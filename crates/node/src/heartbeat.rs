//! Registers the Node, keeps its status true, and renews its Lease.

use berth_api::{
    Condition, HOSTNAME_LABEL, JsonExt, KUBERNETES_VERSION, Key, Object, Owner, Reply, Status, Write, architecture,
    stable_hash,
};
use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::time::{Instant, MissedTickBehavior};

use crate::{Agent, RETRY_PAUSE, Updates};

const MAX_PODS: u32 = 110;

pub async fn run(agent: &Agent, mut changes: Updates) {
    // Nodes that start together must not beat together.
    let offset = agent.heartbeat_interval.mul_f64((stable_hash(agent.machine.name.as_str()) % 1000) as f64 / 1000.0);
    let mut ticks = tokio::time::interval_at(Instant::now() + offset, agent.heartbeat_interval);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut renews = true;
    loop {
        if let Err(status) = beat(agent, renews).await
            && !status.is_race()
        {
            tracing::warn!("cannot report node {}: {status}", agent.machine.name);
            tokio::time::sleep(RETRY_PAUSE.min(agent.heartbeat_interval)).await;
            continue;
        }
        renews = tokio::select! {
            biased;
            _ = ticks.tick() => true,
            Some(_) = changes.next() => false,
        };
    }
}

async fn beat(agent: &Agent, renews: bool) -> Result<(), Status> {
    let key = Key::node(agent.machine.name.clone());
    let Some(node) = agent.client.get(&key).await? else {
        let mut labels =
            json!({HOSTNAME_LABEL: key.name, "kubernetes.io/os": "linux", "kubernetes.io/arch": architecture()});
        agent.machine.labels.iter().for_each(|(name, value)| labels.set(name, value.as_str()));
        let node = json!({"metadata": {"labels": labels}, "status": status(agent, json!({}))});
        return match agent.client.write(Write::create(key, node)).await?.reply {
            Reply::Object(node) => renew_lease(agent, &node).await,
            Reply::Other(_) => Ok(()),
        };
    };
    let value = node.value();
    let mut status = status(agent, value["status"].clone());
    let is_outdated = status != value["status"];
    // The Lease goes first, or a node that was thought silent would be marked so again.
    if renews || is_outdated {
        renew_lease(agent, &node).await?;
    }
    if is_outdated {
        ready_condition(&mut status, agent).set("lastHeartbeatTime", agent.clock.now());
        agent.client.write(Write::update_status(&node, value, status)).await?;
    }
    Ok(())
}

fn ready_condition<'a>(status: &'a mut Value, agent: &Agent) -> &'a mut Value {
    Condition::new("Ready", true, "KubeletReady", "The node is ready to run pods.").set_in(status, agent.clock.now())
}

/// What others have added to `status`, such as extended resources, is kept.
fn status(agent: &Agent, mut status: Value) -> Value {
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

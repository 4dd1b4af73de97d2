//! Whether the node has room for a pod. The scheduler asks the same, but a pod can name its node itself.

use std::sync::Arc;
use std::time::Duration;

use berth_api::{Effect, Key, Taint};
use berth_lifecycle::{Gauge, Pod, Rejection, Shortage};
use berth_view::{Node, Shape};

use crate::RETRY_PAUSE;
use crate::site::Site;

/// Pods from this priority up are never turned away or evicted for pressure.
pub const CRITICAL_PRIORITY: i32 = 2_000_000_000;
/// The scheduler can learn a moment before a worker does that its pod needs less.
const ROOM_PATIENCE: Duration = Duration::from_secs(1);
/// A Node's allocatable amounts can grow too.
const RESIZE_PATIENCE: Duration = Duration::from_secs(60);

struct Lack {
    resource: String,
    shortage: Shortage,
}

fn shape_of(pod: &Pod) -> Result<Arc<Shape>, String> {
    berth_view::Pod::of(&pod.object).map(|pod| pod.shape).map_err(|error| format!("cannot read its spec: {error}"))
}

fn rejection(reason: &str, message: String) -> Rejection {
    Rejection { reason: reason.into(), message }
}

/// Restores the claim of a pod that an earlier agent admitted.
pub fn readmit(site: &Site, pod: &Pod) {
    shape_of(pod).and_then(|shape| site.roster.claim(&pod.object.uid, &shape, |_| Ok(()))).ok();
}

pub async fn admit(site: &Site, pod: &Pod) -> Result<(), Rejection> {
    pod.check_against(&site.machine)?;
    let shape = shape_of(pod).map_err(|why| rejection("UnexpectedAdmissionError", why))?;
    let node = own_node(site).await;
    if !shape.selects(&node) {
        let message = "the node's labels do not match spec.nodeSelector or spec.affinity.nodeAffinity";
        return Err(rejection("NodeAffinity", message.into()));
    }
    check_pressure(&site.pressure.borrow(), &shape)?;
    let fits = |others: &[&Shape]| {
        check_ports(&shape, others)?;
        check_room(&shape, others, &node).map_err(|it| rejection(&format!("OutOf{}", it.resource), it.shortage.message))
    };
    let deadline = tokio::time::Instant::now() + ROOM_PATIENCE;
    loop {
        let (room, verdict) = (site.roster.room.notified(), site.roster.claim(&pod.object.uid, &shape, fits));
        if verdict.is_ok() || tokio::time::timeout_at(deadline, room).await.is_err() {
            return verdict;
        }
    }
}

/// Changes the claim of a pod that is resized. With `waits`, a shortage that can pass is sat out.
pub async fn reserve(site: &Site, pod: &Pod, waits: bool) -> Result<(), Shortage> {
    if site.machine.is_simulated {
        return Ok(());
    }
    let shape = shape_of(pod).map_err(|message| Shortage { is_lasting: true, message })?;
    loop {
        let (room, node) = (site.roster.room.notified(), own_node(site).await);
        match site.roster.claim(&pod.object.uid, &shape, |others| check_room(&shape, others, &node)) {
            Err(lack) if waits && !lack.shortage.is_lasting => drop(tokio::time::timeout(RESIZE_PATIENCE, room).await),
            verdict => return verdict.map_err(|lack| lack.shortage),
        }
    }
}

/// A fresh read, since the scheduler may have acted on a label that a watch has yet to bring.
async fn own_node(site: &Site) -> Node {
    loop {
        let found = site.client.get(&Key::node(site.machine.name.clone())).await.ok().flatten();
        match found.and_then(|node| Node::of(&node).ok()) {
            Some(node) => return node,
            None => tokio::time::sleep(RETRY_PAUSE).await,
        }
    }
}

/// Memory pressure keeps out only the pods that request nothing, unless they tolerate it.
fn check_pressure(pressure: &[Gauge], shape: &Shape) -> Result<(), Rejection> {
    let taint = Taint::new("node.kubernetes.io/memory-pressure", Effect::NoSchedule);
    let bears_memory_pressure = ["cpu", "memory"].iter().any(|it| shape.requests.get(it) > 0)
        || taint.tolerated_by(&shape.tolerations).is_some();
    let obstacle = pressure.iter().find(|gauge| **gauge != Gauge::Memory || !bears_memory_pressure);
    match obstacle.filter(|_| shape.priority < CRITICAL_PRIORITY) {
        Some(gauge) => Err(rejection("Evicted", format!("The node had condition: [{}].", gauge.condition()))),
        None => Ok(()),
    }
}

fn check_ports(shape: &Shape, others: &[&Shape]) -> Result<(), Rejection> {
    let mut taken = others.iter().flat_map(|other| &other.host_ports);
    match taken.find(|taken| shape.host_ports.iter().any(|wanted| wanted.clashes_with(taken))) {
        Some(taken) => {
            let message = format!("another pod uses the node's port {}; change the container's hostPort", taken.port);
            Err(rejection("NodePorts", message))
        }
        None => Ok(()),
    }
}

fn check_room(shape: &Shape, others: &[&Shape], node: &Node) -> Result<(), Lack> {
    let lacks = shape.requests.iter().filter_map(|(name, wanted)| {
        let capacity = node.allocatable.get(name);
        let used = others.iter().fold(0_i64, |sum, other| sum.saturating_add(other.requests.get(name)));
        // An extended resource that the node has never heard of is for something else to count.
        let is_foreign = name.contains('/') && node.allocatable.iter().all(|(known, _)| known != name);
        (wanted > 0 && !is_foreign && used.saturating_add(wanted) > capacity).then(|| {
            let message = format!(
                "Node didn't have enough resource: {name}, requested: {wanted}, used: {used}, capacity: {capacity}"
            );
            Lack { resource: name.to_string(), shortage: Shortage { is_lasting: wanted > capacity, message } }
        })
    });
    lacks.min_by_key(|lack| !lack.shortage.is_lasting).map_or(Ok(()), Err)
}

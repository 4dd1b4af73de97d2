//! Turns the nodes' counters into rates. A node is read only when someone asks about it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use berth_api::{Key, NodeUsage, Object, Reason, Sample, Status, Time};
use berth_registry::Registry;
use parking_lot::Mutex;
use serde::Deserialize;
use smol_str::SmolStr;

use crate::Nodes;

const SHORTEST_WINDOW: Duration = Duration::from_secs(1);
/// An older reading says too little about the present.
const LONGEST_WINDOW: Duration = Duration::from_secs(60);
/// Autoscalers ask about many pods of a node at once, and every 15 seconds.
const REFRESH_PAUSE: Duration = Duration::from_secs(5);
const READ_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Meter {
    registry: Arc<Registry>,
    nodes: Arc<Nodes>,
    gauges: Mutex<Gauges>,
}

#[derive(Default)]
struct Gauges {
    by_node: BTreeMap<SmolStr, Arc<Gauge>>,
    pruned: Time,
}

#[derive(Default)]
struct Gauge {
    /// Held while the node is being read, so that those who ask at once share the reading.
    turn: tokio::sync::Mutex<()>,
    latest: Mutex<Arc<Reading>>,
    refreshed: Mutex<Time>,
}

#[derive(Default)]
pub struct Reading {
    at: Time,
    machine: Option<Series>,
    pods: BTreeMap<Key, BTreeMap<SmolStr, Series>>,
}

#[derive(Clone, Copy)]
struct Series {
    started: Option<Time>,
    sample: Sample,
    rate: Option<Rate>,
}

#[derive(Clone, Copy)]
pub struct Rate {
    /// The end of the window.
    pub at: Time,
    pub window: Duration,
    pub cpu_nanocores: u64,
    pub memory_bytes: u64,
}

impl Meter {
    pub fn new(registry: Arc<Registry>, nodes: Arc<Nodes>) -> Self {
        Self { registry, nodes, gauges: Mutex::default() }
    }

    /// The last known rates of a pod's containers. It does not wait, but has them read again for the next call.
    pub fn latest(self: &Arc<Self>, pod: &Key) -> Option<Vec<(SmolStr, Rate)>> {
        let (node, now) = (node_of(&*self.registry.store().get(pod)?)?, self.registry.clock().now());
        let gauge = self.gauge(&node, now);
        let mut refreshed = gauge.refreshed.lock();
        if now.since(*refreshed) >= REFRESH_PAUSE {
            *refreshed = now;
            let meter = self.clone();
            tokio::spawn(async move { meter.read(&node).await.map(drop) });
        }
        let reading = gauge.latest.lock().clone();
        reading.pod(pod).filter(|_| now.since(reading.at) <= LONGEST_WINDOW)
    }

    /// It takes a second longer if the node has not been read lately.
    pub(super) async fn read(&self, name: &str) -> Result<Arc<Reading>, Status> {
        let silent = || Reason::ServiceUnavailable.because(format!("node {name} does not report its usage in time"));
        tokio::time::timeout(READ_TIMEOUT, self.read_in_turn(name)).await.map_err(|_| silent())?
    }

    async fn read_in_turn(&self, name: &str) -> Result<Arc<Reading>, Status> {
        let (node, clock) = (self.nodes.find(name)?, self.registry.clock());
        let gauge = self.gauge(name, clock.now());
        let _turn = gauge.turn.lock().await;
        let mut reading = gauge.latest.lock().clone();
        let age = clock.now().since(reading.at);
        if age > LONGEST_WINDOW {
            reading = Arc::new(reading.followed_by(node.usage().await?, clock.now()));
            tokio::time::sleep(SHORTEST_WINDOW).await;
        }
        if age >= SHORTEST_WINDOW {
            reading = Arc::new(reading.followed_by(node.usage().await?, clock.now()));
            *gauge.latest.lock() = reading.clone();
        }
        Ok(reading)
    }

    fn gauge(&self, node: &str, now: Time) -> Arc<Gauge> {
        let mut gauges = self.gauges.lock();
        if now.since(gauges.pruned) > LONGEST_WINDOW {
            let is_recent = |gauge: &Gauge| now.since(gauge.latest.lock().at) < 10 * LONGEST_WINDOW;
            gauges.by_node.retain(|_, gauge| Arc::strong_count(gauge) > 1 || is_recent(gauge));
            gauges.pruned = now;
        }
        gauges.by_node.entry(node.into()).or_default().clone()
    }
}

pub fn node_of(pod: &Object) -> Option<SmolStr> {
    #[derive(Deserialize)]
    struct Pod {
        spec: Spec,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Spec {
        node_name: SmolStr,
    }
    pod.decode::<Pod>().ok().map(|pod| pod.spec.node_name)
}

impl Reading {
    pub fn machine(&self) -> Option<Rate> {
        self.machine?.rate
    }

    /// `None` unless every container that runs has a rate.
    pub fn pod(&self, key: &Key) -> Option<Vec<(SmolStr, Rate)>> {
        self.pods.get(key)?.iter().map(|(name, series)| Some((name.clone(), series.rate?))).collect()
    }

    fn followed_by(&self, usage: NodeUsage, at: Time) -> Self {
        let mut pods = BTreeMap::<Key, BTreeMap<_, _>>::new();
        for container in usage.containers {
            let before = self.pods.get(&container.pod).and_then(|pod| pod.get(&container.name)).copied();
            let series = Series::next(before, container.started, container.sample);
            pods.entry(container.pod).or_default().insert(container.name, series);
        }
        Self { at, machine: usage.machine.map(|sample| Series::next(self.machine, None, sample)), pods }
    }
}

impl Series {
    fn next(before: Option<Self>, started: Option<Time>, sample: Sample) -> Self {
        let before = before.filter(|before| before.started == started && before.sample.cpu_nanos <= sample.cpu_nanos);
        let base = match before {
            // A kubelet samples only every few seconds.
            Some(before) if sample.at <= before.sample.at => return before,
            Some(before) => Some(before.sample),
            None => started
                .filter(|at| sample.at.since(*at) >= SHORTEST_WINDOW)
                .map(|at| Sample { at, ..Sample::default() }),
        };
        let rate = base.map(|base| {
            let window = sample.at.since(base.at);
            let cpu_nanocores = ((sample.cpu_nanos - base.cpu_nanos) as f64 / window.as_secs_f64()) as u64;
            Rate { at: sample.at, window, cpu_nanocores, memory_bytes: sample.memory_bytes }
        });
        Self { started, sample, rate }
    }
}

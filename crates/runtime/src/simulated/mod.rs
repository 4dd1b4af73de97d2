//! A runtime that runs nothing. A container is a start time and a planned exit.

mod script;

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use berth_api::{Clock, JsonExt, Time};
use berth_lifecycle::{ContainerId, Exit, Fault, Launch, Sandbox, Signal, Started};
use parking_lot::Mutex;
use serde_json::Value;
use smol_str::SmolStr;
use tokio::sync::Notify;

use crate::Runtime;
use script::Script;

const KILLED: i32 = 137;
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

pub struct Simulated {
    clock: Clock,
    /// Pods get the other addresses of its /24.
    node_address: IpAddr,
    /// By UID.
    pods: Mutex<BTreeMap<SmolStr, Box<Pod>>>,
    /// Signals that an exit has moved, or a run has gone.
    plans: Notify,
}

struct Pod {
    script: Script,
    ready_at: Time,
    address: Option<IpAddr>,
    runs: Vec<Run>,
}

struct Run {
    id: ContainerId,
    started: Started,
    /// With its code. It may lie in the future, and only ever moves closer.
    exit: Option<(Time, i32)>,
}

impl Pod {
    fn begin(&mut self, id: ContainerId, started: Started) {
        let (millis, code) = match self.script.init_containers.contains(&id.name) {
            true => (Some(0), 0),
            false => (
                self.script.run_millis.filter(|_| self.script.main_containers.contains(&id.name)),
                self.script.exit_code,
            ),
        };
        let exit = millis.map(|millis| (started.at.plus_millis(millis), code));
        self.runs.retain(|run| run.id != id);
        self.runs.reserve_exact(1);
        self.runs.push(Run { id, started, exit });
    }
}

impl Run {
    fn exit_by(&self, now: Time) -> Option<Exit> {
        self.exit.filter(|(at, _)| *at <= now).map(|(at, code)| Exit { at, code, fault: None })
    }

    fn end_by(&mut self, at: Time, code: i32) {
        if self.exit_by(at).is_none() {
            self.exit = Some((at, code));
        }
    }
}

impl Simulated {
    pub fn new(node_address: IpAddr, clock: Clock) -> Self {
        Self { clock, node_address, pods: Mutex::default(), plans: Notify::new() }
    }

    /// Takes the status of `pod` for the truth, so that what it shows as running goes on running.
    pub fn adopt(&self, pod: &Value) {
        let (uid, status) = (pod["metadata"]["uid"].text(), &pod["status"]);
        let (script, address) = (Script::of(pod).unwrap_or_default(), status["podIP"].text().parse().ok());
        let mut adopted = Pod { script, ready_at: Time::default(), address, runs: Vec::new() };
        for shown in ["initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses"]
            .into_iter()
            .flat_map(|list| status[list].items())
        {
            if let Some(at) = Time::of(&shown["state"]["running"]["startedAt"]) {
                let run = shown["restartCount"].int() as u32;
                let id = ContainerId { pod_uid: uid.into(), name: shown["name"].text().into(), run };
                adopted.begin(id, Started { at, image_id: shown["imageID"].text().into(), user: None });
            }
        }
        if !adopted.runs.is_empty() {
            self.pods.lock().insert(uid.into(), Box::new(adopted));
        }
    }

    /// Whether any container of the pod runs.
    pub fn is_running(&self, pod_uid: &str) -> bool {
        let now = self.clock.now();
        self.pods.lock().get(pod_uid).is_some_and(|pod| pod.runs.iter().any(|run| run.exit_by(now).is_none()))
    }

    /// Loses every container without an exit code, as a power cut does.
    pub fn lose_everything(&self) {
        self.pods.lock().clear();
        self.plans.notify_waiters();
    }

    fn with_run<T>(&self, id: &ContainerId, read: impl FnOnce(&Script, &mut Run) -> T) -> Option<T> {
        let mut pods = self.pods.lock();
        let pod = pods.get_mut(id.pod_uid.as_str())?;
        Some(read(&pod.script, pod.runs.iter_mut().find(|run| run.id == *id)?))
    }

    fn give_address(&self, pod_uid: &str) -> Option<IpAddr> {
        let IpAddr::V4(node) = self.node_address else { return None };
        let mut pods = self.pods.lock();
        let taken: BTreeSet<_> = pods.values().filter_map(|pod| pod.address).chain([self.node_address]).collect();
        let mut all = (1..255).map(|host| IpAddr::V4(Ipv4Addr::from_bits(node.to_bits() & !0xff | host)));
        let pod = pods.get_mut(pod_uid)?;
        pod.address = pod.address.or_else(|| all.find(|address| !taken.contains(address)));
        pod.address
    }
}

#[async_trait]
impl Runtime for Simulated {
    fn version(&self) -> String {
        concat!("simulated://", env!("CARGO_PKG_VERSION")).into()
    }

    /// The pod's start time is spent here, where it does not hold up a deletion.
    async fn create_sandbox(&self, sandbox: Sandbox) -> Result<IpAddr, Fault> {
        let (script, now) = (Script::of(&sandbox.pod.only(&script::FIELDS)).map_err(Fault::Config)?, self.clock.now());
        let pod = Pod { ready_at: now.plus_millis(script.start_millis), script, address: None, runs: Vec::new() };
        let ready_at = self.pods.lock().entry(sandbox.pod_uid.clone()).or_insert(Box::new(pod)).ready_at;
        if ready_at > now {
            tokio::time::sleep(ready_at.since(now)).await;
        }
        self.give_address(&sandbox.pod_uid).ok_or_else(|| Fault::Node("the node has no free pod address".into()))
    }

    async fn remove_sandbox(&self, pod_uid: &str) {
        if let Some(pod) = self.pods.lock().get_mut(pod_uid) {
            pod.address = None;
        }
    }

    async fn start(&self, launch: Launch) -> Result<Started, Fault> {
        let started =
            Started { at: self.clock.now(), image_id: format!("simulated://{}", launch.image).into(), user: None };
        let mut pods = self.pods.lock();
        let pod = pods.get_mut(launch.id.pod_uid.as_str()).ok_or_else(|| Fault::Node("the sandbox is gone".into()))?;
        pod.begin(launch.id, started.clone());
        Ok(started)
    }

    async fn inspect(&self, id: &ContainerId) -> Option<(Started, Option<Exit>)> {
        self.with_run(id, |_, run| (run.started.clone(), run.exit_by(self.clock.now())))
    }

    async fn signal(&self, id: &ContainerId, signal: Signal) {
        let now = self.clock.now();
        self.with_run(id, |script, run| match signal {
            Signal::Kill => run.end_by(now, KILLED),
            Signal::Stop if script.ignores_sigterm => {}
            Signal::Stop => run.end_by(now.plus_millis(script.stop_millis), 0),
        });
        self.plans.notify_waiters();
    }

    async fn wait(&self, id: &ContainerId) -> Exit {
        loop {
            let (changed, now) = (self.plans.notified(), self.clock.now());
            match self.with_run(id, |_, run| run.exit) {
                None => return Exit::lost(now),
                Some(None) => changed.await,
                Some(Some((at, code))) if at <= now => return Exit { at, code, fault: None },
                // Boxed, so that the many runs with no end in sight hold no room for a timer.
                Some(Some((at, _))) => {
                    Box::pin(tokio::time::timeout(at.since(now).min(LONGEST_SLEEP), changed)).await.ok();
                }
            }
        }
    }

    /// No such file exists, which reads as an empty log.
    fn log_file(&self, _id: &ContainerId) -> PathBuf {
        PathBuf::new()
    }

    async fn discard(&self, id: &ContainerId) {
        if let Some(pod) = self.pods.lock().get_mut(id.pod_uid.as_str()) {
            pod.runs.retain(|run| run.id != *id);
        }
        self.plans.notify_waiters();
    }

    fn pods(&self) -> Vec<String> {
        self.pods.lock().keys().map(SmolStr::to_string).collect()
    }

    async fn discard_pod(&self, pod_uid: &str) {
        self.pods.lock().remove(pod_uid);
        self.plans.notify_waiters();
    }
}

//! One machine: the real agent, which may crash at any call, over containers and records that outlive it.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use berth_api::{Key, Time};
use berth_lifecycle::{self as lifecycle, ContainerId, Exit, Launch, Machine, Sandbox, Signal, Started};
use berth_node::{Agent, Records};
use berth_runtime::{Runtime, Simulated};
use parking_lot::Mutex;

use crate::Fault;
use crate::link::Link;
use crate::process::Process;
use crate::server::Address;
use crate::stage::Stage;

pub struct Host {
    pub machine: Machine,
    pub containers: Simulated,
    stage: Arc<Stage>,
    agent: Process,
    cut_off_until: Mutex<Time>,
}

impl Host {
    pub fn new(stage: Arc<Stage>, machine: Machine) -> Arc<Self> {
        let containers = Simulated::new(machine.address, stage.clock.clone());
        Arc::new(Self { machine, containers, stage, agent: Process::default(), cut_off_until: Mutex::default() })
    }

    pub async fn run(self: Arc<Self>, server: Address, heartbeat_interval: Duration) {
        let records = Records::in_memory();
        loop {
            let agent = Agent {
                client: Arc::new(Link::new(self.stage.clone(), server.clone(), Some(self.clone()))),
                runtime: self.clone(),
                volumes: None,
                clock: self.stage.clock.clone(),
                machine: self.machine.clone(),
                records: records.clone(),
                heartbeat_interval,
            };
            self.agent.run(&self.stage, Arc::new(agent).run()).await;
        }
    }

    /// Its containers go on running.
    pub fn cut_off(&self, until: Time) {
        let mut cut_off_until = self.cut_off_until.lock();
        *cut_off_until = until.max(*cut_off_until);
    }

    pub fn is_cut_off(&self) -> bool {
        self.stage.now() < *self.cut_off_until.lock()
    }

    pub fn power_off(&self, until: Time) {
        self.cut_off(until);
        self.agent.crash(until);
        self.containers.lose_everything();
    }

    /// Never returns if the agent crashes.
    pub async fn maybe_crash(&self) {
        if let Some(until) = self.stage.strike(Fault::AgentRestart, &self.machine.name) {
            self.agent.crash(until);
            std::future::pending::<()>().await;
        }
    }

    pub fn check_release(&self, pod: &Key, uid: &str) {
        if self.containers.is_running(uid) {
            self.stage.require(Err(format!("early release: {} let {pod} go while it ran", self.machine.name)));
        }
    }

    /// The agent may die before the call, or before it hears the answer.
    async fn risk<T>(&self, call: impl Future<Output = T>) -> T {
        self.maybe_crash().await;
        let answer = call.await;
        self.maybe_crash().await;
        answer
    }
}

#[async_trait]
impl Runtime for Host {
    fn version(&self) -> String {
        self.containers.version()
    }

    async fn create_sandbox(&self, sandbox: Sandbox) -> Result<IpAddr, lifecycle::Fault> {
        self.stage.maybe_stall(Fault::SlowSandbox, &sandbox.pod.key).await;
        if self.stage.strike(Fault::FailedSandbox, &sandbox.pod.key).is_some() {
            return Err(lifecycle::Fault::Node("a simulated fault".into()));
        }
        self.risk(self.containers.create_sandbox(sandbox)).await
    }

    async fn remove_sandbox(&self, pod_uid: &str) {
        self.stage.maybe_stall(Fault::SlowSandbox, &pod_uid).await;
        self.risk(self.containers.remove_sandbox(pod_uid)).await;
    }

    async fn start(&self, launch: Launch) -> Result<Started, lifecycle::Fault> {
        if self.containers.inspect(&launch.id).await.is_some() {
            self.stage.require(Err(format!("double start: {} had been started before", launch.id)));
        }
        self.risk(self.containers.start(launch)).await
    }

    async fn inspect(&self, id: &ContainerId) -> Option<(Started, Option<Exit>)> {
        self.containers.inspect(id).await
    }

    async fn signal(&self, id: &ContainerId, signal: Signal) {
        self.stage.require(self.stage.monitor.lock().kills.check(&id.pod_uid, signal, self.stage.now()));
        self.risk(self.containers.signal(id, signal)).await;
    }

    async fn wait(&self, id: &ContainerId) -> Exit {
        self.risk(self.containers.wait(id)).await
    }

    fn log_file(&self, id: &ContainerId) -> PathBuf {
        self.containers.log_file(id)
    }

    async fn discard(&self, id: &ContainerId) {
        self.risk(self.containers.discard(id)).await;
    }

    fn pods(&self) -> Vec<String> {
        self.containers.pods()
    }

    async fn discard_pod(&self, pod_uid: &str) {
        if self.containers.is_running(pod_uid) {
            self.stage.require(self.stage.monitor.lock().kills.check(pod_uid, Signal::Kill, self.stage.now()));
        }
        self.risk(self.containers.discard_pod(pod_uid)).await;
    }
}

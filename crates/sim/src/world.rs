//! What a scenario can do to the cluster, and ask about it.

use std::sync::Arc;
use std::time::Duration;

use berth_api::resource::{PODS, SERVICE_ACCOUNTS};
use berth_api::{Action, Change, Client, Key, Object, Patch, Query, Time, Write};
use berth_lifecycle::Machine;
use berth_store::{Commit, State};
use berth_view::Decider;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::host::Host;
use crate::link::Link;
use crate::server::{self, Address};
use crate::stage::Stage;
use crate::{Cloud, Setup, Timeline, Verdict, Weather, invariants};

const PATIENCE_SECONDS: i64 = 900;
const POLL_PAUSE: Duration = Duration::from_millis(250);
/// The driver's longest pause before a retry, and a little.
const LAST_RETRY: Duration = Duration::from_secs(35);
const SILENCE: Duration = Duration::from_secs(60);

pub struct World {
    /// For the scenario's own choices, which then do not depend on what the cluster does.
    pub rng: fastrand::Rng,
    pub(crate) stage: Arc<Stage>,
    pub(crate) server: Address,
    hosts: Vec<Arc<Host>>,
    heartbeat_interval: Duration,
}

impl World {
    pub(crate) async fn start(stage: Arc<Stage>, setup: Setup) -> Verdict<Self> {
        for draft in setup.objects {
            let object = stage.store.commit(Commit { draft, expected: None, remove: false }).await;
            stage.committed(Change::added(object.map_err(|error| format!("cannot load an object: {error}"))?));
        }
        let (rng, server) = (fastrand::Rng::with_seed(stage.seed()), server::start(stage.clone(), setup.node_grace));
        let world = Self { rng, stage, server, hosts: Vec::new(), heartbeat_interval: setup.node_grace / 4 };
        // The rest of what a real cluster starts with would take longer than most scenarios.
        for name in ["kube-node-lease", "default"] {
            if world.store().get(&Key::namespace(name)).is_none() {
                world.add_namespace(name).await?;
            }
        }
        Ok(world)
    }

    pub fn now(&self) -> Time {
        self.stage.now()
    }

    /// The truth, which no fault touches.
    pub fn store(&self) -> &State {
        &self.stage.store
    }

    pub fn list(&self, resource: &str) -> Vec<Arc<Object>> {
        self.store().list(&Query::all(resource)).items
    }

    /// Null if there is no such object.
    pub fn value(&self, key: &Key) -> Value {
        self.store().get(key).map(|object| object.value()).unwrap_or_default()
    }

    pub fn timeline(&self) -> Timeline {
        self.stage.timeline.lock().clone()
    }

    /// It meets the same faults as any other client.
    pub fn client(&self) -> Arc<dyn Client> {
        Arc::new(Link::new(self.stage.clone(), self.server.clone(), None))
    }

    /// Runs a decider outside the server, as `berth drain` does, until the result is dropped.
    pub fn run_as_client(&self, decider: Box<dyn Decider>) -> JoinSet<()> {
        JoinSet::from_iter([server::drive(self.stage.clone(), self.server.clone(), vec![decider])])
    }

    pub fn note(&self, text: impl Into<String>) {
        self.stage.note(text.into());
    }

    pub fn set_weather(&self, weather: Weather) {
        self.note(format!("{weather:?}"));
        *self.stage.weather.lock() = weather;
    }

    /// From now on the pods with this `app` label use that many millicores between them.
    pub fn set_demand(&self, app: &str, cpu_millis: u64) {
        self.note(format!("{app} needs {cpu_millis}m"));
        self.stage.demand.lock().insert(app.into(), cpu_millis);
    }

    /// Starts an agent. Pods that were loaded as running on its node go on running.
    pub fn add_node(&mut self, machine: Machine) {
        let host = Host::new(self.stage.clone(), machine);
        let pods = self.list(PODS).into_iter().map(|pod| pod.value());
        pods.filter(|pod| pod["spec"]["nodeName"] == *host.machine.name).for_each(|pod| host.containers.adopt(&pod));
        tokio::spawn(host.clone().run(self.server.clone(), self.heartbeat_interval));
        self.hosts.push(host);
    }

    /// The provider of Machines.
    pub fn cloud(&self) -> Cloud {
        Cloud::new(self.stage.clone(), self.server.clone(), self.heartbeat_interval)
    }

    /// Takes machines away for a while, each by a power cut or by a broken network.
    pub fn lose(&self, seconds: i64, is_lost: impl Fn(&Machine) -> bool) {
        let until = self.now().plus_seconds(seconds);
        for host in self.hosts.iter().filter(|host| is_lost(&host.machine)) {
            let loses_power = self.stage.dice.lock().bool();
            let what = if loses_power { "power" } else { "its network" };
            self.note(format!("{} loses {what} for {seconds}s", host.machine.name));
            if loses_power { host.power_off(until) } else { host.cut_off(until) }
        }
    }

    /// Returns once it takes pods.
    pub async fn add_namespace(&self, name: &str) -> Verdict {
        self.create(&Key::namespace(name), json!({})).await?;
        let account = Key::new(SERVICE_ACCOUNTS, name, "default");
        self.until(|| self.store().get(&account).map(drop).ok_or_else(|| format!("{account} is missing"))).await
    }

    pub async fn create(&self, key: &Key, object: Value) -> Verdict {
        self.write(Write::create(key.clone(), object)).await
    }

    pub async fn patch(&self, key: &Key, patch: Value) -> Verdict {
        self.write(Write { key: key.clone(), subresource: "", action: Action::Patch(Patch::Merge(patch)) }).await
    }

    pub async fn delete(&self, key: &Key) -> Verdict {
        self.write(Write { key: key.clone(), subresource: "", action: Action::Delete(Default::default()) }).await
    }

    /// Tries again through faults, as a person would.
    async fn write(&self, write: Write) -> Verdict {
        let (client, deadline, mut may_have_landed) = (self.client(), self.now().plus_seconds(PATIENCE_SECONDS), false);
        loop {
            match client.write(write.clone()).await {
                Err(status) if status.reason.code() >= 500 && self.now() < deadline => may_have_landed = true,
                Err(status) if !(status.is_race() && may_have_landed) => return Err(format!("refused: {status}")),
                _ => return Ok(()),
            }
            tokio::time::sleep(POLL_PAUSE).await;
        }
    }

    /// Waits until `check` passes. If it never does, its last complaint is the verdict.
    pub async fn until(&self, check: impl Fn() -> Verdict) -> Verdict {
        let deadline = self.now().plus_seconds(PATIENCE_SECONDS);
        loop {
            tokio::time::sleep(POLL_PAUSE).await;
            match check() {
                Err(why) if self.now() >= deadline => return Err(format!("no convergence: {why}")),
                Err(_) => {}
                Ok(()) => return Ok(()),
            }
        }
    }

    /// Waits until the cluster is as its objects ask.
    pub async fn converge(&self) -> Verdict {
        self.until(|| self.check_converged()).await
    }

    /// Ends the faults. The cluster must then converge, and write nothing more than heartbeats.
    pub async fn heal(&self) -> Verdict {
        self.set_weather(Weather::default());
        self.converge().await?;
        tokio::time::sleep(LAST_RETRY).await;
        // What a late view set off may have come after that.
        self.converge().await?;
        let quiet_from = self.now().plus_seconds(1);
        tokio::time::sleep(SILENCE).await;
        match self.stage.last_write.lock().clone() {
            (time, key) if time > quiet_from => Err(format!("no rest: {key} was written after convergence")),
            _ => self.check_converged(),
        }
    }

    fn check_converged(&self) -> Verdict {
        invariants::check_converged(&self.stage.monitor.lock(), self.store(), &self.hosts)
    }
}

//! A provider whose hosts outlive the server, whose calls fail before or after they take effect, and which objects to
//! any call that would leak a host, double one, or end one that is in use.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use berth_api::resource::{MACHINES, PODS};
use berth_api::{JsonExt, Object, Query, Time, find_condition};
use berth_machines::{Actuator, Failure, Instance, Order, Provider};
use berth_node::simulated_machine;
use berth_view::Decider;
use tokio::task::JoinSet;

use crate::host::Host;
use crate::link::Link;
use crate::server::Address;
use crate::stage::Stage;
use crate::{Verdict, ensure};

/// Its name in a `providerSpec`.
pub const CLOUD: &str = "cloud";

#[derive(Default)]
pub struct Fleet {
    /// The chance of each kind of trouble in a call, in thousandths.
    trouble: u32,
    /// By the Machine's UID.
    hosts: BTreeMap<String, Rented>,
    ended: BTreeSet<String>,
    made: u16,
}

struct Rented {
    host: Arc<Host>,
    /// Empty if it never boots.
    _agent: JoinSet<()>,
}

pub struct Cloud {
    stage: Arc<Stage>,
    server: Address,
    heartbeat_interval: Duration,
}

impl Cloud {
    pub(crate) fn new(stage: Arc<Stage>, server: Address, heartbeat_interval: Duration) -> Self {
        Self { stage, server, heartbeat_interval }
    }

    /// Those of the server at `own`.
    pub(crate) fn deciders(self, own: Address) -> Vec<Box<dyn Decider>> {
        let (link, clock) = (Arc::new(Link::new(self.stage.clone(), own, None)), self.stage.clock.clone());
        let mut deciders = berth_machines::deciders([CLOUD.into()].into());
        deciders.push(Box::new(Actuator::new(link, clock, [(CLOUD.into(), Arc::new(self) as _)].into())));
        deciders
    }

    pub fn set_trouble(&self, thousandths: u32) {
        self.stage.note(format!("the cloud has trouble in {thousandths} of 1000 calls"));
        self.stage.fleet.lock().trouble = thousandths;
    }

    /// The UIDs of the Machines that have a host.
    pub fn hosts(&self) -> BTreeSet<String> {
        self.stage.fleet.lock().hosts.keys().cloned().collect()
    }

    /// The host stays, and never runs again.
    pub fn power_off(&self, machine: &Object) {
        self.stage.note(format!("{} loses power", machine.key.name));
        let fleet = self.stage.fleet.lock();
        fleet.hosts.get(machine.uid.as_str()).inspect(|it| it.host.power_off(self.stage.now().plus_seconds(86_400)));
    }

    pub fn lose(&self, machine: &Object) {
        self.stage.note(format!("the cloud loses {}", machine.key.name));
        self.end(&machine.uid);
    }

    fn end(&self, uid: &str) {
        let mut fleet = self.stage.fleet.lock();
        fleet.hosts.remove(uid);
        fleet.ended.insert(uid.into());
    }

    fn strikes(&self, what: &str, order: &Order) -> bool {
        let strikes = self.stage.fleet.lock().trouble > self.stage.dice.lock().u32(..1000);
        strikes.then(|| self.stage.note(format!("{}: the cloud {what}", order.node_name))).is_some()
    }

    /// The way to the cloud, or back. The server may crash meanwhile.
    async fn travel(&self, what: &str, order: &Order) -> Result<(), Failure> {
        self.stage.jitter(if self.strikes("is slow", order) { 0..=8000 } else { 1..=50 }).await;
        if self.strikes(what, order) { Err(Failure::passing(format!("it {what}"))) } else { Ok(()) }
    }

    fn machine(&self, order: &Order) -> Option<Arc<Object>> {
        self.stage.store.list(&Query::all(MACHINES)).items.into_iter().find(|machine| machine.uid == order.uid)
    }

    fn boot(&self, order: &Order) {
        let number = 1000 + self.stage.fleet.lock().made;
        let mut machine = simulated_machine(number, 1);
        (machine.name, machine.labels) = (order.node_name.as_str().into(), order.node_labels());
        let (host, mut agent) = (Host::new(self.stage.clone(), machine), JoinSet::new());
        if !self.strikes("makes a host that never boots", order) {
            let (stage, run) = (self.stage.clone(), host.clone().run(self.server.clone(), self.heartbeat_interval));
            agent.spawn(async move {
                stage.jitter(0..=5000).await;
                run.await;
            });
        }
        let mut fleet = self.stage.fleet.lock();
        fleet.made += 1;
        fleet.hosts.insert(order.uid.clone(), Rented { host, _agent: agent });
    }

    fn check_ending(&self, order: &Order) -> Verdict {
        let fleet = self.stage.fleet.lock();
        let (name, Some(Rented { host, .. })) = (&order.node_name, fleet.hosts.get(&order.uid)) else { return Ok(()) };
        let asked = self.machine(order).and_then(|machine| machine.deletion);
        let asked = asked.ok_or_else(|| format!("early end: nothing asked for the deletion of {name}"))?;
        self.stage.store.list(&Query::all(PODS)).items.iter().try_for_each(|pod| {
            // A binding that was on its way can land after the drain.
            let bound = || Time::of(&find_condition(&pod.content()["status"], "PodScheduled")["lastTransitionTime"]);
            ensure(!host.containers.is_running(&pod.uid) || bound() >= Some(asked), || {
                format!("early end: {} still ran on {name}", pod.key)
            })
        })
    }

    fn instance(&self, order: &Order) -> Option<Instance> {
        let instance = Instance { provider_id: format!("cloud://{}", order.uid), state: "up".into() };
        self.stage.fleet.lock().hosts.contains_key(&order.uid).then_some(instance)
    }
}

#[async_trait]
impl Provider for Cloud {
    async fn create(&self, order: &Order) -> Result<Instance, Failure> {
        self.travel("does not hear a create", order).await?;
        let (name, has_ended) = (&order.node_name, self.stage.fleet.lock().ended.contains(&order.uid));
        let is_held = self.machine(order).is_some_and(|it| !it.content()["metadata"]["finalizers"].items().is_empty());
        self.stage.require(ensure(is_held, || format!("leak: no Machine would end {name}")));
        self.stage.require(ensure(!has_ended, || format!("double: {name} is made a second time")));
        if self.instance(order).is_none() {
            self.boot(order);
        }
        if self.strikes("gives up half way", order) {
            return Err(Failure { message: "it gave up".into(), is_final: true });
        }
        self.travel("does not answer a create", order).await?;
        self.instance(order).ok_or_else(|| Failure::passing("it was lost"))
    }

    async fn status(&self, order: &Order) -> Result<Option<Instance>, Failure> {
        self.travel("does not answer a check", order).await?;
        Ok(self.instance(order))
    }

    async fn delete(&self, order: &Order) -> Result<(), Failure> {
        self.travel("does not hear a delete", order).await?;
        self.stage.require(self.check_ending(order));
        if !self.strikes("accepts a delete, and keeps the host for now", order) {
            self.end(&order.uid);
        }
        self.travel("does not answer a delete", order).await
    }
}

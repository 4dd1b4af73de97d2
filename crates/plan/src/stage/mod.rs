//! One fork of the base: a store, the registry and the driver, stepped by hand on a virtual clock.

mod admission;
mod agents;
mod luck;
mod owners;
mod precedent;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use berth_api::resource::{PERSISTENT_VOLUME_CLAIMS, PODS};
use berth_api::{Change, Clock, Key, Owner, Reason, Status, Time, Write, Written};
use berth_controllers::Forecasters;
use berth_driver::{Driver, Job, Outcome, Ticket};
use berth_registry::{Options, Registry};
use berth_scheduler::Scheduler;
use berth_store::Store;
use berth_view::{Decider, Delta, Policy, Shared, View};
use futures_util::FutureExt;
use smol_str::SmolStr;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::base::Base;
use agents::Agents;
use luck::Choosy;
pub use luck::{Luck, Pace, Tardy};
use owners::Owners;

/// The default grace, less the time since a node's last heartbeat.
const NODE_GRACE_SECONDS: (i64, i64) = (38, 50);
const UPSTREAM_DOUBT: u8 = 10;
/// kube-scheduler's longest pause before it tries a pod again.
const UPSTREAM_BACK_OFF_MILLIS: i64 = 10_000;
/// A key that has failed this often in a row is not tried again until something changes.
const MOST_FAILURES: u32 = 6;
const MOST_WRITES: usize = 300_000;
/// Controllers that write this much, and ten times each object, without touching a pod are going in circles.
const MOST_IDLE_WRITES: usize = 2_000;

pub struct Stage {
    pub base: Arc<Base>,
    pub luck: Luck,
    pub registry: Registry,
    /// Every commit so far.
    pub log: Vec<(Time, Change)>,
    /// By UID, the controllers whose last pod was refused: that pod, the controller and why.
    pub refusals: BTreeMap<SmolStr, (Key, Owner, String)>,
    /// A run ends when nothing has changed for this long, and no node has anything left to do.
    pub patience_seconds: i64,
    clock: Arc<AtomicI64>,
    rng: fastrand::Rng,
    feed: UnboundedReceiver<Change>,
    driver: Driver,
    in_flight: BTreeMap<Time, Vec<Job>>,
    failures: BTreeMap<Ticket, u32>,
    parked: Vec<(Ticket, Outcome)>,
    /// How many pods have gone of those that were captured, and of those that were made since.
    gone: (usize, usize),
    /// The deciders' commits since a pod last changed.
    idle_writes: usize,
    agents: Shared<Agents>,
    owners: Shared<Owners>,
}

impl Stage {
    pub fn new(base: Arc<Base>, luck: Luck) -> Self {
        let (store, mut view) = (Store::holding(base.revision, base.objects.clone()), base.view.clone());
        if !base.is_berth() {
            view.policy = Policy::Kubernetes { doubt: if luck.is_shuffled { UPSTREAM_DOUBT } else { 0 } };
        }
        let (clock, mut rng) = (Arc::new(AtomicI64::new(base.start.millis())), fastrand::Rng::with_seed(luck.seed));
        let reading = clock.clone();
        let reading = Clock::new(move || Time::from_millis(reading.load(Ordering::Relaxed)));
        let mut stage = Self {
            feed: store.feed().1,
            registry: Registry::new(store, reading, rng.u64(..) ^ base.start.millis() as u64),
            driver: Driver::new((view, Vec::new()), Vec::new(), rng.u64(..)),
            agents: Shared::new(Agents::new(base.clone(), luck)),
            owners: Shared::new(Owners::new(luck)),
            log: Vec::new(),
            refusals: BTreeMap::new(),
            patience_seconds: 7 * 24 * 3600,
            in_flight: BTreeMap::new(),
            failures: BTreeMap::new(),
            parked: Vec::new(),
            gone: (0, 0),
            idle_writes: 0,
            base,
            luck,
            clock,
            rng,
        };
        stage.cast();
        stage
    }

    fn cast(&mut self) {
        let base = self.base.clone();
        let grace = self.luck.between(NODE_GRACE_SECONDS.0, NODE_GRACE_SECONDS.1, &mut self.rng);
        let Forecasters { deciders, garbage_collector } =
            Forecasters::new(Duration::from_secs(grace.unsigned_abs()), base.lost.clone());
        let notable = base.deltas.iter().filter(|delta| !delta.pod.after.as_deref().is_some_and(Forecasters::is_plain));
        let notable: Vec<_> = notable.collect();
        for decider in deciders {
            let base = base.clone();
            let is_wanted = move |delta: &Delta, key: &Key| {
                // A workload that names a missing node would have its pod collected and made again for ever.
                let is_astray = delta.pod.after.as_deref().is_some_and(|pod| {
                    let is_lost = pod.node.as_ref().is_some_and(|node| base.view.node(node).is_none());
                    is_lost && pod.key == *key && pod.is_active() && base.captured(pod).is_none()
                });
                let is_new = delta.change.object.revision > base.revision;
                !is_astray && (is_new || key.resource == PODS || base.unsettled.contains(key))
            };
            self.enlist(Box::new(Choosy { decider, is_wanted }), notable.iter().copied());
        }
        // The claims of ephemeral volumes go with their pods. Other owners may just not have been captured.
        let is_wanted = |delta: &Delta, key: &Key| delta.change.removed && key.resource == PERSISTENT_VOLUME_CLAIMS;
        self.enlist(Box::new(Choosy { decider: garbage_collector, is_wanted }), []);
        let back_off = if base.is_berth() { 0 } else { UPSTREAM_BACK_OFF_MILLIS };
        self.enlist(Box::new(Tardy::new(Scheduler::default(), self.luck, (100, back_off))), &base.deltas);
        self.enlist(Box::new(self.agents.clone()), notable);
        self.enlist(Box::new(self.owners.clone()), []);
    }

    pub fn enlist<'a>(&mut self, decider: Box<dyn Decider>, initial: impl IntoIterator<Item = &'a Delta>) {
        self.driver.enlist(decider, initial);
    }

    pub fn view(&self) -> &View {
        self.driver.view()
    }

    pub fn now(&self) -> Time {
        self.registry.clock().now()
    }

    /// What the stand-ins had to guess. Each follows "It depends on".
    pub fn doubts(&self) -> BTreeSet<String> {
        self.agents.lock().doubts.union(&self.owners.lock().doubts).cloned().collect()
    }

    /// Why writes that deciders kept trying were found invalid. The captured cluster may well accept them.
    pub fn misfits(&self) -> impl Iterator<Item = &str> {
        let errors = self.parked.iter().filter_map(|(_, outcome)| outcome.error.as_ref());
        errors
            .filter(|error| [Reason::Invalid, Reason::BadRequest].contains(&error.reason))
            .map(|it| it.message.as_str())
    }

    /// Whether pods keep being made and removed, or there is just too much to follow.
    pub fn is_restless(&self) -> bool {
        self.gone.1 > 100 + 20 * self.gone.0
            || self.log.len() > MOST_WRITES
            || self.idle_writes > MOST_IDLE_WRITES + 10 * self.base.objects.len()
    }

    pub fn settle(&mut self) {
        self.run_until(|_| false);
    }

    /// Returns false if the cluster comes to rest first, or never does.
    pub fn run_until(&mut self, mut is_done: impl FnMut(&Self) -> bool) -> bool {
        while !self.is_restless() {
            let now = self.now();
            while let Some(job) = self.driver.next_job(now) {
                let latency = if self.luck.is_shuffled { self.rng.i64(1..=20) } else { 2 };
                self.in_flight.entry(now.plus_millis(latency)).or_default().push(job);
            }
            if is_done(self) {
                return true;
            }
            let last_change = self.log.last().map_or(self.base.start, |(time, _)| *time);
            let limit = last_change.max(self.agents.lock().busy_until).plus_seconds(self.patience_seconds);
            let next = self.in_flight.keys().next().copied().into_iter().chain(self.driver.next_wake()).min();
            let Some(next) = next.filter(|next| *next <= limit) else { break };
            self.clock.store(next.max(now).millis(), Ordering::Relaxed);
            self.in_flight.remove(&next).into_iter().flatten().for_each(|job| self.carry_out(job));
        }
        false
    }

    fn carry_out(&mut self, Job { ticket, steps, .. }: Job) {
        let commits = self.log.len();
        let results: Vec<_> = steps.into_iter().map(|step| self.submit(step.write)).collect();
        for (_, change) in &self.log[commits..] {
            self.idle_writes = if change.object.key.resource == PODS { 0 } else { self.idle_writes + 1 };
        }
        let error = results.into_iter().filter_map(Result::err).min_by_key(Status::is_race);
        let outcome = Outcome { revision: self.registry.store().revision(), error };
        if outcome.error.is_none() {
            self.failures.remove(&ticket);
        } else {
            let failures = self.failures.entry(ticket.clone()).or_default();
            *failures += 1;
            if *failures >= MOST_FAILURES {
                return self.parked.push((ticket, outcome));
            }
        }
        let woken = if self.log.len() > commits { std::mem::take(&mut self.parked) } else { Vec::new() };
        let now = self.now();
        woken.into_iter().chain([(ticket, outcome)]).for_each(|(ticket, it)| self.driver.finish(ticket, it, now));
    }

    fn submit(&mut self, write: Write) -> Result<(), Status> {
        let result = self.commit_verbatim(&write).unwrap_or_else(|| self.write(write, Options::default()).map(drop));
        self.catch_up();
        result
    }

    pub fn write(&mut self, mut write: Write, options: Options) -> Result<Written, Status> {
        let (key, owner) = (write.key.clone(), self.before_admission(&mut write));
        let result = self.registry.submit(write, options).now_or_never();
        let result = result.unwrap_or_else(|| Err(Reason::InternalError.because("it needs another server")));
        match (owner, &result) {
            (Some(owner), Ok(_)) => drop(self.refusals.remove(&owner.uid)),
            (Some(owner), Err(status)) if !status.is_race() => {
                self.refusals.insert(owner.uid.clone(), (key, owner, status.message.clone()));
            }
            _ => {}
        }
        self.catch_up();
        result
    }

    fn catch_up(&mut self) {
        while let Ok(change) = self.feed.try_recv() {
            if change.removed && change.object.key.resource == PODS {
                *(if self.base.captured(&change.object).is_some() { &mut self.gone.0 } else { &mut self.gone.1 }) += 1;
            }
            self.log.push((self.now(), change.clone()));
            self.driver.observe(change);
        }
    }
}

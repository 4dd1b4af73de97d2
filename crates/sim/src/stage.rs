//! What every part of a simulation shares: the clock, the store, the dice, the record and the invariants.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use berth_api::{Change, Clock, Key, Time};
use berth_store::Store;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::cloud::Fleet;
use crate::demand::Demand;
use crate::invariants::Monitor;
use crate::timeline::Entry;
use crate::{Fault, Setup, Timeline, Verdict, Weather, ensure};

/// More decisions and writes than this with no time passing are a busy loop, which would stop the virtual clock.
const MAX_STEPS_AT_ONCE: u64 = 2000;
const MAX_STEPS_FOR_AN_OBJECT: u64 = 50;

pub struct Stage {
    pub clock: Clock,
    /// It stands for the disk, so it outlives each server.
    pub store: Store,
    pub dice: Mutex<fastrand::Rng>,
    pub weather: Mutex<Weather>,
    pub demand: Mutex<Demand>,
    pub fleet: Mutex<Fleet>,
    pub timeline: Mutex<Timeline>,
    pub monitor: Mutex<Monitor>,
    /// The last that was tried, whether or not it changed anything. Heartbeats do not count.
    pub last_write: Mutex<(Time, Key)>,
    /// How many objects it started with.
    loaded: u64,
    /// The time of the last step, and how many came before it at that time.
    pace: Mutex<(Time, u64)>,
    breach: Mutex<Option<String>>,
    breached: Notify,
}

impl Stage {
    pub fn new(setup: &Setup) -> Arc<Self> {
        let (start, origin) = (setup.start, tokio::time::Instant::now());
        Arc::new(Self {
            clock: Clock::new(move || start.plus_millis(origin.elapsed().as_millis() as i64)),
            store: Store::in_memory(),
            dice: Mutex::new(fastrand::Rng::with_seed(setup.seed)),
            weather: Mutex::default(),
            demand: Mutex::default(),
            fleet: Mutex::default(),
            timeline: Mutex::new(Timeline::new(start)),
            monitor: Mutex::default(),
            last_write: Mutex::default(),
            loaded: setup.objects.len() as u64,
            pace: Mutex::default(),
            breach: Mutex::default(),
            breached: Notify::new(),
        })
    }

    pub fn now(&self) -> Time {
        self.clock.now()
    }

    pub fn seed(&self) -> u64 {
        self.dice.lock().u64(..)
    }

    pub async fn sleep_until(&self, time: Time) {
        tokio::time::sleep(time.since(self.now())).await;
    }

    /// The time that things take even in calm weather. It lets seeds differ in who comes first.
    pub async fn jitter(&self, millis: RangeInclusive<u64>) {
        let millis = self.dice.lock().u64(millis);
        tokio::time::sleep(Duration::from_millis(millis)).await;
    }

    /// Gives `fault` its chance. If it strikes, this is when it is over.
    pub fn strike(&self, fault: Fault, subject: &dyn Display) -> Option<Time> {
        let until = self.now().plus_millis(self.weather.lock().roll(fault, &mut self.dice.lock())?);
        self.log(Entry::Fault { fault, subject: subject.to_string(), until });
        Some(until)
    }

    pub async fn maybe_stall(&self, fault: Fault, subject: &(dyn Display + Sync)) {
        if let Some(until) = self.strike(fault, subject) {
            self.sleep_until(until).await;
        }
    }

    pub fn note(&self, text: String) {
        self.log(Entry::Note(text));
    }

    pub fn committed(&self, change: Change) {
        self.require(self.monitor.lock().check(&change, &self.store, self.now()));
        self.log(Entry::Change(change));
    }

    /// Counts a decision or a write about `key`, and fails in a busy loop.
    pub fn step(&self, key: &Key) -> Verdict {
        let (mut pace, now) = (self.pace.lock(), self.now());
        *pace = (now, if pace.0 == now { pace.1 + 1 } else { 0 });
        let most = MAX_STEPS_AT_ONCE + MAX_STEPS_FOR_AN_OBJECT * self.loaded;
        let verdict = ensure(pace.1 <= most, || format!("busy loop: something spins on {key}"));
        self.require(verdict.clone());
        verdict
    }

    /// Ends the simulation if an invariant is broken.
    pub fn require(&self, verdict: Verdict) {
        if let Err(why) = verdict {
            self.breach.lock().get_or_insert(why);
            self.breached.notify_one();
        }
    }

    pub async fn breach(&self) -> String {
        self.breached.notified().await;
        self.breach.lock().take().unwrap_or_default()
    }

    fn log(&self, entry: Entry) {
        self.timeline.lock().push(self.now(), entry);
    }
}

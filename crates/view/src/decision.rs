//! The contract between a pure decision and whatever runs it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use berth_api::{Key, Notice, Status, Time, Write};

use crate::{Delta, View, Wait};

/// The scheduler or a controller. Any state that it keeps can be rebuilt by observing a view.
pub trait Decider: Send {
    /// The source of its Events.
    fn name(&self) -> &'static str;

    /// Names the keys whose decision `delta` may have changed. `view` already includes it.
    fn observe(&mut self, view: &View, delta: &Delta, due: &mut Vec<Key>);

    /// It is not asked about a key again until that key's writes have failed or show in the view.
    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision;

    /// Of the keys that are due, those with the highest priority are decided first.
    fn priority(&self, _view: &View, _key: &Key) -> i32 {
        0
    }

    /// A write of the last decision for `key` failed. That key will be decided again.
    fn failed(&mut self, _key: &Key, _due: &mut Vec<Key>) {}
}

/// A decider that can be looked at while a driver runs it.
pub struct Shared<D>(Arc<Mutex<D>>);

impl<D> Shared<D> {
    pub fn new(decider: D) -> Self {
        Self(Arc::new(Mutex::new(decider)))
    }

    pub fn lock(&self) -> MutexGuard<'_, D> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<D> Clone for Shared<D> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<D: Decider> Decider for Shared<D> {
    fn name(&self) -> &'static str {
        self.lock().name()
    }

    fn observe(&mut self, view: &View, delta: &Delta, due: &mut Vec<Key>) {
        self.lock().observe(view, delta, due);
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        self.lock().decide(key, context)
    }

    fn priority(&self, view: &View, key: &Key) -> i32 {
        self.lock().priority(view, key)
    }

    fn failed(&mut self, key: &Key, due: &mut Vec<Key>) {
        self.lock().failed(key, due);
    }
}

pub struct Context<'a> {
    pub view: &'a View,
    pub now: Time,
    pub rng: &'a mut fastrand::Rng,
    /// Why a write of this key's last decision was refused, unless it only lost a race.
    pub refusal: Option<&'a Status>,
}

#[derive(Debug, Default)]
pub struct Decision {
    /// Carried out side by side, in no order.
    pub steps: Vec<Step>,
    pub notices: Vec<Notice>,
    /// When to decide again if nothing changes first.
    pub wake_at: Option<Time>,
    pub waits: Vec<Wait>,
}

#[derive(Debug)]
pub struct Step {
    pub write: Write,
    /// Recorded if the write succeeds.
    pub notice: Option<Notice>,
}

impl Decision {
    pub fn write(&mut self, write: Write) {
        self.steps.push(Step { write, notice: None });
    }

    pub fn write_and_tell(&mut self, write: Write, notice: Notice) {
        self.steps.push(Step { write, notice: Some(notice) });
    }

    pub fn wake_by(&mut self, time: Time) {
        self.wake_at = Some(self.wake_at.map_or(time, |earlier| earlier.min(time)));
    }
}

impl FromIterator<Write> for Decision {
    fn from_iter<I: IntoIterator<Item = Write>>(writes: I) -> Self {
        Self { steps: writes.into_iter().map(|write| Step { write, notice: None }).collect(), ..Self::default() }
    }
}

impl From<Write> for Decision {
    fn from(write: Write) -> Self {
        Self::from_iter([write])
    }
}

//! How runs differ, and the wrappers that make deciders differ so.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::resource::PODS;
use berth_api::{Key, Time};
use berth_view::{Context, Decider, Decision, Delta, View};

#[derive(Clone, Copy)]
pub struct Luck {
    pub seed: u64,
    pub pace: Pace,
    /// Whether what is in doubt, such as an operator, does its part.
    pub is_hopeful: bool,
    /// Whether pods and writes come in a random order, and close scores count as ties.
    pub is_shuffled: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    Slow,
    Fast,
    Mixed,
}

impl Luck {
    pub fn of_run(number: usize) -> Self {
        let pace = [Pace::Slow, Pace::Fast, Pace::Mixed, Pace::Fast, Pace::Mixed][number % 5];
        Self { seed: number as u64, pace, is_hopeful: number % 4 != 2, is_shuffled: number >= 2 }
    }

    /// How long something takes that may take from `least` to `most`.
    pub fn between(self, least: i64, most: i64, rng: &mut fastrand::Rng) -> i64 {
        let most = most.max(least);
        match self.pace {
            Pace::Slow => most,
            Pace::Fast => least,
            Pace::Mixed => [least, most, rng.i64(least..=most)][rng.usize(..3)],
        }
    }
}

/// Takes up each pod after a random pause, which varies their order.
pub struct Tardy<D> {
    decider: D,
    /// The longest pause before a pod's first decision, and before each later one.
    pauses_millis: (i64, i64),
    seen: BTreeSet<Key>,
    turns: BTreeMap<Key, Time>,
}

impl<D> Tardy<D> {
    pub fn new(decider: D, luck: Luck, pauses_millis: (i64, i64)) -> Self {
        let pauses_millis = if luck.is_shuffled { pauses_millis } else { (0, 0) };
        Self { decider, pauses_millis, seen: BTreeSet::new(), turns: BTreeMap::new() }
    }
}

impl<D: Decider> Decider for Tardy<D> {
    fn name(&self) -> &'static str {
        self.decider.name()
    }

    fn observe(&mut self, view: &View, delta: &Delta, due: &mut Vec<Key>) {
        self.decider.observe(view, delta, due);
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let longest = if self.seen.insert(key.clone()) { self.pauses_millis.0 } else { self.pauses_millis.1 };
        let turn = self.turns.remove(key).unwrap_or_else(|| context.now.plus_millis(context.rng.i64(0..=longest)));
        if key.resource == PODS && context.now < turn {
            self.turns.insert(key.clone(), turn);
            return Decision { wake_at: Some(turn), ..Decision::default() };
        }
        self.decider.decide(key, context)
    }

    fn priority(&self, view: &View, key: &Key) -> i32 {
        self.decider.priority(view, key)
    }

    fn failed(&mut self, key: &Key, due: &mut Vec<Key>) {
        self.decider.failed(key, due);
    }
}

/// Decides only the keys that `is_wanted` picks, given what made them due.
pub struct Choosy<F> {
    pub decider: Box<dyn Decider>,
    pub is_wanted: F,
}

impl<F: Fn(&Delta, &Key) -> bool + Send> Decider for Choosy<F> {
    fn name(&self) -> &'static str {
        self.decider.name()
    }

    fn observe(&mut self, view: &View, delta: &Delta, due: &mut Vec<Key>) {
        self.decider.observe(view, delta, due);
        due.retain(|key| (self.is_wanted)(delta, key));
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        self.decider.decide(key, context)
    }

    fn failed(&mut self, key: &Key, due: &mut Vec<Key>) {
        self.decider.failed(key, due);
    }
}

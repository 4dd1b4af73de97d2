//! Which key is decided next: queues, timers, retries, and the wait for a key's own writes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};

use berth_api::{Change, Key, Notice, Revision, Status, Time};
use berth_view::{Context, Decider, Delta, Step, View};

const FIRST_RETRY_MILLIS: i64 = 5;
const LAST_RETRY_MILLIS: i64 = 30_000;

/// One key of one decider.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket {
    decider: usize,
    key: Key,
}

/// Writes to carry out. Its ticket must be given back to `finish`.
pub struct Job {
    pub ticket: Ticket,
    pub component: &'static str,
    pub steps: Vec<Step>,
    pub notices: Vec<Notice>,
}

#[derive(Default)]
pub struct Outcome {
    /// Every write of the job that took effect is at or before this revision.
    pub revision: Revision,
    pub error: Option<Status>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    Idle,
    Queued,
    /// Its writes are in flight or not yet in the view.
    Busy {
        due_again: bool,
    },
}

/// Kept only while there is something to remember.
#[derive(Default)]
struct Entry {
    stage: Stage,
    wake_at: Option<Time>,
    failures: u32,
    refusal: Option<Box<Status>>,
}

/// By priority, then in order of arrival. No list in it is empty.
type Queue = BTreeMap<Reverse<i32>, VecDeque<Key>>;

pub struct Driver {
    view: View,
    deciders: Vec<Box<dyn Decider>>,
    rng: fastrand::Rng,
    entries: BTreeMap<Ticket, Entry>,
    /// One for each decider, served in turn, so that a burst for one does not hold up the others.
    queues: Vec<Queue>,
    turn: usize,
    timers: BTreeSet<(Time, Ticket)>,
    awaiting_view: BTreeSet<(Revision, Ticket)>,
}

impl Driver {
    pub fn new((view, initial): (View, Vec<Delta>), deciders: Vec<Box<dyn Decider>>, seed: u64) -> Self {
        let mut driver = Self {
            view,
            queues: vec![Queue::new(); deciders.len()],
            deciders,
            rng: fastrand::Rng::with_seed(seed),
            entries: BTreeMap::new(),
            turn: 0,
            timers: BTreeSet::new(),
            awaiting_view: BTreeSet::new(),
        };
        initial.iter().for_each(|delta| driver.announce(delta));
        driver
    }

    /// Adds a decider, and shows it `initial`: as much of the view as it needs to have seen.
    pub fn enlist<'a>(&mut self, decider: Box<dyn Decider>, initial: impl IntoIterator<Item = &'a Delta>) {
        let index = self.deciders.len();
        self.deciders.push(decider);
        self.queues.push(Queue::new());
        initial.into_iter().for_each(|delta| self.show(index, delta));
    }

    pub fn view(&self) -> &View {
        &self.view
    }

    pub fn observe(&mut self, change: Change) {
        let delta = self.view.apply(change);
        self.announce(&delta);
        self.release_confirmed();
    }

    /// When `next_job` will have work even if nothing changes.
    pub fn next_wake(&self) -> Option<Time> {
        self.timers.first().map(|(time, _)| *time)
    }

    /// Decides due keys until one has something to write.
    pub fn next_job(&mut self, now: Time) -> Option<Job> {
        while self.next_wake().is_some_and(|time| time <= now) {
            let (_, ticket) = self.timers.pop_first()?;
            self.mark_due(ticket);
        }
        loop {
            let count = self.queues.len();
            self.turn =
                (1..=count).map(|step| (self.turn + step) % count).find(|index| !self.queues[*index].is_empty())?;
            let mut first = self.queues[self.turn].first_entry()?;
            let ticket = Ticket { decider: self.turn, key: first.get_mut().pop_front()? };
            if first.get().is_empty() {
                first.remove();
            }
            if let Some(job) = self.decide(ticket, now) {
                return Some(job);
            }
        }
    }

    pub fn finish(&mut self, ticket: Ticket, outcome: Outcome, now: Time) {
        let entry = self.entries.entry(ticket.clone()).or_default();
        entry.failures = if outcome.error.is_some() { entry.failures.saturating_add(1) } else { 0 };
        entry.refusal = outcome.error.filter(|error| !error.is_race()).map(Box::new);
        if entry.failures > 0 {
            let retry_at = now.plus_millis((FIRST_RETRY_MILLIS << (entry.failures - 1).min(20)).min(LAST_RETRY_MILLIS));
            let wake_at = entry.wake_at.filter(|time| *time > now).map_or(retry_at, |time| time.min(retry_at));
            self.set_timer(&ticket, Some(wake_at));
        }
        self.awaiting_view.insert((outcome.revision, ticket));
        self.release_confirmed();
    }

    fn decide(&mut self, ticket: Ticket, now: Time) -> Option<Job> {
        let entry = self.entries.entry(ticket.clone()).or_default();
        let decider = &mut self.deciders[ticket.decider];
        let component = decider.name();
        let mut context = Context { view: &self.view, now, rng: &mut self.rng, refusal: entry.refusal.as_deref() };
        let decision = survive(component, &ticket.key, || decider.decide(&ticket.key, &mut context));
        decision.waits.iter().for_each(|wait| tracing::debug!("{} waits: {wait:?}", ticket.key));
        let has_work = !decision.steps.is_empty() || !decision.notices.is_empty();
        if has_work {
            entry.stage = Stage::Busy { due_again: false };
        } else {
            *entry = Entry { wake_at: entry.wake_at, ..Entry::default() };
        }
        self.set_timer(&ticket, decision.wake_at);
        self.forget_if_idle(&ticket);
        has_work.then_some(Job { ticket, component, steps: decision.steps, notices: decision.notices })
    }

    fn announce(&mut self, delta: &Delta) {
        (0..self.deciders.len()).for_each(|index| self.show(index, delta));
    }

    fn show(&mut self, index: usize, delta: &Delta) {
        let (decider, mut due) = (&mut self.deciders[index], Vec::new());
        survive(decider.name(), delta.key(), || decider.observe(&self.view, delta, &mut due));
        due.into_iter().for_each(|key| self.mark_due(Ticket { decider: index, key }));
    }

    fn mark_due(&mut self, ticket: Ticket) {
        match &mut self.entries.entry(ticket.clone()).or_default().stage {
            stage @ Stage::Idle => {
                *stage = Stage::Queued;
                let priority = self.deciders[ticket.decider].priority(&self.view, &ticket.key);
                self.queues[ticket.decider].entry(Reverse(priority)).or_default().push_back(ticket.key);
            }
            Stage::Queued => {}
            Stage::Busy { due_again } => *due_again = true,
        }
    }

    fn release_confirmed(&mut self) {
        while self.awaiting_view.first().is_some_and(|(revision, _)| *revision <= self.view.revision())
            && let Some((_, ticket)) = self.awaiting_view.pop_first()
        {
            // Not before now, since the write may have landed after all, and only the view can tell.
            if self.entries.get(&ticket).is_some_and(|entry| entry.failures > 0) {
                let mut due = Vec::new();
                self.deciders[ticket.decider].failed(&ticket.key, &mut due);
                due.into_iter().for_each(|key| self.mark_due(Ticket { decider: ticket.decider, key }));
            }
            match self.entries.get_mut(&ticket).map(|entry| std::mem::take(&mut entry.stage)) {
                Some(Stage::Busy { due_again: true }) => self.mark_due(ticket),
                _ => self.forget_if_idle(&ticket),
            }
        }
    }

    fn set_timer(&mut self, ticket: &Ticket, time: Option<Time>) {
        if let Some(earlier) =
            self.entries.get_mut(ticket).and_then(|entry| std::mem::replace(&mut entry.wake_at, time))
        {
            self.timers.remove(&(earlier, ticket.clone()));
        }
        self.timers.extend(time.map(|time| (time, ticket.clone())));
    }

    fn forget_if_idle(&mut self, ticket: &Ticket) {
        if self.entries.get(ticket).is_some_and(|entry| entry.stage == Stage::Idle && entry.wake_at.is_none()) {
            self.entries.remove(ticket);
        }
    }
}

/// One bad object must not stop the work on all others.
fn survive<T: Default>(component: &str, key: &Key, work: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        tracing::error!("{component} hit a bug in berth on {key}, and skips it");
        T::default()
    })
}

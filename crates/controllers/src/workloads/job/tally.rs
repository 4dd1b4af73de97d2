//! Counts each pod of a Job exactly once, though any write may fail and the server may stop between any two.
//!
//! A pod that has ended is first listed in the status, then loses its finalizer, and then moves from the list to a
//! count. Each step is taken only when the one before shows in the view.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::{JsonExt, Time};
use berth_view::{Phase, Pod};
use serde_json::Value;

use super::indexes::Indexes;
use super::policy::Action;
use super::tracking::is_tracked;
use super::{Job, back_off};
use crate::MAX_WRITES;

pub const FAILURES: &str = "batch.kubernetes.io/job-index-failure-count";
pub const IGNORED_FAILURES: &str = "batch.kubernetes.io/job-index-ignored-failure-count";

#[derive(Default)]
pub struct Tally<'a> {
    pub succeeded: Counter<'a>,
    pub failed: Counter<'a>,
    pub completed_indexes: Indexes,
    pub failed_indexes: Indexes,
    /// Pods of which the stored status says all that it ever will.
    pub recorded: Vec<&'a Pod>,
    /// With `backoffLimitPerIndex`, what the next pod of an index inherits.
    pub retries: BTreeMap<i64, Retry>,
    /// Why the pod failure policy fails the Job.
    pub fatal: Option<String>,
}

#[derive(Default)]
pub struct Counter<'a> {
    pub counted: i64,
    /// UIDs.
    pub listed: BTreeSet<&'a str>,
    /// How many will be listed later.
    pub waiting: i64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Retry {
    pub failures: i64,
    pub ignored: i64,
    pub not_before: Time,
}

impl<'a> Counter<'a> {
    fn stored(job: &Job<'a>, name: &str, tracked: &BTreeSet<&str>) -> Self {
        let uids = job.status["uncountedTerminatedPods"][name].items();
        let listed: BTreeSet<_> = uids.iter().map(JsonExt::text).filter(|uid| tracked.contains(uid)).collect();
        Self { counted: job.status[name].int() + (uids.len() - listed.len()) as i64, listed, waiting: 0 }
    }

    fn add(&mut self, pod: &'a Pod) {
        if self.listed.len() < MAX_WRITES { _ = self.listed.insert(&pod.uid) } else { self.waiting += 1 }
    }

    pub fn total(&self) -> i64 {
        self.counted + self.listed.len() as i64 + self.waiting
    }
}

impl<'a> Tally<'a> {
    pub fn of(job: &Job<'a>) -> Self {
        let tracked = || job.pods.iter().copied().filter(|pod| is_tracked(pod));
        let (uids, completions) = (tracked().map(|pod| pod.uid.as_str()).collect(), job.spec["completions"].int());
        let stored_indexes = Indexes::parse(&job.status["completedIndexes"], completions);
        let mut tally = Self {
            succeeded: Counter::stored(job, "succeeded", &uids),
            failed: Counter::stored(job, "failed", &uids),
            completed_indexes: stored_indexes.clone(),
            failed_indexes: Indexes::parse(&job.status["failedIndexes"], completions),
            ..Self::default()
        };
        let mut failed = Vec::new();
        for pod in tracked().filter(|pod| !pod.is_active()) {
            let is_listed = [&tally.succeeded, &tally.failed].iter().any(|it| it.listed.contains(pod.uid.as_str()));
            match (pod.phase, job.index_of(pod)) {
                _ if is_listed => tally.recorded.push(pod),
                (_, None) if job.is_indexed() => tally.recorded.push(pod),
                (Phase::Succeeded, None) => tally.succeeded.add(pod),
                (Phase::Succeeded, Some(index))
                    if stored_indexes.contains(index) || tally.failed_indexes.contains(index) =>
                {
                    tally.recorded.push(pod);
                }
                (Phase::Succeeded, Some(index)) => tally.completed_indexes.add(index),
                // Stopping the rest of a Job that has succeeded is no failure.
                _ if pod.is_deleting() && job.holds("SuccessCriteriaMet") => tally.recorded.push(pod),
                _ if pod.is_finished() || !job.awaits_terminating() => failed.push(pod),
                _ => {}
            }
        }
        tally.add_failures(job, failed);
        if job.is_indexed() {
            tally.succeeded = Counter { counted: tally.completed_indexes.count(), ..Counter::default() };
        }
        tally
    }

    pub fn is_settled(&self, index: i64) -> bool {
        self.completed_indexes.contains(index) || self.failed_indexes.contains(index)
    }

    fn add_failures(&mut self, job: &Job<'a>, pods: Vec<&'a Pod>) {
        let replaced: BTreeSet<_> = job.active().filter_map(|pod| job.index_of(pod)).collect();
        let is_over = job.is_frozen || job.holds("FailureTarget") || job.holds("SuccessCriteriaMet");
        for pod in pods {
            let value = pod.content();
            let action = job.action_on(&value);
            let awaited = job.index_of(pod).filter(|index| self.fail_index(job, *index, pod, &value, &action));
            // The pod holds the failure count of its index, so it stays until its successor has that.
            let must_stay = !is_over && awaited.is_some_and(|index| !replaced.contains(&index));
            match (&action, must_stay) {
                (Action::Ignore, true) => {}
                (Action::Ignore, false) => self.recorded.push(pod),
                (_, true) => self.failed.waiting += 1,
                (_, false) => self.failed.add(pod),
            }
            if let Action::FailJob(why) = action {
                self.fatal.get_or_insert(why);
            }
        }
    }

    /// Counts a failure against `backoffLimitPerIndex`. Says whether there is such a limit, and the index runs again.
    fn fail_index(&mut self, job: &Job, index: i64, pod: &Pod, value: &Value, action: &Action) -> bool {
        let Some(limit) = job.spec["backoffLimitPerIndex"].as_i64().filter(|_| !self.is_settled(index)) else {
            return false;
        };
        let before = |name: &str| i64::from(value["metadata"]["annotations"][name].text().parse().unwrap_or(0_u32));
        let is_ignored = *action == Action::Ignore;
        let (failures, ignored) =
            (before(FAILURES) + i64::from(!is_ignored), before(IGNORED_FAILURES) + i64::from(is_ignored));
        if failures > limit || *action == Action::FailIndex {
            self.failed_indexes.add(index);
            return false;
        }
        let not_before = back_off::pause_after(back_off::finished_at(pod, value), failures + ignored);
        let retry = self.retries.entry(index).or_default();
        *retry = Retry { failures, ignored, not_before }.max(*retry);
        true
    }
}

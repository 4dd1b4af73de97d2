//! Runs a Job's pods until enough have succeeded, or too many have failed.

mod back_off;
mod expiry;
mod indexes;
mod pods;
mod policy;
mod status;
mod tally;
mod tracking;

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::resource::{JOBS, PODS};
use berth_api::{JsonExt, Key, Object, Time, Write, find_condition};
use berth_view::{Context, Decider, Decision, Delta, Pod, View};
use serde_json::Value;
use smol_str::SmolStr;

use super::refusal;
use crate::claim::{self, Selectors};
use back_off::Streak;
pub use expiry::Expiry;
use policy::Verdict;
use tally::Tally;

const CONTROLLER: &str = "kubernetes.io/job-controller";

#[derive(Default)]
pub struct Jobs {
    selectors: Selectors,
    /// By the Job's UID.
    streaks: BTreeMap<SmolStr, Streak>,
}

/// An unfinished Job and its pods.
struct Job<'a> {
    object: &'a Arc<Object>,
    spec: &'a Value,
    /// As it is stored.
    status: &'a Value,
    pods: Vec<&'a Pod>,
    /// Whether it may make no more pods, because its namespace is going.
    is_frozen: bool,
    now: Time,
}

/// The condition that says how a Job ended, if it has.
pub fn ending(status: &Value) -> Option<&Value> {
    ["Complete", "Failed"].into_iter().map(|kind| find_condition(status, kind)).find(|it| it["status"] == "True")
}

fn is_managed_elsewhere(job: &Value) -> bool {
    job["spec"]["managedBy"].as_str().is_some_and(|manager| manager != CONTROLLER)
}

impl Decider for Jobs {
    fn name(&self) -> &'static str {
        "job-controller"
    }

    fn observe(&mut self, view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let (key, change) = (delta.key(), &delta.change);
        if key.resource == JOBS {
            self.selectors.observe(change);
            due.push(key.clone());
            if change.removed {
                self.streaks.remove(&change.object.uid);
            }
            if change.removed || change.object.is_deleting() {
                let pods = view.dependents(&change.object.uid).filter(|pod| tracking::is_tracked(pod));
                due.extend(pods.map(|pod| pod.key.clone()));
            }
        } else if key.resource == PODS {
            self.selectors.concerned(JOBS, change, due);
            let Some(pod) = &delta.pod.after else { return };
            match tracking::job_of(view, pod) {
                Some(job) if pod.is_finished() => self.streaks.entry(job.uid.clone()).or_default().observe(pod),
                None if tracking::is_tracked(pod) => due.push(key.clone()),
                _ => {}
            }
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let view = context.view;
        if let Some(pod) = view.pod(key) {
            return tracking::release_stray(pod, &self.selectors, context);
        }
        let (Some(object), Some(selector)) = (view.get(key), self.selectors.get(key)) else {
            return Decision::default();
        };
        let value = object.content();
        if object.is_deleting() || is_managed_elsewhere(&value) {
            return Decision::default();
        }
        if ending(&value["status"]).is_some() {
            self.streaks.remove(&object.uid);
            return tracking::release_all(crate::pods::of(view, object));
        }
        if let Some(decision) = claim::settle(view, object, selector, PODS) {
            return decision;
        }
        let job = Job {
            object,
            spec: &value["spec"],
            status: &value["status"],
            pods: crate::pods::of(view, object).collect(),
            is_frozen: crate::pods::is_frozen(view, object),
            now: context.now,
        };
        let tally = Tally::of(&job);
        let mut decision = tracking::release_all(tally.recorded.iter().copied());
        let stored = Verdict::stored(job.status);
        let verdict = stored.clone().or_else(|| job.judge(&tally));
        match (&stored, &verdict) {
            // Not before the verdict is stored, or the pods' ends might be taken for its cause.
            (Some(_), _) => job.stop_all(&mut decision),
            (None, Some(_)) => {}
            (None, None) => {
                let pause = self.streaks.get(&object.uid).map(Streak::pause_until).unwrap_or_default();
                job.run(&tally, pause, context, &mut decision);
                job.deadline().into_iter().for_each(|deadline| decision.wake_by(deadline));
            }
        }
        let (status, notice) = job.report(&tally, verdict.as_ref());
        if status != *job.status {
            decision
                .steps
                .push(berth_view::Step { write: Write::update_status(object, value.clone(), status), notice });
        }
        refusal::explain(decision, object, context)
    }
}

impl<'a> Job<'a> {
    fn active(&self) -> impl Iterator<Item = &'a Pod> {
        self.pods.iter().copied().filter(|pod| pod.is_active())
    }

    fn terminating(&self) -> impl Iterator<Item = &'a Pod> {
        self.pods.iter().copied().filter(|pod| pod.is_deleting() && !pod.is_finished())
    }

    fn is_indexed(&self) -> bool {
        self.spec["completionMode"] == "Indexed"
    }

    fn is_suspended(&self) -> bool {
        self.spec["suspend"].flag()
    }

    fn holds(&self, condition: &str) -> bool {
        find_condition(self.status, condition)["status"] == "True"
    }

    /// Whether a pod that is being deleted keeps its place until it has stopped.
    fn awaits_terminating(&self) -> bool {
        self.spec["podReplacementPolicy"] == "Failed"
    }

    /// `None` unless the Job is indexed and the pod has an index within its completions.
    fn index_of(&self, pod: &Pod) -> Option<i64> {
        let index = self.is_indexed().then(|| indexes::of_pod(pod))??;
        (0..self.spec["completions"].int()).contains(&index).then_some(index)
    }
}

//! Starts a CronJob's Jobs on time, each slot at most once, and deletes the old ones.

mod timetable;

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::resource::{CRON_JOBS, JOBS};
use berth_api::{DeleteOptions, JsonExt, Key, Notice, Object, Propagation, Time, Write};
use berth_view::{Context, Decider, Decision, Delta, View};
use serde_json::{Value, json};

use super::job::ending;
use super::refusal;
use crate::claim::controlled_by;
use crate::{MAX_WRITES, pods};
use timetable::{Flaw, Timetable};

const SLOT: &str = "batch.kubernetes.io/cronjob-scheduled-timestamp";

#[derive(Default)]
pub struct CronJobs {
    timetables: BTreeMap<Key, Result<Timetable, Flaw>>,
}

/// A CronJob and its Jobs, decoded.
struct CronJob<'a> {
    view: &'a View,
    object: &'a Arc<Object>,
    value: Value,
    /// Oldest first.
    runs: Vec<Run<'a>>,
}

struct Run<'a> {
    job: &'a Object,
    value: Value,
}

/// `None` for a Job that was started by hand.
fn slot_of(job: &Value) -> Option<Time> {
    Time::of(&job["metadata"]["annotations"][SLOT])
}

/// Until its CronJob's status has its slot, only the Job itself keeps that slot from being run again.
pub fn is_on_record(view: &View, job: &Object, value: &Value) -> bool {
    let parent = job.controller().and_then(|owner| {
        view.get(&job.key.sibling(CRON_JOBS, owner.name.clone())).filter(|parent| parent.uid == owner.uid)
    });
    parent.is_none_or(|parent| slot_of(value) <= Time::of(&parent.content()["status"]["lastScheduleTime"]))
}

impl Decider for CronJobs {
    fn name(&self) -> &'static str {
        "cronjob-controller"
    }

    fn observe(&mut self, _view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let (key, change) = (delta.key(), &delta.change);
        match key.resource.as_str() {
            CRON_JOBS if change.removed => drop(self.timetables.remove(key)),
            CRON_JOBS => {
                if change.previous.as_ref().is_none_or(|previous| previous.generation != change.object.generation) {
                    self.timetables.insert(key.clone(), Timetable::of(&change.object.content()["spec"]));
                }
                due.push(key.clone());
            }
            JOBS => {
                let owners = change.states().filter_map(|job| job.controller()).map(|owner| owner.name.as_str());
                // By name as well, since a CronJob waits for a stranger that has the name of its next Job.
                let names = owners.chain(key.name.rsplit_once('-').map(|(stem, _)| stem).filter(|_| change.removed));
                due.extend(
                    names.map(|name| key.sibling(CRON_JOBS, name)).filter(|it| self.timetables.contains_key(it)),
                );
            }
            _ => {}
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let (view, mut decision) = (context.view, Decision::default());
        let (Some(object), Some(timetable)) = (view.get(key), self.timetables.get(key)) else { return decision };
        let mut runs: Vec<_> = controlled_by(view, object, JOBS).map(|job| Run { job, value: job.content() }).collect();
        runs.sort_by_key(|run| run.job.created);
        let cron_job = CronJob { view, object, value: object.content(), runs };
        if !pods::is_frozen(view, object) {
            match timetable {
                _ if cron_job.value["spec"]["suspend"].flag() => {}
                Ok(timetable) => cron_job.start_due(timetable, context.now, &mut decision),
                Err((reason, message)) => decision.notices.push(Notice::warning(object, reason, message)),
            }
            cron_job.prune(&mut decision);
        }
        cron_job.report(&mut decision);
        refusal::explain(decision, object, context)
    }
}

impl CronJob<'_> {
    fn active(&self) -> impl Iterator<Item = &Object> {
        let scheduled = self.runs.iter().filter(|run| slot_of(&run.value).is_some() && !run.job.is_deleting());
        scheduled.filter(|run| ending(&run.value["status"]).is_none()).map(|run| run.job)
    }

    fn last_slot(&self) -> Option<Time> {
        self.runs
            .iter()
            .filter_map(|run| slot_of(&run.value))
            .max()
            .max(Time::of(&self.value["status"]["lastScheduleTime"]))
    }

    /// Of several slots that were missed, only the last is made up for.
    fn start_due(&self, timetable: &Timetable, now: Time, decision: &mut Decision) {
        let (spec, since) = (&self.value["spec"], self.last_slot().unwrap_or(self.object.created));
        timetable.next(since, now).into_iter().for_each(|next| decision.wake_by(next));
        let Some(slot) = timetable.latest(since, now) else { return };
        let key = self.object.key.sibling(JOBS, format!("{}-{}", self.object.key.name, timetable.number(slot)));
        let deadline = spec["startingDeadlineSeconds"].as_i64().map(|it| slot.end_of_second().plus_seconds(it));
        let policy = if self.active().next().is_some() { spec["concurrencyPolicy"].text() } else { "Allow" };
        if deadline.is_some_and(|deadline| now >= deadline) {
            let message = format!("Missed scheduled time to start a job: {slot} is past spec.startingDeadlineSeconds");
            decision.notices.push(Notice::warning(self.object, "MissSchedule", message));
        } else if self.view.get(&key).is_some() {
            let message = format!("Error creating: a Job named {} exists already", key.name);
            decision.notices.push(Notice::warning(self.object, "FailedCreate", message));
        } else if policy == "Forbid" {
            let message = "Not starting job because prior execution is running and concurrency policy is Forbid";
            decision.notices.push(Notice::normal(self.object, "JobAlreadyActive", message));
        } else if policy == "Replace" {
            self.active().for_each(|job| self.delete(job, decision));
        } else {
            let mut job = pods::from_template(self.object, &spec["jobTemplate"]);
            job["metadata"]["annotations"].set(SLOT, timetable.spell(slot));
            let notice = Notice::normal(self.object, "SuccessfulCreate", format!("Created job {}", key.name));
            decision.write_and_tell(Write::create(key, job), notice);
        }
    }

    fn prune(&self, decision: &mut Decision) {
        let recorded = Time::of(&self.value["status"]["lastScheduleTime"]);
        for (end, limit) in [("Complete", "successfulJobsHistoryLimit"), ("Failed", "failedJobsHistoryLimit")] {
            let ended = self.runs.iter().filter(|run| ending(&run.value["status"]).is_some_and(|it| it["type"] == end));
            let old = ended.filter(|run| !run.job.is_deleting()).rev().skip(self.value["spec"][limit].int() as usize);
            let forgettable = old.filter(|run| slot_of(&run.value) <= recorded);
            forgettable.take(MAX_WRITES).for_each(|run| self.delete(run.job, decision));
        }
    }

    fn delete(&self, job: &Object, decision: &mut Decision) {
        let options = DeleteOptions { propagation_policy: Some(Propagation::Background), ..DeleteOptions::of(job) };
        let notice = Notice::normal(self.object, "SuccessfulDelete", format!("Deleted job {}", job.key.name));
        decision.write_and_tell(Write::delete_with(job, options), notice);
    }

    fn report(&self, decision: &mut Decision) {
        let reference = |job: &Object| {
            let Key { namespace, name, .. } = &job.key;
            json!({"apiVersion": "batch/v1", "kind": "Job", "namespace": namespace, "name": name, "uid": job.uid})
        };
        let before = &self.value["status"];
        let completed = self.runs.iter().filter_map(|run| Time::of(&run.value["status"]["completionTime"])).max();
        let mut status = before.clone();
        status.set("active", Some(self.active().map(reference).collect::<Vec<_>>()).filter(|list| !list.is_empty()));
        status.set("lastScheduleTime", self.last_slot());
        status.set("lastSuccessfulTime", completed.max(Time::of(&before["lastSuccessfulTime"])));
        if status == *before {
            return;
        }
        decision.write(Write::update_status(self.object, self.value.clone(), status));
        for run in self.runs.iter().filter(|run| before["active"].items().iter().any(|it| it["uid"] == *run.job.uid)) {
            if let Some(end) = ending(&run.value["status"]) {
                let message = format!("Saw completed job: {}, condition: {}", run.job.key.name, end["type"].text());
                decision.notices.push(Notice::normal(self.object, "SawCompletedJob", message));
            }
        }
    }
}

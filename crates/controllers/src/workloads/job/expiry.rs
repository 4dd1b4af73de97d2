//! Deletes a finished Job when its `ttlSecondsAfterFinished` are over.

use berth_api::resource::{CRON_JOBS, JOBS};
use berth_api::{DeleteOptions, Key, Propagation, Time, Write};
use berth_view::{Context, Decider, Decision, Delta, View};

use super::ending;
use crate::claim::controlled_by;
use crate::workloads::cron_job::is_on_record;

pub struct Expiry;

impl Decider for Expiry {
    fn name(&self) -> &'static str {
        "ttl-after-finished-controller"
    }

    fn observe(&mut self, view: &View, delta: &Delta, due: &mut Vec<Key>) {
        match delta.key().resource.as_str() {
            JOBS => due.push(delta.key().clone()),
            CRON_JOBS => due.extend(controlled_by(view, &delta.change.object, JOBS).map(|job| job.key.clone())),
            _ => {}
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let mut decision = Decision::default();
        let Some(job) = context.view.get(key).filter(|job| !job.is_deleting()) else { return decision };
        let value = job.content();
        let (Some(seconds), Some(end)) = (value["spec"]["ttlSecondsAfterFinished"].as_i64(), ending(&value["status"]))
        else {
            return decision;
        };
        let expiry = Time::of(&end["lastTransitionTime"]).unwrap_or(job.created).end_of_second().plus_seconds(seconds);
        if seconds > 0 && context.now < expiry {
            decision.wake_by(expiry);
        } else if is_on_record(context.view, job, &value) {
            let propagation_policy = Some(Propagation::Foreground);
            decision.write(Write::delete_with(
                job,
                DeleteOptions { propagation_policy, ..DeleteOptions::of_unchanged(job) },
            ));
        }
        decision
    }
}

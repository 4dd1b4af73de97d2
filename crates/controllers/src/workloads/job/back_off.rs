//! How long a Job waits before it replaces a failed pod.

use std::collections::BTreeSet;

use berth_api::{JsonExt, Time, find_condition};
use berth_view::{Phase, Pod};
use serde_json::Value;
use smol_str::SmolStr;

use super::policy::container_statuses;
use super::tracking::is_tracked;

const FIRST_PAUSE_SECONDS: i64 = 10;
const LONGEST_PAUSE_SECONDS: i64 = 600;
/// With this many failures the pause is at its longest.
const MOST_FAILURES: i64 = 7;

/// A Job's failures since its last success. The order in which pods are observed makes no difference.
#[derive(Default)]
pub struct Streak {
    succeeded_at: Time,
    failures: BTreeSet<(Time, SmolStr)>,
}

impl Streak {
    /// `pod` has finished.
    pub fn observe(&mut self, pod: &Pod) {
        // The Job has stopped it, or has counted it already.
        if pod.is_deleting() && !is_tracked(pod) {
            return;
        }
        let time = finished_at(pod, &pod.content());
        if pod.phase == Phase::Succeeded {
            self.succeeded_at = self.succeeded_at.max(time);
        } else if self.failures.iter().all(|(_, uid)| *uid != pod.uid) {
            self.failures.insert((time, pod.uid.clone()));
        }
        self.failures.retain(|(time, _)| *time >= self.succeeded_at);
        if self.failures.len() as i64 > MOST_FAILURES {
            self.failures.pop_first();
        }
    }

    pub fn pause_until(&self) -> Time {
        self.failures.last().map(|(time, _)| pause_after(*time, self.failures.len() as i64)).unwrap_or_default()
    }
}

pub fn pause_after(failed_at: Time, failures: i64) -> Time {
    let seconds = FIRST_PAUSE_SECONDS << (failures.clamp(1, MOST_FAILURES) - 1);
    failed_at.end_of_second().plus_seconds(seconds.min(LONGEST_PAUSE_SECONDS))
}

pub fn finished_at(pod: &Pod, value: &Value) -> Time {
    let exits = container_statuses(value).filter_map(|it| Time::of(&it["state"]["terminated"]["finishedAt"]));
    let deleted = pod.deletion.map(|end| end.plus_seconds(-value["metadata"]["deletionGracePeriodSeconds"].int()));
    let unready = Time::of(&find_condition(&value["status"], "Ready")["lastTransitionTime"]);
    exits.max().or(deleted).or(unready).unwrap_or_default().max(pod.created)
}

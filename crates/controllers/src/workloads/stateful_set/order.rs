//! Which pods of a StatefulSet are created or deleted next: first the missing, then the surplus, then the outdated.

use berth_api::{Notice, Write};
use berth_view::{Decision, Phase, Pod, Wait};

use super::{Set, identity};

/// A pod that its node rejects would otherwise be replaced as fast as the cluster can go.
const SHORTEST_LIFE_SECONDS: i64 = 1;

impl Set<'_> {
    pub(super) fn advance(&self, most_writes: usize, decision: &mut Decision) {
        let is_ordered = self.value["spec"]["podManagementPolicy"] != "Parallel";
        for ordinal in self.wanted.clone() {
            let is_available = self.keep(ordinal, decision);
            if (is_ordered && !is_available) || decision.steps.len() >= most_writes {
                return self.note_wait(decision);
            }
        }
        let mut surplus = self.pods.iter().rev().filter(|(ordinal, _)| !self.wanted.contains(ordinal)).map(|it| *it.1);
        if !is_ordered {
            surplus.filter(|pod| !pod.is_deleting()).take(most_writes).for_each(|pod| self.delete(pod, decision));
        } else if let Some(last) = surplus.next() {
            // One pod that is down may go. With more, it is not known which of them the rest still need.
            let is_down = |pod: &Pod| !self.availability.includes(pod);
            return match last.is_deleting() {
                true => decision.waits.push(Wait::Removal(vec![last.key.clone()])),
                false if is_down(last) && surplus.any(is_down) => self.note_wait(decision),
                false => self.delete(last, decision),
            };
        }
        if decision.steps.is_empty() && self.value["spec"]["updateStrategy"]["type"] == "RollingUpdate" {
            self.roll(decision);
        }
    }

    /// Sees to it that the ordinal has a pod, and says whether that is available.
    fn keep(&self, ordinal: i64, decision: &mut Decision) -> bool {
        match self.pods.get(&ordinal) {
            None => self.create(ordinal, decision),
            Some(pod) if pod.is_deleting() => decision.waits.push(Wait::Removal(vec![pod.key.clone()])),
            Some(pod) if pod.is_finished() => self.replace_finished(pod, decision),
            Some(pod) => {
                if pod.phase == Phase::Pending {
                    self.provide_claims(ordinal, decision);
                }
                identity::relabel(pod, ordinal).into_iter().for_each(|write| decision.write(write));
                return self.availability.includes(pod);
            }
        }
        false
    }

    fn create(&self, ordinal: i64, decision: &mut Decision) {
        let key = self.pod_key(ordinal);
        if let Some(stranger) = self.view.get(&key) {
            let why = "failed: a pod of that name exists, and is not the set's to adopt";
            let notice = Notice::warning(self.object, "FailedCreate", self.sentence("create", &key.name, why));
            decision.notices.extend((!stranger.is_deleting()).then_some(notice));
            decision.waits.push(Wait::Removal(vec![key]));
        } else if self.provide_claims(ordinal, decision) {
            let message = self.sentence("create", &key.name, "successful");
            decision.write_and_tell(self.new_pod(ordinal), Notice::normal(self.object, "SuccessfulCreate", message));
        }
    }

    fn replace_finished(&self, pod: &Pod, decision: &mut Decision) {
        let earliest = pod.created.end_of_second().plus_seconds(SHORTEST_LIFE_SECONDS);
        if self.now < earliest {
            return decision.wake_by(earliest);
        }
        let (set, name) = (&self.object.key, &pod.key.name);
        let message = |how| format!("StatefulSet {}/{} is recreating {how} Pod {name}", set.namespace, set.name);
        let notice = match pod.phase {
            Phase::Failed => Notice::warning(self.object, "RecreatingFailedPod", message("failed")),
            _ => Notice::normal(self.object, "RecreatingTerminatedPod", message("terminated")),
        };
        decision.write_and_tell(Write::delete(pod), notice);
    }

    /// Replaces the highest outdated pod, once all above it are available.
    fn roll(&self, decision: &mut Decision) {
        for ordinal in (self.partition()..self.wanted.end).rev() {
            match self.pods.get(&ordinal) {
                Some(pod) if !pod.is_deleting() && !self.history.is_updated(pod) => return self.delete(pod, decision),
                Some(pod) if self.availability.includes(pod) => {}
                _ => return self.note_wait(decision),
            }
        }
    }

    fn delete(&self, pod: &Pod, decision: &mut Decision) {
        let message = self.sentence("delete", &pod.key.name, "successful");
        decision.write_and_tell(Write::delete(pod), Notice::normal(self.object, "SuccessfulDelete", message));
    }

    fn sentence(&self, verb: &str, pod: &str, outcome: &str) -> String {
        format!("{verb} Pod {pod} in StatefulSet {} {outcome}", self.object.key.name)
    }

    fn note_wait(&self, decision: &mut Decision) {
        if decision.steps.is_empty() && decision.waits.is_empty() {
            let available = self.count(|pod| self.availability.includes(pod));
            decision.waits.push(Wait::Availability { available, needed: available + 1 });
        }
    }
}

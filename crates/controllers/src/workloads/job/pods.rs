//! Starts and stops a Job's pods.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use berth_api::{JsonExt, Time, Write};
use berth_view::{Context, Decision, Pod};
use serde_json::{Value, json};

use super::Job;
use super::indexes::INDEX;
use super::tally::{FAILURES, IGNORED_FAILURES, Tally};
use super::tracking::{FINALIZER, is_tracked, set_tracked};
use crate::{MAX_WRITES, pods};

const INDEX_VARIABLE: &str = "JOB_COMPLETION_INDEX";
/// What a generated name leaves for its stem.
const MAX_STEM: usize = 57;

impl<'a> Job<'a> {
    pub(super) fn stop_all(&self, decision: &mut Decision) {
        self.active().take(MAX_WRITES).for_each(|pod| pods::add_step(decision, self.object, Write::delete(pod)));
    }

    /// Brings the active pods to their number. None is started before `pause_until`.
    pub(super) fn run(&self, tally: &Tally, pause_until: Time, context: &mut Context, decision: &mut Decision) {
        let wanted = self.wanted(tally);
        let (kept, surplus) = self.choose(tally, wanted);
        // Only what has its finalizer is counted, and a pod that the Job itself stops has not failed.
        for pod in surplus.into_iter().take(MAX_WRITES) {
            match is_tracked(pod) {
                true => decision.write(set_tracked(pod, false)),
                false => pods::add_step(decision, self.object, Write::delete(pod)),
            }
        }
        let untracked = kept.iter().filter(|pod| !is_tracked(pod));
        untracked.take(MAX_WRITES).for_each(|pod| decision.write(set_tracked(pod, true)));

        let occupants: Vec<_> =
            kept.into_iter().chain(self.terminating().filter(|_| self.awaits_terminating())).collect();
        let room = wanted.saturating_sub(occupants.len()).min(pods::most_writes(context));
        if room == 0 || self.is_frozen {
            return;
        }
        if self.now < pause_until && self.spec["backoffLimitPerIndex"].is_null() {
            return decision.wake_by(pause_until);
        }
        let indexes = match self.is_indexed() {
            true => self.next_indexes(tally, &occupants, room, decision),
            false => vec![None; room],
        };
        for index in indexes {
            let write = self.new_pod(index, tally, context);
            pods::add_step(decision, self.object, write);
        }
    }

    fn wanted(&self, tally: &Tally) -> usize {
        let (parallelism, succeeded) = (self.spec["parallelism"].int(), tally.succeeded.total());
        let wanted = match self.spec["completions"].as_i64() {
            _ if self.is_suspended() => 0,
            Some(completions) => completions - succeeded,
            // The queue of work is empty. The pods that run may finish.
            None if succeeded > 0 => self.active().count() as i64,
            None => parallelism,
        };
        wanted.min(parallelism).max(0) as usize
    }

    /// Divides the active pods into those that stay and those that go. Those that have come furthest stay.
    fn choose(&self, tally: &Tally, wanted: usize) -> (Vec<&'a Pod>, Vec<&'a Pod>) {
        let mut active: Vec<_> = self.active().collect();
        active.sort_by_key(|pod| {
            (Reverse((is_tracked(pod), pod.node.is_some(), pod.phase, pod.is_healthy())), pod.created)
        });
        let (mut places, mut taken) = (0..wanted, BTreeSet::new());
        active.into_iter().partition(|pod| {
            let is_needed = self.index_of(pod).is_some_and(|index| !tally.is_settled(index) && taken.insert(index));
            (is_needed || !self.is_indexed()) && places.next().is_some()
        })
    }

    fn next_indexes(
        &self,
        tally: &Tally,
        occupants: &[&Pod],
        room: usize,
        decision: &mut Decision,
    ) -> Vec<Option<i64>> {
        let taken: BTreeSet<_> = occupants.iter().filter_map(|pod| self.index_of(pod)).collect();
        let open = tally.completed_indexes.gaps().take_while(|index| *index < self.spec["completions"].int());
        let is_due = |index: &i64| {
            let pause = tally.retries.get(index).map(|retry| retry.not_before).filter(|time| *time > self.now);
            pause.inspect(|time| decision.wake_by(*time)).is_none()
        };
        open.filter(|index| !taken.contains(index) && !tally.is_settled(*index))
            .filter(is_due)
            .take(room)
            .map(Some)
            .collect()
    }

    fn new_pod(&self, index: Option<i64>, tally: &Tally, context: &mut Context) -> Write {
        let (name, mut pod) = (&self.object.key.name, pods::from_template(self.object, &self.spec["template"]));
        if !pod["metadata"]["finalizers"].items().iter().any(|it| it == FINALIZER) {
            pod["metadata"].push_to("finalizers", FINALIZER);
        }
        let Some(index) = index else { return pods::create_named_after(name, self.object, pod, context) };
        give_index(&mut pod, index);
        pod["spec"].set("hostname", format!("{name}-{index}"));
        if !self.spec["backoffLimitPerIndex"].is_null() {
            let (retry, annotations) =
                (tally.retries.get(&index).copied().unwrap_or_default(), &mut pod["metadata"]["annotations"]);
            annotations.set(FAILURES, retry.failures.to_string());
            annotations.set(IGNORED_FAILURES, (retry.ignored > 0).then(|| retry.ignored.to_string()));
        }
        let suffix = format!("-{index}");
        let stem = format!("{}{suffix}", &name[..name.floor_char_boundary(MAX_STEM - suffix.len())]);
        pods::create_named_after(&stem, self.object, pod, context)
    }
}

fn give_index(pod: &mut Value, index: i64) {
    pod["metadata"]["labels"].set(INDEX, index.to_string());
    pod["metadata"]["annotations"].set(INDEX, index.to_string());
    let source = json!({"fieldRef": {"fieldPath": format!("metadata.labels['{INDEX}']")}});
    for list in ["initContainers", "containers"] {
        for container in pod["spec"].items_in(list) {
            if container.items_in("env").iter().all(|variable| variable["name"] != INDEX_VARIABLE) {
                container.push_to("env", json!({"name": INDEX_VARIABLE, "valueFrom": source}));
            }
        }
    }
}

//! What one run shows, read from its commits and its last state.

mod data;
mod events;
mod impact;
mod moves;

use std::collections::BTreeSet;

use berth_api::resource::{PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, PODS, STORAGE_CLASSES};
use berth_api::{Change, Object, find_condition};
use berth_view::Pod;
use berth_view::storage::{Claim, Class};

use crate::operations::Ending;
use crate::stage::Stage;
use crate::workload::Workload;
use crate::{Blocker, Event, Impact, LostData, Move, Operation, Staying, Stranded, Verdict};
pub use impact::ready_among;

pub struct Run {
    pub verdict: Verdict,
    pub is_hopeful: bool,
    /// Each follows "It depends on".
    pub doubts: BTreeSet<String>,
    pub is_restless: bool,
    pub writes: usize,
    pub seconds: f64,
    pub events: Vec<Event>,
    pub moves: Vec<Move>,
    pub workloads: Vec<Workload>,
    pub impacts: Vec<Impact>,
    pub blockers: Vec<Blocker>,
    pub stranded: Vec<Stranded>,
    pub lost_data: Vec<LostData>,
    pub staying: Vec<Staying>,
    pub unknowns: Vec<String>,
}

impl Run {
    pub fn read(stage: &Stage, operation: &Operation, ending: Ending) -> Self {
        let Ending { at, blockers, staying, mut events, mut unknowns } = ending;
        unknowns
            .extend(stage.misfits().take(1).map(|why| format!("A write failed that the cluster may accept: {why}")));
        events.extend(events::of(stage));
        let (moves, stranded) = moves::of(stage);
        let workloads = touched(stage);
        Self {
            verdict: match blockers.iter().map(|blocker| blocker.certain).max() {
                _ if stage.is_restless() => Verdict::Depends,
                None => Verdict::Finishes,
                Some(false) => Verdict::Depends,
                Some(true) => Verdict::Blocks,
            },
            is_hopeful: stage.luck.is_hopeful,
            doubts: stage.doubts(),
            is_restless: stage.is_restless(),
            writes: stage.log.len(),
            seconds: at.map_or(events::last_of_note(&events), |time| stage.base.seconds_until(time)),
            impacts: impact::of(stage, &workloads),
            workloads: workloads.into_iter().collect(),
            lost_data: data::of(stage, operation, &blockers),
            events,
            moves,
            blockers,
            stranded,
            staying,
            unknowns,
        }
    }
}

fn pod_changes(stage: &Stage) -> impl Iterator<Item = &Change> {
    stage.log.iter().map(|(_, change)| change).filter(|change| change.object.key.resource == PODS)
}

/// The workloads that gained or lost a pod, or tried to.
pub fn touched(stage: &Stage) -> BTreeSet<Workload> {
    let is_stirring = |change: &&Change| {
        change.previous.is_none()
            || change.object.is_deleting()
            || stage.base.captured(&change.object).is_some_and(|pod| pod.is_healthy())
    };
    let changed = pod_changes(stage).filter(is_stirring).filter_map(|change| workload_of(stage, &change.object));
    changed.chain(stage.refusals.values().map(|(pod, owner, _)| Workload::behind(stage.view(), pod, owner))).collect()
}

/// A rollout may have deleted the ReplicaSet of a captured pod since.
fn workload_of(stage: &Stage, pod: &Object) -> Option<Workload> {
    Workload::of(if stage.base.captured(pod).is_some() { &stage.base.view } else { stage.view() }, pod)
}

/// The scheduler's last word on a pod.
pub fn unschedulable(pod: &Pod) -> String {
    let value = pod.content();
    find_condition(&value["status"], "PodScheduled")["message"].as_str().unwrap_or("its volumes are not bound").into()
}

/// Why a forecast cannot tell whether this pod gets a node.
pub fn is_undecided(stage: &Stage, pod: &Pod) -> Option<String> {
    let (view, snapshot) = (stage.view(), &stage.base.snapshot);
    if pod.node.is_some() {
        return None;
    } else if pod.gated {
        return Some("it waits for its scheduling gates to be lifted".into());
    } else if pod.shape.scheduler != "default-scheduler" {
        return Some(format!("it is for the scheduler {}", pod.shape.scheduler));
    }
    pod.shape.claims(&pod.key).find_map(|(key, _)| {
        let claim =
            view.get(&key).map(Claim::of).filter(|_| snapshot.knows_in(PERSISTENT_VOLUME_CLAIMS, &key.namespace));
        let uncaptured = || Some(format!("the storage behind its claim {} was not captured", key.name));
        match claim {
            None if snapshot.knows_in(PERSISTENT_VOLUME_CLAIMS, &key.namespace) => None,
            None => uncaptured(),
            Some(claim) if claim.volume_name().is_some() => {
                uncaptured().filter(|_| !snapshot.knows(PERSISTENT_VOLUMES))
            }
            Some(_) if !snapshot.knows(STORAGE_CLASSES) => uncaptured(),
            Some(claim) => {
                let class = Class::of(&claim, view).filter(|class| !class.is_built_in())?;
                let is_asked = !class.waits_for_consumer() || claim.selected_node().is_some();
                let provisioner = class.provisioner().filter(|_| is_asked)?;
                Some(format!("its claim {} waits for the provisioner {provisioner}", key.name))
            }
        }
    })
}

//! Pairs the pods that a run removed with those that it made, and finds the ones that it stranded.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::Key;
use berth_view::Pod;

use super::{is_undecided, pod_changes, unschedulable, workload_of};
use crate::stage::Stage;
use crate::workload::{Workload, is_fixture};
use crate::{Fate, Move, Stranded};

#[derive(Default)]
struct Turnover<'a> {
    left: BTreeMap<&'a Key, &'a Arc<Pod>>,
    came: Vec<&'a Arc<Pod>>,
}

pub fn of(stage: &Stage) -> (Vec<Move>, Vec<Stranded>) {
    let (base, view) = (&stage.base, stage.view());
    let mut turnovers = BTreeMap::<_, Turnover>::new();
    for change in pod_changes(stage) {
        let object = &change.object;
        if let Some(pod) = base.captured(object).filter(|pod| pod.is_active() && object.is_deleting()) {
            turnovers.entry(workload_of(stage, pod)).or_default().left.insert(&pod.key, pod);
        } else if let Some(pod) = view.pod(&object.key).filter(|pod| pod.uid == object.uid && pod.is_active())
            && change.previous.is_none()
        {
            turnovers.entry(workload_of(stage, pod)).or_default().came.push(pod);
        }
    }
    let (mut moves, mut stranded) = (Vec::new(), Vec::new());
    for (workload, turnover) in &turnovers {
        stranded.extend(unplaced(stage, workload.as_ref(), &turnover.came));
        let pairs = turnover.pairs(workload.is_some());
        moves.extend(pairs.into_iter().map(|(old, new)| describe(stage, workload.as_ref(), old, new)));
    }
    for (pod, owner, why) in stage.refusals.values() {
        let workload = Some(Workload::behind(view, pod, owner));
        if turnovers.get(&workload).is_some_and(|turnover| turnover.left.len() > turnover.came.len()) {
            let (workload, message) = (workload.map(|it| it.name()), format!("it cannot be created: {why}"));
            stranded.push(Stranded { pod: pod.full_name(), workload, message, certain: true });
        }
    }
    (moves, stranded)
}

type Pair<'a> = (Option<&'a Arc<Pod>>, Option<&'a Arc<Pod>>);

impl<'a> Turnover<'a> {
    /// Replicas are alike, so where no name or node says which replaces which, readiness and then order do.
    fn pairs(&self, are_replicas: bool) -> Vec<Pair<'a>> {
        let (mut came, mut left, mut pairs) = (self.came.clone(), Vec::new(), Vec::new());
        for old in self.left.values().copied() {
            match came.iter().position(|new| new.key == old.key || (is_fixture(old) && new.node == old.node)) {
                Some(index) => pairs.push((Some(old), Some(came.remove(index)))),
                None if are_replicas => left.push(old),
                None => pairs.push((Some(old), None)),
            }
        }
        left.sort_by_key(|pod| !pod.is_healthy());
        came.sort_by_key(|pod| (!pod.is_healthy(), pod.node.is_some()));
        pairs.extend((0..left.len().max(came.len())).map(|at| (left.get(at).copied(), came.get(at).copied())));
        pairs
    }
}

fn describe(stage: &Stage, workload: Option<&Workload>, old: Option<&Arc<Pod>>, new: Option<&Arc<Pod>>) -> Move {
    Move {
        pod: old.map(|pod| pod.key.full_name()),
        workload: workload.map(Workload::name),
        from: old.and_then(|pod| pod.node.clone()),
        replacement: new.map(|pod| pod.key.full_name()),
        to: new.and_then(|pod| pod.node.clone()),
        alternatives: Vec::new(),
        fate: match new {
            None => Fate::NotReplaced,
            Some(pod) if pod.is_healthy() => Fate::Ready,
            Some(pod) if pod.node.is_some() => Fate::Unready,
            Some(pod) if is_undecided(stage, pod).is_some() => Fate::Unknown,
            Some(_) => Fate::Pending,
        },
    }
}

/// A new pod that only takes the place of a Pending one is not the operation's doing.
fn unplaced(stage: &Stage, workload: Option<&Workload>, came: &[&Arc<Pod>]) -> Vec<Stranded> {
    let pending = |pods: Vec<&Arc<Pod>>| pods.iter().filter(|pod| pod.is_active() && pod.node.is_none()).count();
    let more = workload.map(|it| pending(it.pods(stage.view())).saturating_sub(pending(it.pods(&stage.base.view))));
    let strand = |pod: &&Arc<Pod>| {
        let doubt = is_undecided(stage, pod);
        Stranded {
            pod: pod.key.full_name(),
            workload: workload.map(Workload::name),
            certain: doubt.is_none(),
            message: doubt.unwrap_or_else(|| unschedulable(pod)),
        }
    };
    came.iter().filter(|pod| pod.node.is_none()).take(more.unwrap_or(usize::MAX)).map(strand).collect()
}

//! Picks a node as kube-scheduler would: by a weighted sum of scores from 0 to 100, and at random among equals.

use berth_api::{HOSTNAME_LABEL, ZONE_LABEL};
use berth_view::Pod;

use crate::fit::obstacle;
use crate::fleet::{ASSUMED_REQUESTS, Fleet, Slot, SlotId};
use crate::neighbours::{Neighbours, Tally};
use crate::screen::Screen;
use crate::volumes::Needs;

/// The soft rules, with their `maxSkew`, for a replica that has no spread rules of its own.
const DEFAULT_SPREAD: [(&str, i64); 2] = [(HOSTNAME_LABEL, 3), (ZONE_LABEL, 5)];
const SPREAD_BY_DEFAULT: [&str; 3] = ["ReplicaSet", "ReplicationController", "StatefulSet"];

pub struct Chance<'a> {
    pub rng: &'a mut fastrand::Rng,
    /// See `Policy::Kubernetes`.
    pub doubt: u8,
}

impl Chance<'_> {
    pub fn error(&mut self) -> i64 {
        self.rng.i64(0..=self.doubt.into())
    }
}

pub fn best(
    fleet: &mut Fleet,
    screen: &mut Screen,
    pod: &Pod,
    needs: &Needs,
    neighbours: &Neighbours,
    chance: &mut Chance,
) -> Option<SlotId> {
    let (screenings, nominated) = (screen.screenings(fleet, &pod.shape), fleet.nominated_slot(&pod.key));
    let count = screenings.len();
    let mut fits = |id: &SlotId| {
        screenings[*id].passes
            && needs.are_met_in(&fleet.slots[*id])
            && obstacle(fleet, screen, pod, *id, neighbours).is_none()
    };
    if nominated.as_ref().is_some_and(&mut fits) {
        return nominated;
    }
    // Each search starts where the last one stopped, which no snapshot shows.
    let start = chance.rng.usize(..=count);
    let slots: Vec<_> = (start..count).chain(0..start).filter(fits).take(nodes_to_score(count)).collect();

    let each = |score: &dyn Fn(SlotId) -> i64| slots.iter().map(|id| score(*id)).collect::<Vec<_>>();
    let untainted = of_highest(each(&|id| screenings[id].soft_taints.into())).into_iter().map(|share| 100 - share);
    let weighted = [
        (3, untainted.collect()),
        (2, of_highest(each(&|id| screenings[id].preference.into()))),
        (2, above_lowest(each(&|id| neighbours.preference(id) + neighbours.pull(id)))),
        (2, spread(fleet, screen, pod, neighbours, &slots)),
        (1, each(&|id| room(&fleet.slots[id], pod))),
        (1, each(&|id| balance(&fleet.slots[id], pod))),
    ];
    let total = |index: usize| weighted.iter().map(|(weight, scores)| weight * scores[index]).sum::<i64>();
    let ranks = slots.iter().enumerate().map(|(index, id)| (total(index) + chance.error(), chance.rng.u32(..), *id));
    ranks.max().map(|(_, _, id)| id)
}

/// In a large cluster the search ends early.
fn nodes_to_score(nodes: usize) -> usize {
    (nodes * 50usize.saturating_sub(nodes / 125).max(5) / 100).max(100)
}

fn of_highest(scores: Vec<i64>) -> Vec<i64> {
    let highest = scores.iter().copied().fold(1, i64::max);
    scores.into_iter().map(|score| 100 * score / highest).collect()
}

fn above_lowest(scores: Vec<i64>) -> Vec<i64> {
    let lowest = scores.iter().copied().min().unwrap_or(0);
    of_highest(scores.into_iter().map(|score| score - lowest).collect())
}

fn spread(fleet: &Fleet, screen: &mut Screen, pod: &Pod, neighbours: &Neighbours, slots: &[SlotId]) -> Vec<i64> {
    let shape = &pod.shape;
    let is_default =
        shape.spread.is_empty() && pod.controller().is_some_and(|it| SPREAD_BY_DEFAULT.contains(&it.kind.as_str()));
    let siblings = |(key, max_skew): &(&str, i64)| {
        let (mut tally, screenings) = (Tally::new(screen.topology(fleet, key)), screen.screenings(fleet, shape));
        let placed = shape.workload.iter().filter_map(|workload| fleet.workloads.get(workload)).flatten();
        placed.filter(|(slot, _)| screenings[**slot].selected).for_each(|(slot, count)| tally.add(*slot, *count));
        (tally, *max_skew)
    };
    let defaults: Vec<_> = DEFAULT_SPREAD.iter().filter(|_| is_default).map(siblings).collect();
    let own = neighbours.soft_spread.iter().zip(shape.spread.iter().filter(|it| !it.is_hard()).map(|it| it.max_skew));
    let rules: Vec<_> = own.chain(defaults.iter().map(|(tally, max_skew)| (tally, *max_skew))).collect();

    let takes_part = |slot: &SlotId| is_default || rules.iter().all(|(tally, _)| tally.at(*slot).is_some());
    let mut crowding: Vec<_> = slots.iter().map(|slot| takes_part(slot).then_some(0.0)).collect();
    for (tally, max_skew) in &rules {
        // A pod weighs more where there are more domains to choose from.
        let weight = ((tally.domains_among(slots.iter().copied().filter(takes_part)) + 2) as f64).ln();
        for (sum, slot) in crowding.iter_mut().zip(slots) {
            *sum =
                sum.map(|sum| sum + tally.at(*slot).map_or(0.0, |pods| pods as f64 * weight + *max_skew as f64 - 1.0));
        }
    }
    let rounded = crowding.iter().map(|sum| sum.map(|sum: f64| sum.round() as i64));
    let (least, most) = (rounded.clone().flatten().min().unwrap_or(0), rounded.clone().flatten().max().unwrap_or(0));
    let score = |sum: i64| (100 * (most + least - sum)).checked_div(most).unwrap_or(100);
    rounded.map(|sum| sum.map_or(0, score)).collect()
}

/// The mean share of CPU and memory that would be left.
fn room(slot: &Slot, pod: &Pod) -> i64 {
    let left = |((resource, assumed), unstated): ((&str, i64), i64)| {
        let asked = Some(pod.shape.requests.get(resource)).filter(|amount| *amount > 0).unwrap_or(assumed);
        let taken = slot.requested(resource) + i128::from(asked) + i128::from(assumed * unstated);
        ((slot.allocatable(resource) - taken).max(0) * 100 / slot.allocatable(resource).max(1)) as i64
    };
    ASSUMED_REQUESTS.into_iter().zip(slot.unstated).map(left).sum::<i64>() / 2
}

/// Highest where CPU and memory would be equally full. It says nothing of a pod that asks for neither.
fn balance(slot: &Slot, pod: &Pod) -> i64 {
    let asked = |resource| pod.shape.requests.get(resource);
    let share = |resource| {
        ((slot.requested(resource) + i128::from(asked(resource))) as f64 / slot.allocatable(resource) as f64).min(1.0)
    };
    match (asked("cpu"), asked("memory")) {
        (0, 0) => 0,
        _ => ((1.0 - (share("cpu") - share("memory")).abs() / 2.0) * 100.0) as i64,
    }
}

//! Picks the best node that a pod fits on.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::ZONE_LABEL;
use berth_view::{Context, Pod, Policy, Rejection, Rejections, Shape};
use smol_str::SmolStr;

use crate::fit::obstacle;
use crate::fleet::{Fleet, Nomination, SlotId};
use crate::neighbours::{Neighbours, Tally};
use crate::preempt;
use crate::screen::{self, Screen};
use crate::upstream::{self, Chance};
use crate::volumes::Needs;

/// Lowest wins, and a field only breaks the ties of those above it. No amount of load can outweigh evenness.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    last_resort: bool,
    not_nominated: bool,
    soft_taints: u8,
    preference: Reverse<i64>,
    soft_spread: i64,
    siblings_in_zone: i64,
    /// Avoiding the pods that are being replaced is not worth zones that stay uneven.
    passing: (Reverse<i64>, i64),
    siblings_on_node: i64,
    load: i64,
}

/// A pod fits nowhere as things stand.
pub struct Misfit {
    pub rejections: Arc<Rejections>,
    /// Where it would fit after a preemption.
    pub nomination: Option<Nomination>,
}

impl Misfit {
    pub fn everywhere(fleet: &Fleet, rejection: &Rejection) -> Self {
        let nodes = fleet.slots.iter().filter(|slot| slot.node.is_some());
        let rejections = nodes.map(|slot| (slot.name.clone(), rejection.clone())).collect();
        Self { rejections: Arc::new(Rejections(rejections)), nomination: None }
    }
}

#[derive(Default)]
pub struct Chooser {
    screen: Screen,
    /// Shapes that fit nowhere, even by preemption, in the fleet's version `misfit_version`.
    misfits: BTreeMap<Arc<Shape>, Arc<Rejections>>,
    misfit_version: u64,
}

impl Chooser {
    /// It leaves the fleet as it found it.
    pub fn choose(
        &mut self,
        fleet: &mut Fleet,
        context: &mut Context,
        pod: &Arc<Pod>,
        needs: &Needs,
    ) -> Result<SmolStr, Misfit> {
        if std::mem::replace(&mut self.misfit_version, fleet.version) != fleet.version {
            self.misfits.clear();
        }
        // A nominee has room that others of its shape lack.
        if let Some(rejections) = self.misfits.get(&pod.shape).filter(|_| fleet.nominated_slot(&pod.key).is_none()) {
            return Err(Misfit { rejections: rejections.clone(), nomination: None });
        }
        let neighbours = Neighbours::count(fleet, &mut self.screen, &pod.shape);
        let mut chance = match context.view.policy {
            Policy::Berth => None,
            Policy::Kubernetes { doubt } => Some(Chance { rng: context.rng, doubt }),
        };
        let best = match &mut chance {
            None => self.best(fleet, pod, needs, &neighbours),
            Some(chance) => upstream::best(fleet, &mut self.screen, pod, needs, &neighbours, chance),
        };
        if let Some(slot) = best {
            return Ok(fleet.slots[slot].name.clone());
        }
        let count = fleet.slots.len();
        let reason = |id: SlotId| {
            let node = fleet.slots[id].node.as_ref()?;
            let rejection = screen::rejection(&pod.shape, node)
                .or_else(|| needs.rejection(node))
                .or_else(|| obstacle(fleet, &mut self.screen, pod, id, &neighbours));
            Some((fleet.slots[id].name.clone(), rejection?))
        };
        let rejections = Arc::new(Rejections((0..count).filter_map(reason).collect()));
        let nomination = preempt::plan(fleet, &mut self.screen, context.view, pod, needs, chance);
        // Claims change without the fleet, and those of ephemeral volumes differ among pods of one shape.
        if nomination.is_none() && !pod.shape.has_claims() {
            self.misfits.insert(pod.shape.clone(), rejections.clone());
        }
        Err(Misfit { rejections, nomination })
    }

    fn best(&mut self, fleet: &mut Fleet, pod: &Pod, needs: &Needs, neighbours: &Neighbours) -> Option<SlotId> {
        let (shape, nominated) = (&pod.shape, fleet.nominated_slot(&pod.key));
        let screenings = self.screen.screenings(fleet, shape);
        let mut in_zone = Tally::new(self.screen.topology(fleet, ZONE_LABEL));
        let (mut on_node, mut zoneless) = (vec![0; fleet.slots.len()], 0);
        for (slot, count) in shape.workload.iter().filter_map(|workload| fleet.workloads.get(workload)).flatten() {
            on_node[*slot] = *count;
            in_zone.add(*slot, *count);
            zoneless += if in_zone.at(*slot).is_none() { *count } else { 0 };
        }
        let mut best: Option<(Rank, SlotId)> = None;
        for (id, screening) in screenings.iter().enumerate().filter(|(_, screening)| screening.passes) {
            let (passing_preference, passing_crowding) = neighbours.passing(id);
            let rank = Rank {
                last_resort: screening.last_resort,
                not_nominated: nominated != Some(id),
                soft_taints: screening.soft_taints,
                preference: Reverse(i64::from(screening.preference) + neighbours.preference(id) - passing_preference),
                soft_spread: neighbours.crowding(id) - passing_crowding,
                siblings_in_zone: in_zone.at(id).unwrap_or(zoneless),
                passing: (Reverse(passing_preference), passing_crowding),
                siblings_on_node: on_node[id],
                load: fleet.slots[id].load,
            };
            let beats =
                |(other, slot): (Rank, SlotId)| (rank, &fleet.slots[id].name) < (other, &fleet.slots[slot].name);
            // Ranking costs less than checking the fit, so only a would-be winner is checked.
            if best.is_none_or(beats)
                && needs.are_met_in(&fleet.slots[id])
                && obstacle(fleet, &mut self.screen, pod, id, neighbours).is_none()
            {
                best = Some((rank, id));
            }
        }
        best.map(|(_, slot)| slot)
    }
}

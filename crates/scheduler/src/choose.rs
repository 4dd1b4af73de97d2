//! Picks the best node that a pod fits on.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::ZONE_LABEL;
use berth_view::{Rejection, Rejections, Shape};
use smol_str::SmolStr;

use crate::fleet::{Fleet, Slot, SlotId};
use crate::neighbours::{Neighbours, Tally};
use crate::screen::{self, Screen};

/// Lowest wins, and a field only breaks the ties of those above it. No amount of load can outweigh evenness.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank<'a> {
    last_resort: bool,
    soft_taints: u8,
    preference: Reverse<i64>,
    soft_spread: i64,
    siblings_in_zone: i64,
    siblings_on_node: i64,
    load: i64,
    name: &'a str,
}

#[derive(Default)]
pub struct Chooser {
    screen: Screen,
    /// Shapes that fit nowhere in the fleet's version `misfit_version`.
    misfits: BTreeMap<Arc<Shape>, Arc<Rejections>>,
    misfit_version: u64,
}

impl Chooser {
    pub fn choose(&mut self, fleet: &Fleet, shape: &Arc<Shape>) -> Result<SmolStr, Arc<Rejections>> {
        if std::mem::replace(&mut self.misfit_version, fleet.version) != fleet.version {
            self.misfits.clear();
        }
        if let Some(rejections) = self.misfits.get(shape) {
            return Err(rejections.clone());
        }
        let neighbours = Neighbours::count(fleet, &mut self.screen, shape);
        self.best(fleet, shape, &neighbours).ok_or_else(|| {
            let reason = |(id, slot): (SlotId, &Slot)| {
                let rejection =
                    screen::rejection(shape, slot.node.as_ref()?).or_else(|| obstacle(shape, slot, id, &neighbours));
                Some((slot.name.clone(), rejection?))
            };
            let rejections = Arc::new(Rejections(fleet.slots.iter().enumerate().filter_map(reason).collect()));
            self.misfits.insert(shape.clone(), rejections.clone());
            rejections
        })
    }

    fn best(&mut self, fleet: &Fleet, shape: &Arc<Shape>, neighbours: &Neighbours) -> Option<SmolStr> {
        let screenings = self.screen.screenings(fleet, shape);
        let mut in_zone = Tally::new(self.screen.topology(fleet, ZONE_LABEL));
        let (mut on_node, mut zoneless) = (vec![0; fleet.slots.len()], 0);
        for (slot, count) in shape.workload.iter().filter_map(|workload| fleet.workloads.get(workload)).flatten() {
            on_node[*slot] = *count;
            in_zone.add(*slot, *count);
            zoneless += if in_zone.at(*slot).is_none() { *count } else { 0 };
        }
        let mut best: Option<Rank> = None;
        for (id, (slot, screening)) in fleet.slots.iter().zip(&*screenings).enumerate().filter(|(_, (_, it))| it.passes)
        {
            let rank = Rank {
                last_resort: screening.last_resort,
                soft_taints: screening.soft_taints,
                preference: Reverse(i64::from(screening.preference) + neighbours.preference(id)),
                soft_spread: neighbours.crowding(id),
                siblings_in_zone: in_zone.at(id).unwrap_or(zoneless),
                siblings_on_node: on_node[id],
                load: slot.load,
                name: &slot.name,
            };
            // Ranking costs less than checking the fit, so only a would-be winner is checked.
            if best.as_ref().is_none_or(|best| rank < *best) && obstacle(shape, slot, id, neighbours).is_none() {
                best = Some(rank);
            }
        }
        best.map(|rank| rank.name.into())
    }
}

/// What stands in the way because of the pods that are already placed.
fn obstacle(shape: &Shape, slot: &Slot, id: SlotId, neighbours: &Neighbours) -> Option<Rejection> {
    if let Some(taken) = shape.host_ports.iter().find(|port| slot.ports.iter().any(|held| held.clashes_with(port))) {
        return Some(Rejection::HostPort(taken.port));
    }
    let short = shape.requests.iter().find(|(resource, amount)| !slot.has_room(resource, *amount));
    short.map(|(resource, _)| Rejection::Insufficient(resource.clone())).or_else(|| neighbours.rejection(id))
}

//! Removes the records of addresses and ports that no Service holds, and restores those that were lost.

use std::collections::BTreeMap;

use berth_api::allocation::{Reservation, Slot, Standing};
use berth_api::resource::SERVICES;
use berth_api::{DeleteOptions, Key, Write};
use berth_view::{Context, Decider, Decision, Delta, View};

/// Its keys are those of records.
#[derive(Default)]
pub struct Allocations {
    holders: BTreeMap<Slot, Key>,
}

impl Decider for Allocations {
    fn name(&self) -> &'static str {
        "service-allocation-controller"
    }

    fn observe(&mut self, _view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let (key, change) = (delta.key(), &delta.change);
        if key.resource != SERVICES {
            return due.extend(Slot::recorded_at(key).map(Slot::key));
        }
        for slot in change.states().flat_map(|service| Slot::held_by(&service.content())) {
            if self.holders.get(&slot) == Some(key) {
                self.holders.remove(&slot);
            }
            due.push(slot.key());
        }
        if !change.removed {
            self.holders.extend(Slot::held_by(&change.object.content()).into_iter().map(|slot| (slot, key.clone())));
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let (view, mut decision) = (context.view, Decision::default());
        let Some(slot) = Slot::recorded_at(key) else { return decision };
        let Some(record) = view.get(key) else {
            let holder = self.holders.get(&slot).and_then(|holder| view.get(holder));
            let restored = holder.map(|service| slot.record(&service.key, service.revision, context.now));
            return restored.map(|record| Write::create(key.clone(), record)).into_iter().collect();
        };
        let Some(reservation) = Reservation::of(record).filter(|_| !record.is_deleting()) else { return decision };
        match reservation.standing(slot, view.get(&reservation.service).map(AsRef::as_ref), context.now) {
            Standing::InUse => {}
            Standing::Pending(deadline) => decision.wake_by(deadline),
            Standing::Stale => decision.write(Write::delete_with(record, DeleteOptions::of_unchanged(record))),
        }
        decision
    }
}

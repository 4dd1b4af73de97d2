//! Reserving one address or port for the Service that is being written.

use berth_api::allocation::{Reservation, Slot, Standing};
use berth_api::{Client, DeleteOptions, Object, Revision, Status, Write};

use crate::call::Call;

pub struct Records<'a> {
    pub call: &'a Call<'a>,
    /// The revision of the Service that this write replaces, or 0.
    pub revision: Revision,
}

#[derive(PartialEq)]
enum Access {
    Taken,
    Stale,
    /// An earlier reservation for this Service.
    Renewable,
    Reserved,
}

impl Records<'_> {
    pub fn is_free(&self, slot: Slot) -> bool {
        self.call.registry.store.get(&slot.key()).is_none_or(|record| self.access(slot, &record) != Access::Taken)
    }

    /// Returns false if another Service has it.
    pub async fn take(&self, slot: Slot) -> Result<bool, Status> {
        let Call { registry, key, options, .. } = self.call;
        loop {
            let record = slot.record(key, self.revision, registry.clock.now());
            let write = match registry.store.get(&slot.key()).map(|found| (self.access(slot, &found), found)) {
                Some((Access::Taken, _)) => return Ok(false),
                Some((Access::Reserved, _)) => return Ok(true),
                _ if options.dry_run => return Ok(true),
                Some((Access::Renewable, found)) => Write::update(&found, record),
                // An IPAddress cannot change its parent, so it makes way for a new one.
                Some((Access::Stale, found)) => Write::delete_with(&found, DeleteOptions::of_unchanged(&found)),
                None => Write::create(slot.key(), record),
            };
            match registry.write(write).await {
                Err(status) if !status.is_race() => return Err(status),
                _ => {}
            }
        }
    }

    /// Like `take`, but passes over what this Service holds or has reserved in another write.
    pub async fn take_unused(&self, slot: Slot) -> Result<bool, Status> {
        let record = self.call.registry.store.get(&slot.key());
        Ok(record.is_none_or(|record| self.access(slot, &record) == Access::Stale) && self.take(slot).await?)
    }

    fn access(&self, slot: Slot, record: &Object) -> Access {
        let registry = self.call.registry;
        let Some(reservation) = Reservation::of(record).filter(|_| !record.is_deleting()) else { return Access::Taken };
        let service = registry.store.get(&reservation.service);
        match reservation.standing(slot, service.as_deref(), registry.clock.now()) {
            Standing::Stale if reservation.service != self.call.key => Access::Stale,
            _ if reservation.service != self.call.key => Access::Taken,
            Standing::InUse if self.revision == 0 => Access::Taken,
            // This write has been overtaken and will start again. It must not set the record back.
            _ if self.revision != service.map_or(0, |service| service.revision) => Access::Reserved,
            Standing::InUse | Standing::Pending(_) if reservation.revision == self.revision => Access::Reserved,
            _ => Access::Renewable,
        }
    }
}

//! Claims and volumes. `docs/storage.md` gives the rules.

mod binding;
mod default_class;
mod ephemeral;
mod phases;
mod protection;
mod provisioner;
mod sites;
mod unsettled;

use berth_view::Decider;

/// The source of the Events about binding and reclaiming.
const VOLUME_CONTROLLER: &str = "persistentvolume-controller";

pub fn all() -> Vec<Box<dyn Decider>> {
    vec![
        Box::new(binding::Binder::default()),
        Box::new(default_class::DefaultClass),
        Box::new(ephemeral::EphemeralClaims::default()),
        Box::new(phases::VolumePhases::default()),
        Box::new(protection::StorageProtection::default()),
        Box::new(provisioner::Provisioner::default()),
    ]
}

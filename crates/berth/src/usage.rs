//! Gives the server's readings of pods to the autoscalers.

use std::sync::Arc;

use berth_api::Key;
use berth_controllers::{ContainerUsage, PodUsage, Sample};
use berth_server::Meter;

pub struct Metered(pub Arc<Meter>);

impl PodUsage for Metered {
    fn latest(&self, pod: &Key) -> Option<Sample> {
        let rates = self.0.latest(pod)?;
        let oldest = rates.iter().map(|(_, rate)| *rate).min_by_key(|rate| rate.at)?;
        let containers = rates.into_iter().map(|(name, rate)| ContainerUsage {
            name,
            cpu_nanocores: rate.cpu_nanocores,
            memory_bytes: rate.memory_bytes,
        });
        Some(Sample { at: oldest.at, window: oldest.window, containers: containers.collect() })
    }
}

//! How autoscalers learn what pods use.

use std::time::Duration;

use berth_api::{Key, Time};
use smol_str::SmolStr;

pub trait PodUsage: Send + Sync {
    /// Answers at once, from a cache. An autoscaler asks about each of its pods every 15 seconds.
    fn latest(&self, pod: &Key) -> Option<Sample>;
}

#[derive(Clone, Debug)]
pub struct Sample {
    pub at: Time,
    /// The time before `at` over which the use of CPU was averaged.
    pub window: Duration,
    pub containers: Vec<ContainerUsage>,
}

#[derive(Clone, Debug)]
pub struct ContainerUsage {
    pub name: SmolStr,
    pub cpu_nanocores: u64,
    pub memory_bytes: u64,
}

/// For a cluster in which nothing is measured.
pub struct NoUsage;

impl PodUsage for NoUsage {
    fn latest(&self, _pod: &Key) -> Option<Sample> {
        None
    }
}

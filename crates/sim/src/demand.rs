//! The CPU that simulated pods use, for autoscalers to read.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use berth_api::resource::PODS;
use berth_api::{Key, Query};
use berth_controllers::{ContainerUsage, PodUsage, Sample};
use smol_str::SmolStr;

use crate::stage::Stage;

/// Millicores by the label `app`, shared evenly by its pods. Other pods are not measured.
pub type Demand = BTreeMap<SmolStr, u64>;

pub struct Meter(pub Arc<Stage>);

impl PodUsage for Meter {
    fn latest(&self, pod: &Key) -> Option<Sample> {
        let app = self.0.store.get(pod)?.labels.get("app")?.clone();
        let millis = *self.0.demand.lock().get(&app)?;
        let pods = self.0.store.list(&Query::all(PODS)).items;
        let sharers = pods.iter().filter(|it| it.labels.get("app") == Some(&app) && !it.is_deleting()).count() as u64;
        let cpu_nanocores = (millis * 1_000_000).checked_div(sharers)?;
        let containers = vec![ContainerUsage { name: "main".into(), cpu_nanocores, memory_bytes: 0 }];
        Some(Sample { at: self.0.now(), window: Duration::from_secs(10), containers })
    }
}

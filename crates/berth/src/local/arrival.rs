//! Local machines join within moments, so `berth up` waits for them as it does for its own node.

use std::time::Duration;

use berth_api::resource::MACHINE_SETS;
use berth_api::{JsonExt, Key};
use berth_registry::Registry;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use crate::output::note;

/// After this long with no progress, the cluster is handed over as it is.
const PATIENCE: Duration = Duration::from_secs(10);

/// Tells whether any machine of the MachineSets that were applied is ready.
pub async fn await_machines(registry: &Registry, applied: &[Key]) -> bool {
    let (store, (_, mut changes)) = (registry.store(), registry.store().feed());
    let is_local = |set: &Value| set["spec"]["template"]["spec"]["providerSpec"]["value"]["provider"] == super::NAME;
    let (mut shown, mut deadline) = (0, Instant::now() + PATIENCE);
    loop {
        let sets = applied.iter().filter(|key| key.resource == MACHINE_SETS).filter_map(|key| store.get(key));
        let sets: Vec<_> = sets.map(|set| set.content()).filter(is_local).collect();
        let total = |part: &str, field: &str| sets.iter().map(|set| set[part][field].int()).sum::<i64>();
        let (ready, wanted) = (total("status", "readyReplicas"), total("spec", "replicas"));
        if ready > shown {
            note(format_args!("Machines ready: {ready} of {wanted}"));
            (shown, deadline) = (ready, Instant::now() + PATIENCE);
        }
        if ready >= wanted {
            return ready > 0;
        }
        if super::obstacle(registry).is_some() || timeout_at(deadline, changes.recv()).await.is_err() {
            let hint = super::obstacle(registry).unwrap_or("`kubectl describe machinesets -A` says why");
            note(format_args!("Not every machine is ready: {hint}."));
            return ready > 0;
        }
    }
}

//! What a run does to each workload's availability and spread.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_view::{Pod, View};
use smol_str::SmolStr;

use super::{events, pod_changes, workload_of};
use crate::Impact;
use crate::stage::Stage;
use crate::workload::Workload;

pub fn ready_among(pods: &[&Arc<Pod>]) -> i64 {
    pods.iter().filter(|pod| pod.is_healthy()).count() as i64
}

pub fn of(stage: &Stage, workloads: &BTreeSet<Workload>) -> Vec<Impact> {
    let (base, view) = (&stage.base, stage.view());
    let start = |workload: &Workload| {
        let (earlier, later) = (workload.pods(&base.view), workload.pods(view));
        let before = ready_among(&earlier);
        Impact {
            name: workload.name(),
            wanted: workload.size(view).unwrap_or(earlier.iter().filter(|pod| pod.is_active()).count() as i64),
            before,
            lowest: before,
            after: before,
            spread_before: spread(&base.view, &earlier, |node| base.was_up(node)),
            spread: spread(view, &later, |node| base.is_up(node)),
        }
    };
    let mut impacts: BTreeMap<_, _> = workloads.iter().map(|workload| (workload.clone(), start(workload))).collect();
    for change in pod_changes(stage) {
        if let Some(impact) = workload_of(stage, &change.object).and_then(|workload| impacts.get_mut(&workload)) {
            impact.after += i64::from(!change.removed && events::is_healthy(&change.object));
            impact.after -= i64::from(change.previous.as_deref().is_some_and(events::is_healthy));
            impact.lowest = impact.lowest.min(impact.after);
        }
    }
    impacts.into_values().collect()
}

/// Nodes without a zone count under the empty name.
fn spread(view: &View, pods: &[&Arc<Pod>], is_up: impl Fn(&str) -> bool) -> BTreeMap<SmolStr, i64> {
    let mut zones = BTreeMap::new();
    let nodes = pods.iter().filter(|pod| pod.is_active()).filter_map(|pod| view.node(pod.node.as_ref()?));
    for node in nodes.filter(|node| is_up(&node.name)) {
        *zones.entry(node.zone().cloned().unwrap_or_default()).or_default() += 1;
    }
    zones
}

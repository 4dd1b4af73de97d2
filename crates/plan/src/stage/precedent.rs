//! What the captured pods of a workload say of how its next pod will fare.

use std::sync::Arc;

use berth_api::JsonExt;
use berth_view::{Phase, Pod, View};

use crate::base::Base;
use crate::gaps::REVISION_LABEL;
use crate::workload::Workload;

/// A pod that became ready later than this after its binding is taken to have been unready in between.
const LONGEST_START_MILLIS: i64 = 600_000;
/// A pod without a fault that was bound less long ago may yet start.
const STARTING_SECONDS: i64 = 60;

#[derive(Clone, Copy)]
pub struct Precedent {
    /// The shortest and the longest time from binding to readiness.
    pub start_millis: (i64, i64),
    pub health: Health,
}

#[derive(Clone, Copy)]
pub enum Health {
    /// A new pod fares as the one that it replaces.
    Inherited,
    /// Every pod of this template is stuck in this phase.
    Sick(Phase),
    /// The template is new, and pods of the old one are unready.
    Untried,
}

impl Precedent {
    pub fn of(base: &Base, view: &View, pod: &Pod) -> Self {
        let mut elders = Workload::of(view, pod).map(|workload| workload.pods(&base.view)).unwrap_or_default();
        elders.retain(|elder| is_running(base, elder));
        let is_twin = |elder: &&&Arc<Pod>| {
            elder.shape.workload == pod.shape.workload
                && elder.labels.get(REVISION_LABEL) == pod.labels.get(REVISION_LABEL)
        };
        let mut twins = elders.iter().filter(is_twin);
        let health = match twins.clone().next() {
            Some(twin) if twins.all(|twin| is_sick(base, twin)) => Health::Sick(twin.phase),
            None if elders.iter().any(|elder| is_sick(base, elder)) => Health::Untried,
            _ => Health::Inherited,
        };
        let took = |elder: &&Arc<Pod>| Some(elder.ready_since?.since(elder.bound_at).as_millis() as i64);
        let starts = elders.iter().filter(|elder| elder.restarts == 0).filter_map(took);
        let starts: Vec<_> = starts.filter(|millis| *millis <= LONGEST_START_MILLIS).collect();
        let probed = probe_delay_millis(pod);
        let least = starts.iter().min().map_or(probed, |least| probed.max(*least));
        // Timestamps have whole seconds.
        Self { start_millis: (least, starts.into_iter().fold(least, i64::max).saturating_add(1000)), health }
    }
}

fn probe_delay_millis(pod: &Pod) -> i64 {
    let pod = pod.content();
    let containers = pod["spec"]["containers"].items().iter();
    let probes = containers.flat_map(|container| [&container["startupProbe"], &container["readinessProbe"]]);
    probes.map(|probe| probe["initialDelaySeconds"].int()).fold(0, i64::max).saturating_mul(1000)
}

fn is_running(base: &Base, pod: &Pod) -> bool {
    pod.is_active() && pod.node.as_ref().is_some_and(|node| base.was_up(node))
}

/// Whether a captured pod is unready through no fault of its node.
pub fn is_sick(base: &Base, pod: &Pod) -> bool {
    pod.ready_since.is_none() && is_running(base, pod) && !is_starting(base, pod)
}

pub fn is_starting(base: &Base, pod: &Pod) -> bool {
    let is_faultless = || {
        let status = pod.content().unset("status");
        let containers = status["initContainerStatuses"].items().iter().chain(status["containerStatuses"].items());
        let mut reasons = containers.map(|container| container["state"]["waiting"]["reason"].text());
        reasons.all(|reason| ["", "ContainerCreating", "PodInitializing"].contains(&reason))
    };
    pod.phase == Phase::Pending && base.start < pod.bound_at.plus_seconds(STARTING_SECONDS) && is_faultless()
}

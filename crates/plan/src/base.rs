//! What every run starts from. It is built once, since decoding a large cluster costs more than a run.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_api::resource::*;
use berth_api::{Change, Draft, Key, Object, Revision, Time};
use berth_snapshot::{Origin, Snapshot};
use berth_view::{Delta, Pod, Readiness, View};
use serde::Deserialize;
use serde_json::Value;
use smol_str::SmolStr;

use crate::{Operation, gaps, unknowns};

/// Nothing is decided by the first three, and webhooks cannot be called.
const LEFT_OUT: [&str; 5] = [EVENTS, EVENTS_V1, LEASES, MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS];

pub struct Base {
    pub snapshot: Snapshot,
    pub start: Time,
    pub objects: Vec<Arc<Object>>,
    pub revision: Revision,
    pub view: View,
    pub deltas: Vec<Delta>,
    /// The nodes that fall silent at the start.
    pub lost: BTreeSet<SmolStr>,
    /// What controllers were still at work on. They have done all they can for the rest, until something changes.
    pub unsettled: BTreeSet<Key>,
    /// Whether something outside the forecast may alter pods as they are created.
    pub has_mutators: bool,
}

impl Base {
    pub fn new(snapshot: &Snapshot, operation: &Operation) -> Self {
        let kept = snapshot.objects.iter().filter(|object| is_usable(snapshot, &object.key));
        let (mut view, _) = View::new(snapshot.kinds.clone(), 1, Vec::new());
        let mut deltas: Vec<_> = kept.map(|object| view.apply(Change::added(object.clone()))).collect();
        for object in [gaps::fill(snapshot, &view, &deltas), operation.prepare(&view)].concat() {
            let mut delta = view.apply(Change::added(object));
            (delta.pod.before, delta.node.before) = (None, None);
            match deltas.binary_search_by(|other| other.key().cmp(delta.key())) {
                Ok(index) => deltas[index] = delta,
                Err(index) => deltas.insert(index, delta),
            }
        }
        let objects: Vec<_> = deltas.iter().map(|delta| delta.change.object.clone()).collect();
        let lost = operation.lost_nodes(&view);
        let unsettled = objects.iter().filter(|object| !is_settled(&view, object)).map(|object| object.key.clone());
        Self {
            snapshot: snapshot.clone(),
            start: snapshot.captured,
            revision: view.revision(),
            unsettled: unsettled.chain(lost.iter().cloned().map(Key::node)).collect(),
            has_mutators: !snapshot.knows(MUTATING_WEBHOOKS)
                || !unknowns::webhooks(snapshot, MUTATING_WEBHOOKS, "pods", "CREATE").is_empty()
                || snapshot.all(NAMESPACES).iter().any(|it| it.key.name == "openshift-apiserver"),
            objects,
            view,
            deltas,
            lost,
        }
    }

    pub fn is_berth(&self) -> bool {
        self.snapshot.origin == Origin::Berth
    }

    /// The pod as it was captured, unless it is one that a run has made.
    pub fn captured(&self, pod: &Object) -> Option<&Arc<Pod>> {
        self.view.pod(&pod.key).filter(|captured| captured.uid == pod.uid)
    }

    pub fn pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.deltas.iter().filter_map(|delta| delta.pod.after.as_ref())
    }

    /// Whether the node could start and stop pods when it was captured.
    pub fn was_up(&self, node: &str) -> bool {
        self.view.node(node).is_some_and(|node| matches!(node.readiness, Readiness::Ready | Readiness::Unreported))
    }

    pub fn is_up(&self, node: &str) -> bool {
        self.was_up(node) && !self.lost.contains(node)
    }

    pub fn seconds_until(&self, time: Time) -> f64 {
        (time.since(self.start).as_secs_f64() * 10.0).round() / 10.0
    }
}

/// A workload whose dependents were not captured would make them all again.
fn is_usable(snapshot: &Snapshot, key: &Key) -> bool {
    let has = |resource| snapshot.knows_in(resource, &key.namespace);
    match key.resource.as_str() {
        DEPLOYMENTS => has(REPLICA_SETS) && has(PODS),
        REPLICA_SETS | REPLICATION_CONTROLLERS | STATEFUL_SETS | DAEMON_SETS | JOBS => has(PODS),
        resource => !LEFT_OUT.contains(&resource),
    }
}

fn is_settled(view: &View, object: &Object) -> bool {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Progress {
        replicas: i64,
        updated_replicas: Option<i64>,
        desired_number_scheduled: i64,
        updated_number_scheduled: i64,
        observed_generation: i64,
        phase: SmolStr,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Document {
        spec: Progress,
        status: Progress,
    }
    match object.key.resource.as_str() {
        NODES => view.node(&object.key.name).is_none_or(|node| node.readiness == Readiness::Ready),
        BUDGETS => view.budget(&object.key).is_none_or(|budget| {
            let pods = budget.spec.selector.iter().flat_map(|it| view.pods_matching(&object.key.namespace, it));
            budget.allowed() > 0 && pods.filter(|pod| pod.is_healthy()).count() as i64 == budget.status.current_healthy
        }),
        PERSISTENT_VOLUME_CLAIMS => object.decode().is_ok_and(|it: Document| it.status.phase == "Bound"),
        DEPLOYMENTS | REPLICA_SETS | REPLICATION_CONTROLLERS | STATEFUL_SETS | DAEMON_SETS => {
            let Document { spec, status } = object.decode().unwrap_or_default();
            status.observed_generation >= object.generation
                && status.replicas == spec.replicas
                && status.updated_replicas.is_none_or(|updated| updated == spec.replicas)
                && status.updated_number_scheduled == status.desired_number_scheduled
        }
        _ => true,
    }
}

/// An object of the base that the snapshot lacks, or has otherwise.
pub fn made(resource: &str, value: &Value) -> Option<Arc<Object>> {
    Draft::new(&resource.into(), value).ok().map(|draft| Arc::new(draft.at(1)))
}

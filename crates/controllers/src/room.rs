//! Which zones lack room for their share of a Deployment's new revision until old pods leave them.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::resource::NODES;
use berth_api::{HOSTNAME_LABEL, Key};
use berth_view::{Node, Pod, Shape, View};
use smol_str::SmolStr;

/// Bounds the work in a large cluster that is nearly full.
const MAX_NODES: usize = 200;

/// How many more places each zone of `pods` needs. `pods` are of all revisions, and `next` is the shape of the newest.
/// It is an estimate: volumes, affinity and spread rules are left out.
pub fn shortfalls(view: &View, pods: &[&Pod], next: &Shape, replicas: usize) -> BTreeMap<SmolStr, usize> {
    let zone_of = |pod: &Pod| view.node(pod.node.as_ref()?)?.zone().cloned();
    let mut short: BTreeMap<_, _> = pods.iter().filter_map(|pod| Some((zone_of(pod)?, 0))).collect();
    let share = replicas.div_ceil(short.len().max(1));
    short.values_mut().for_each(|places| *places = share);
    let arrived = pods.iter().filter(|pod| pod.shape.workload == next.workload);
    arrived.filter_map(|pod| zone_of(pod)).for_each(|zone| provide(&mut short, &zone, 1));

    let (mut nodes, mut examined) = (view.list(NODES, "").filter_map(|node| view.node(&node.key.name)), 0);
    let mut usable = BTreeSet::new();
    while let Some(node) = nodes.next().filter(|_| !short.is_empty()) {
        let is_usable = || !node.cordoned && next.selects(node) && next.untolerated(node).is_none();
        if let Some(zone) = node.zone().filter(|zone| short.contains_key(*zone) && is_usable()) {
            provide(&mut short, zone, places(view, node, next));
            usable.insert(zone);
            examined += 1;
        }
        if examined > MAX_NODES {
            return BTreeMap::new();
        }
    }
    // Leaving a zone that the new revision cannot use makes no room for it.
    short.retain(|zone, _| usable.contains(zone));
    short
}

pub fn provide(short: &mut BTreeMap<SmolStr, usize>, zone: &SmolStr, places: usize) {
    match short.get_mut(zone) {
        Some(needed) if *needed > places => *needed -= places,
        _ => drop(short.remove(zone)),
    }
}

/// How many more pods of this shape the node takes, once those that are leaving have gone.
fn places(view: &View, node: &Node, shape: &Shape) -> usize {
    let staying: Vec<_> = view.pods_on(&node.name).filter(|pod| pod.is_active()).map(|pod| &pod.shape).collect();
    if staying.iter().any(|other| shuns(view, shape, other) || shuns(view, other, shape)) {
        return 0;
    }
    let allowed_by = |(resource, amount): (&SmolStr, i64)| {
        let taken = staying.iter().map(|other| other.requests.get(resource));
        let free = taken.fold(node.allocatable.get(resource), i64::saturating_sub);
        Some(usize::try_from(free.checked_div(amount)?).unwrap_or(0))
    };
    let alone = shuns(view, shape, shape).then_some(1);
    shape.requests.iter().filter_map(allowed_by).chain(alone).min().unwrap_or(usize::MAX)
}

/// Whether a pod may not share a node with the other.
fn shuns(view: &View, shape: &Shape, other: &Shape) -> bool {
    let labels_of = |name: &SmolStr| view.get(&Key::namespace(name.clone())).map(|it| it.labels.clone());
    let mut terms = shape.anti_affinity.required.iter().filter(|term| term.topology_key == HOSTNAME_LABEL);
    terms.any(|term| term.matches(other, |name| labels_of(name).unwrap_or_default()))
        || shape.host_ports.iter().any(|port| other.host_ports.iter().any(|held| held.clashes_with(port)))
}

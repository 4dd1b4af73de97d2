//! The map: each node with its pods.

use std::collections::BTreeMap;

use berth_api::resource::{NODES, PODS};
use berth_view::{Node, Pod, Readiness, View};
use serde_json::{Value, json};

use crate::Board;
use crate::pods::standing;
use crate::workloads::Workloads;

/// The nodes, and the pods that have none. A node that only its pods speak of is on the map too.
pub fn map(board: &Board, workloads: &Workloads) -> (Vec<Value>, Vec<Value>) {
    let view = &board.view;
    let mut homes: BTreeMap<_, _> = board.snapshot.all(NODES).iter().map(|node| (&node.key.name, Vec::new())).collect();
    let mut unplaced = Vec::new();
    for pod in board.snapshot.all(PODS).iter().filter_map(|pod| view.pod(&pod.key)) {
        pod.node.as_ref().map_or(&mut unplaced, |node| homes.entry(node).or_default()).push(dot(pod, workloads));
    }
    let tiles = homes.into_iter().map(|(name, pods)| {
        let node = view.node(name);
        let mut tile = json!({
            "name": name,
            "zone": node.and_then(|node| node.zone()).map_or("", |zone| zone),
            "state": node.map_or("unknown", |node| state(node)),
            "cpu": node.and_then(|node| percent_requested(view, node, "cpu")),
            "memory": node.and_then(|node| percent_requested(view, node, "memory")),
        });
        tile["pods"] = pods.into();
        tile
    });
    (tiles.collect(), unplaced)
}

/// An array, because there may be tens of thousands.
fn dot(pod: &Pod, workloads: &Workloads) -> Value {
    json!([pod.key.namespace, pod.key.name, standing(pod).0, workloads.index_of(pod)])
}

fn state(node: &Node) -> &'static str {
    match node.readiness {
        Readiness::Ready if node.cordoned => "cordoned",
        Readiness::Ready => "ready",
        _ => "down",
    }
}

pub fn percent_requested(view: &View, node: &Node, resource: &str) -> Option<i64> {
    let running = view.pods_on(&node.name).filter(|pod| !pod.is_finished());
    let requested: i128 = running.map(|pod| i128::from(pod.shape.requests.get(resource))).sum();
    (requested * 100).checked_div(node.allocatable.get(resource).into())?.try_into().ok()
}

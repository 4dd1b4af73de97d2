//! Each workload, with how its pods are spread over the zones.

use std::collections::BTreeMap;

use berth_api::resource::{DAEMON_SETS, DEPLOYMENTS, JOBS, PODS, REPLICA_SETS, REPLICATION_CONTROLLERS, STATEFUL_SETS};
use berth_api::{JsonExt, Object, find_condition};
use berth_view::Pod;
use serde_json::{Value, json};
use smol_str::SmolStr;

use crate::Board;
use crate::board::reference;

/// A Deployment comes before the ReplicaSets that it stands for.
const RESOURCES: [&str; 6] = [DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS, JOBS, REPLICA_SETS, REPLICATION_CONTROLLERS];

#[derive(Default)]
pub struct Workloads<'a> {
    objects: Vec<&'a Object>,
    /// By the UID of a pod's controller.
    indexes: BTreeMap<&'a SmolStr, usize>,
}

#[derive(Clone, Default)]
struct Tally<'a> {
    ready: i64,
    unplaced: i64,
    zones: BTreeMap<&'a str, i64>,
}

impl<'a> Workloads<'a> {
    pub fn of(board: &'a Board) -> Self {
        let mut workloads = Self::default();
        for object in RESOURCES.iter().flat_map(|resource| board.snapshot.all(resource)) {
            let index = workloads.index_of(object).unwrap_or_else(|| {
                workloads.objects.push(object);
                workloads.objects.len() - 1
            });
            workloads.indexes.insert(&object.uid, index);
        }
        workloads
    }

    /// The place among `rows` of the workload that controls `object`.
    pub fn index_of(&self, object: &Object) -> Option<usize> {
        self.indexes.get(&object.controller()?.uid).copied()
    }

    pub fn rows(&self, board: &Board) -> Vec<Value> {
        let mut tallies = vec![Tally::default(); self.objects.len()];
        let pods = board.snapshot.all(PODS).iter().filter_map(|pod| board.view.pod(&pod.key));
        for pod in pods.filter(|pod| pod.is_active()) {
            if let Some(index) = self.index_of(pod) {
                tallies[index].count(pod, board);
            }
        }
        let row = |(object, tally): (&&Object, Tally)| {
            let Tally { ready, unplaced, zones } = tally;
            json!({"object": reference(object), "wanted": wanted(object), "ready": ready, "unplaced": unplaced, "spread": zones})
        };
        self.objects.iter().zip(tallies).map(row).collect()
    }
}

impl<'a> Tally<'a> {
    fn count(&mut self, pod: &Pod, board: &'a Board) {
        self.ready += i64::from(pod.is_healthy());
        let Some(node) = &pod.node else { return self.unplaced += 1 };
        let zone = board.view.node(node).and_then(|node| node.zone());
        *self.zones.entry(zone.map_or("", |zone| zone)).or_default() += 1;
    }
}

/// How many pods should run now.
fn wanted(workload: &Object) -> i64 {
    let content = workload.content();
    let (spec, status) = (&content["spec"], &content["status"]);
    let has_ended = || ["Complete", "Failed"].iter().any(|end| find_condition(status, end)["status"] == "True");
    match workload.key.resource.as_str() {
        DAEMON_SETS => status["desiredNumberScheduled"].int(),
        JOBS if has_ended() || spec["suspend"].flag() => 0,
        JOBS => {
            let left = spec["completions"].as_i64().map(|all| all.saturating_sub(status["succeeded"].int()));
            spec["parallelism"].as_i64().unwrap_or(1).min(left.unwrap_or(i64::MAX))
        }
        _ => spec["replicas"].as_i64().unwrap_or(1),
    }
}

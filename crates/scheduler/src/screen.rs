//! What can be said about a pod and a node whatever else runs there. It is kept until a node changes.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::{Effect, Taint, taint_key};
use berth_view::{Node, Rejection, Shape};
use smol_str::SmolStr;

use crate::fleet::Fleet;

/// Bounds the memory of each cache.
const MAX_ENTRIES: usize = 256;

#[derive(Clone, Copy, Default)]
pub struct Screening {
    /// The node exists, and `rejection` has nothing against it.
    pub passes: bool,
    pub selected: bool,
    pub tolerated: bool,
    /// The node is cordoned, or would evict the pod again.
    pub last_resort: bool,
    /// PreferNoSchedule taints that the pod does not tolerate.
    pub soft_taints: u8,
    pub preference: i32,
}

/// Numbers the values of one node label, so that counting by value is indexing.
pub struct Topology {
    pub key: SmolStr,
    pub domain_of_slot: Vec<Option<usize>>,
    pub domains: usize,
}

#[derive(Default)]
pub struct Screen {
    node_version: u64,
    shapes: BTreeMap<Arc<Shape>, Arc<[Screening]>>,
    topologies: BTreeMap<SmolStr, Arc<Topology>>,
}

impl Screen {
    /// One for each slot.
    pub fn screenings(&mut self, fleet: &Fleet, shape: &Arc<Shape>) -> Arc<[Screening]> {
        self.refresh(fleet);
        let each = |node: &Option<Arc<Node>>| node.as_ref().map(|node| screening(shape, node)).unwrap_or_default();
        self.shapes
            .entry(shape.clone())
            .or_insert_with(|| fleet.slots.iter().map(|slot| each(&slot.node)).collect())
            .clone()
    }

    pub fn topology(&mut self, fleet: &Fleet, key: &str) -> Arc<Topology> {
        self.refresh(fleet);
        let build = || {
            let mut numbers = BTreeMap::new();
            let values = fleet.slots.iter().map(|slot| slot.node.as_ref()?.labels.get(key));
            let number = |value: Option<_>| {
                let next = numbers.len();
                Some(*numbers.entry(value?).or_insert(next))
            };
            let domain_of_slot = values.map(number).collect();
            Arc::new(Topology { key: key.into(), domain_of_slot, domains: numbers.len() })
        };
        self.topologies.entry(key.into()).or_insert_with(build).clone()
    }

    fn refresh(&mut self, fleet: &Fleet) {
        if self.node_version != fleet.node_version || self.shapes.len().max(self.topologies.len()) > MAX_ENTRIES {
            *self = Self { node_version: fleet.node_version, ..Self::default() };
        }
    }
}

fn screening(shape: &Shape, node: &Node) -> Screening {
    let with_effect = |effect| node.taints.iter().filter(move |taint| taint.effect == effect);
    let tolerations = |effect| with_effect(effect).map(|taint| taint.tolerated_by(&shape.tolerations));
    let preferred = shape.preferred_nodes.iter().filter(|(_, term)| term.matches(node));
    Screening {
        passes: rejection(shape, node).is_none(),
        selected: shape.selects(node),
        tolerated: shape.untolerated(node).is_none(),
        last_resort: node.cordoned || tolerations(Effect::NoExecute).flatten().any(|t| t.toleration_seconds.is_some()),
        soft_taints: tolerations(Effect::PreferNoSchedule)
            .filter(Option::is_none)
            .count()
            .try_into()
            .unwrap_or(u8::MAX),
        preference: preferred.map(|(weight, _)| weight).sum(),
    }
}

pub fn rejection(shape: &Shape, node: &Node) -> Option<Rejection> {
    if node.cordoned
        && Taint::new(taint_key::UNSCHEDULABLE, Effect::NoSchedule).tolerated_by(&shape.tolerations).is_none()
    {
        return Some(Rejection::Cordoned);
    }
    let taint = shape.untolerated(node).cloned().map(Rejection::Taint);
    taint.or_else(|| (!shape.selects(node)).then_some(Rejection::NodeSelector))
}

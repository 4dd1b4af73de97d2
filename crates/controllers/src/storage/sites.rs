//! Chooses the node of a built-in volume that no pod has asked for.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::resource::NODES;
use berth_api::{Effect, Key};
use berth_view::storage::Class;
use berth_view::{Node, Readiness, View};
use smol_str::SmolStr;

/// Where the built-in volumes are, also those that are still being created.
#[derive(Default)]
pub struct Sites {
    homes: BTreeMap<Key, SmolStr>,
    counts: BTreeMap<SmolStr, usize>,
}

impl Sites {
    pub fn set(&mut self, volume: &Key, node: Option<&str>) {
        if let Some(earlier) = self.homes.remove(volume)
            && let Some(count) = self.counts.remove(&earlier).filter(|count| *count > 1)
        {
            self.counts.insert(earlier, count - 1);
        }
        if let Some(node) = node {
            self.homes.insert(volume.clone(), node.into());
            *self.counts.entry(node.into()).or_default() += 1;
        }
    }

    /// Pods follow their volumes, so these are spread as pods are: over zones, then over nodes.
    pub fn choose<'a>(&self, class: &Class, view: &'a View) -> Option<&'a Arc<Node>> {
        let mut in_zone = BTreeMap::<_, usize>::new();
        for (node, count) in &self.counts {
            *in_zone.entry(view.node(node).and_then(|node| node.zone())).or_default() += count;
        }
        let nodes = view.list(NODES, "").filter_map(|node| view.node(&node.key.name));
        let usable =
            nodes.filter(|node| node.readiness == Readiness::Ready && !node.cordoned && class.allows(&node.labels));
        usable.min_by_key(|node| {
            let is_tainted = node.taints.iter().any(|taint| taint.effect != Effect::PreferNoSchedule);
            (is_tainted, in_zone.get(&node.zone()).copied(), self.counts.get(&node.name).copied())
        })
    }
}

//! Which pods go when a workload shrinks, so that those left are spread evenly.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use berth_view::{Pod, View};
use smol_str::SmolStr;

pub fn choose<'a>(view: &View, pods: &[&'a Pod], count: usize) -> Vec<&'a Pod> {
    if count == 0 {
        return Vec::new();
    }
    let (mut zones, mut nodes) = (Groups::default(), Groups::default());
    let zone_of = |pod: &Pod| view.node(pod.node.as_ref()?)?.zone().cloned();
    let mut left: Vec<_> =
        pods.iter().map(|pod| (*pod, zones.join(zone_of(pod)), nodes.join(pod.node.clone()))).collect();
    let next = || {
        let (index, _) = left.iter().enumerate().min_by_key(|(_, (pod, zone, node))| {
            let least_useful = (pod.node.is_some(), pod.phase, pod.ready_since.is_some(), pod.deletion_cost);
            let most_crowded = Reverse((zones.sizes[*zone], nodes.sizes[*node]));
            (least_useful, most_crowded, Reverse((pod.ready_since, pod.restarts, pod.created)), &pod.key.name)
        })?;
        let (victim, zone, node) = left.swap_remove(index);
        zones.sizes[zone] -= 1;
        nodes.sizes[node] -= 1;
        Some(victim)
    };
    std::iter::from_fn(next).take(count).collect()
}

#[derive(Default)]
struct Groups {
    numbers: BTreeMap<Option<SmolStr>, usize>,
    sizes: Vec<usize>,
}

impl Groups {
    /// Counts one more member, and returns the group's number.
    fn join(&mut self, name: Option<SmolStr>) -> usize {
        let number = *self.numbers.entry(name).or_insert(self.sizes.len());
        self.sizes.resize(self.numbers.len(), 0);
        self.sizes[number] += 1;
        number
    }
}

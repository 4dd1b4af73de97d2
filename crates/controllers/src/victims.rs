//! Which pods go when a workload shrinks, so that those left are spread evenly.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use berth_api::ZONE_LABEL;
use berth_api::resource::PODS;
use berth_view::{Pod, Policy, View};
use smol_str::SmolStr;

use crate::claim::controlled_by;

/// `pods` are the active pods of one controller.
pub fn choose<'a>(view: &View, pods: &[&'a Pod], count: usize) -> Vec<&'a Pod> {
    let Some(first) = pods.first().filter(|_| count > 0) else { return Vec::new() };
    let cousins = cousins(view, first);
    let label = |pod: &Pod, key: &str| view.node(pod.node.as_ref()?)?.labels.get(key).cloned();
    // The order is the scheduler's: the pod's own rules, zones, nodes. A revision is kept even by itself first, since
    // only then does a spread rule over all revisions always leave the next pod a zone where its own revision is rare.
    let mut levels = Vec::new();
    // Kubernetes looks only at nodes, and counts their pods once for all victims.
    let keeps_even = view.policy == Policy::Berth;
    if keeps_even {
        let (hard, soft): (Vec<_>, Vec<_>) = first.shape.spread.iter().partition(|rule| rule.is_hard());
        for key in hard.into_iter().chain(soft).map(|rule| rule.topology_key.as_str()).chain([ZONE_LABEL]) {
            levels.push(Level::new(pods, &[], |pod| label(pod, key)));
        }
        levels.push(Level::new(pods, &cousins, |pod| label(pod, ZONE_LABEL)));
    }
    levels.push(Level::new(pods, &cousins, |pod| pod.node.clone()));

    let mut left: Vec<_> = pods.iter().copied().enumerate().collect();
    let next = || {
        let usefulness = |pod: &Pod| (pod.node.is_some(), pod.phase, pod.ready_since.is_some(), pod.deletion_cost);
        let crowding = |index: usize| levels.iter().map(move |level| level.sizes[level.domains[index]]);
        let standing = |pod: &'a Pod| (Reverse((pod.ready_since, pod.restarts, pod.created)), &pod.key.name);
        let (position, _) = left.iter().enumerate().min_by(|(_, (index, one)), (_, (other_index, other))| {
            (usefulness(one).cmp(&usefulness(other)))
                .then_with(|| crowding(*other_index).cmp(crowding(*index)))
                .then_with(|| standing(one).cmp(&standing(other)))
        })?;
        let (index, victim) = left.swap_remove(position);
        levels.iter_mut().for_each(|level| level.sizes[level.domains[index]] -= usize::from(keeps_even));
        Some(victim)
    };
    std::iter::from_fn(next).take(count).collect()
}

/// The active pods of the other revisions of a pod's Deployment.
fn cousins<'a>(view: &'a View, pod: &Pod) -> Vec<&'a Pod> {
    let set = pod.controller().and_then(|owner| {
        let kind = view.kinds.by_kind(&owner.api_version, &owner.kind)?;
        view.get(&pod.key.sibling(&kind.resource, owner.name.clone()))
    });
    let Some((set, deployment)) = set.and_then(|set| Some((set, set.controller()?))) else { return Vec::new() };
    let others = view.dependents(&deployment.uid).filter(|other| other.uid != set.uid);
    let pods = others.flat_map(|other| controlled_by(view, other, PODS)).filter_map(|pod| view.pod(&pod.key));
    pods.filter(|pod| pod.is_active()).map(AsRef::as_ref).collect()
}

/// One way to divide the cluster into domains, which are numbered.
struct Level {
    /// Of each pod that may go.
    domains: Vec<usize>,
    /// How many pods each has, also counting those that may not.
    sizes: Vec<usize>,
}

impl Level {
    fn new(pods: &[&Pod], others: &[&Pod], domain_of: impl Fn(&Pod) -> Option<SmolStr>) -> Self {
        let (mut numbers, mut sizes) = (BTreeMap::new(), Vec::new());
        let mut join = |pod: &&Pod| {
            let number = *numbers.entry(domain_of(pod)).or_insert(sizes.len());
            sizes.resize(numbers.len(), 0);
            sizes[number] += 1;
            number
        };
        let mut domains: Vec<_> = pods.iter().chain(others).map(&mut join).collect();
        domains.truncate(pods.len());
        Self { domains, sizes }
    }
}

//! Which pods go when a workload shrinks, so that those left are spread evenly.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use berth_api::resource::{DEPLOYMENTS, PODS};
use berth_api::{JsonExt, Object, ZONE_LABEL};
use berth_view::{Pod, Policy, View, revision_in};
use smol_str::SmolStr;

use crate::claim::controlled_by;
use crate::room;

/// `pods` are the active pods of `set`.
pub fn choose<'a>(view: &View, set: &Object, pods: &[&'a Pod], count: usize) -> Vec<&'a Pod> {
    let Some(first) = pods.first().filter(|_| count > 0) else { return Vec::new() };
    let cousins: Vec<_> = other_revisions(view, set).flat_map(|other| active_pods(view, other)).collect();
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

    let everyone = [pods, &cousins].concat();
    let mut shortfalls = keeps_even.then(|| shortfalls(view, set, &everyone)).flatten().unwrap_or_default();
    let zones: Vec<_> = pods.iter().map(|pod| label(pod, ZONE_LABEL)).collect();

    let mut left: Vec<_> = pods.iter().copied().enumerate().collect();
    let next = || {
        let usefulness = |pod: &Pod| (pod.node.is_some(), pod.phase, pod.ready_since.is_some(), pod.deletion_cost);
        let shortfall = |index: usize| zones[index].as_ref().and_then(|zone| shortfalls.get(zone));
        let crowding = |index: usize| levels.iter().map(move |level| level.sizes[level.domains[index]]);
        let standing = |pod: &'a Pod| (Reverse((pod.ready_since, pod.restarts, pod.created)), &pod.key.name);
        let (position, _) = left.iter().enumerate().min_by(|(_, (index, one)), (_, (other_index, other))| {
            (usefulness(one).cmp(&usefulness(other)))
                .then_with(|| shortfall(*other_index).cmp(&shortfall(*index)))
                .then_with(|| crowding(*other_index).cmp(crowding(*index)))
                .then_with(|| standing(one).cmp(&standing(other)))
        })?;
        let (index, victim) = left.swap_remove(position);
        levels.iter_mut().for_each(|level| level.sizes[level.domains[index]] -= usize::from(keeps_even));
        zones[index].iter().for_each(|zone| room::provide(&mut shortfalls, zone, 1));
        Some(victim)
    };
    std::iter::from_fn(next).take(count).collect()
}

/// The other sets of its Deployment.
fn other_revisions<'a>(view: &'a View, set: &'a Object) -> impl Iterator<Item = &'a Object> {
    let sets = set.controller().into_iter().flat_map(|deployment| view.dependents(&deployment.uid));
    sets.filter(|other| other.uid != set.uid).map(AsRef::as_ref)
}

fn active_pods<'a>(view: &'a View, set: &'a Object) -> impl Iterator<Item = &'a Pod> {
    let pods = controlled_by(view, set, PODS).filter_map(|pod| view.pod(&pod.key));
    pods.filter(|pod| pod.is_active()).map(AsRef::as_ref)
}

/// By zone, the places that a later revision lacks. Old pods must leave those zones first, or new ones go elsewhere.
fn shortfalls(view: &View, set: &Object, everyone: &[&Pod]) -> Option<BTreeMap<SmolStr, usize>> {
    let number = |set: &Object| revision_in(&set.content());
    // A revision with no ready pod may never serve, and the old one must then still be even.
    let ready = |other| active_pods(view, other).find(|pod| pod.ready_since.is_some());
    let running = other_revisions(view, set).filter_map(|other| Some((ready(other)?, number(other))));
    let (newest, _) = running.max_by_key(|(_, revision)| *revision).filter(|(_, revision)| *revision > number(set))?;
    let deployment = view.get(&set.key.sibling(DEPLOYMENTS, set.controller()?.name.clone()))?;
    Some(room::shortfalls(view, everyone, &newest.shape, deployment.content()["spec"]["replicas"].int() as usize))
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

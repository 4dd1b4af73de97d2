//! Which nodes get a pod of a DaemonSet next, and which pods go.

use berth_api::JsonExt;
use berth_view::{Pod, Wait};

use super::placement::Fit;
use super::{Set, Site};

#[derive(Default)]
pub struct Plan<'a> {
    /// Names of nodes.
    pub create: Vec<&'a str>,
    pub delete: Vec<&'a Pod>,
    pub wait: Option<Wait>,
}

impl Set<'_> {
    pub(super) fn plan(&self) -> Plan<'_> {
        let (strategy, desired) = (&self.value["spec"]["updateStrategy"], self.wanted().count() as i64);
        let rolls = strategy["type"] == "RollingUpdate";
        let limit = |name: &str| strategy["rollingUpdate"][name].scaled(desired, true).filter(|_| rolls).unwrap_or(0);
        let surges = limit("maxSurge") > 0;
        // How many more nodes may have two pods, or without a surge, none that is available.
        let mut spare = limit(if surges { "maxSurge" } else { "maxUnavailable" });

        let (mut plan, mut outdated) = (Plan::default(), Vec::new());
        for (node, site) in &self.sites {
            let (old, new) = self.survivors(site, surges, &mut plan);
            let is_available = |pod: &Pod| self.availability.includes(pod);
            match (old, new) {
                // The node counts until the deletion shows, since that may fail.
                (Some(old), Some(new)) => {
                    plan.delete.extend((is_available(new) || !old.is_healthy()).then_some(old));
                    spare -= 1;
                }
                _ if site.fit != Fit::Wanted => {}
                (Some(old), None) if rolls && is_available(old) => outdated.push((node, old)),
                // It serves nobody, so it need not wait for its turn.
                (Some(old), None) if rolls => {
                    plan.replace(node, old, surges);
                    spare -= 1;
                }
                (Some(_), None) => {}
                (None, Some(new)) => spare -= i64::from(!surges && !is_available(new)),
                (None, None) => {
                    let is_in_the_way =
                        |pod: &&Pod| if pod.is_deleting() { !surges && !pod.is_finished() } else { true };
                    plan.create.extend((!site.pods.iter().any(is_in_the_way)).then_some(node.as_str()));
                    spare -= i64::from(!surges);
                }
            }
        }
        if spare <= 0 && !outdated.is_empty() {
            let available = self.pods().filter(|pod| self.availability.includes(pod)).count() as i64;
            plan.wait = Some(Wait::Availability { available, needed: available + 1 - spare });
        }
        outdated.into_iter().take(spare.max(0) as usize).for_each(|(node, old)| plan.replace(node, old, surges));
        plan
    }

    /// The outdated and the updated pod that a node keeps. Only a surge keeps both.
    fn survivors<'a>(&self, site: &Site<'a>, surges: bool, plan: &mut Plan<'a>) -> (Option<&'a Pod>, Option<&'a Pod>) {
        let (mut old, mut new) = (None, None);
        for pod in site.pods.iter().copied().filter(|pod| pod.is_active()) {
            let is_full = site.fit == Fit::Unwanted || (!surges && old.or(new).is_some());
            let place = if self.history.is_updated(pod) { &mut new } else { &mut old };
            if is_full || place.is_some() { plan.delete.push(pod) } else { *place = Some(pod) }
        }
        (old, new)
    }
}

impl<'a> Plan<'a> {
    fn replace(&mut self, node: &'a str, old: &'a Pod, surges: bool) {
        if surges { self.create.push(node) } else { self.delete.push(old) }
    }
}

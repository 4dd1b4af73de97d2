//! Replicas that crowd into one zone, or onto one node, although another would take them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_api::resource::NODES;
use berth_api::{HOSTNAME_LABEL, JsonExt, ZONE_LABEL};
use berth_view::{Pod, Rejection};
use serde_json::json;
use smol_str::SmolStr;

use crate::inquiry::Inquiry;
use crate::placement::Trial;
use crate::words::list;
use crate::{Cause, Finding};

const MAX_DOMAINS_TRIED: usize = 4;

impl<'a> Inquiry<'a> {
    pub(super) fn unevenness(&mut self, pods: &[&'a Arc<Pod>]) -> Option<Finding> {
        let pods: Vec<_> = pods.iter().copied().filter(|pod| pod.is_active() && pod.node.is_some()).collect();
        let shape = &pods.get(1)?.shape;
        // Volumes and affinity hold pods where they are, on purpose.
        if shape.has_claims()
            || !shape.affinity.required.is_empty()
            || !shape.affinity.preferred.is_empty()
            || !shape.preferred_nodes.is_empty()
        {
            return None;
        }
        let is_on_one_node = pods.iter().all(|pod| pod.node == pods[0].node);
        self.crowding(&pods, ZONE_LABEL, "zone")
            .or_else(|| is_on_one_node.then(|| self.crowding(&pods, HOSTNAME_LABEL, "node"))?)
    }

    fn crowding(&mut self, pods: &[&'a Arc<Pod>], label: &'static str, noun: &str) -> Option<Finding> {
        let view = self.view;
        let domain_of = |pod: &Pod| view.node(pod.node.as_ref()?)?.labels.get(label);
        let mut counts: BTreeMap<&SmolStr, usize> = self.domains(label).iter().map(|domain| (*domain, 0)).collect();
        pods.iter().filter_map(|pod| domain_of(pod)).for_each(|domain| *counts.entry(domain).or_default() += 1);
        let (fullest, most) =
            counts.iter().map(|(domain, number)| (*domain, *number)).max_by_key(|(_, number)| *number)?;
        // Among many replicas, a small difference costs little when a zone is lost.
        let is_short = |number: usize| number + 1 < most && number * 3 <= most * 2;
        counts.values().find(|number| is_short(**number))?;
        let pod = pods.iter().filter(|pod| domain_of(pod) == Some(fullest)).max_by_key(|pod| pod.created)?;
        let selected = view
            .list(NODES, "")
            .filter_map(|object| view.node(&object.key.name))
            .filter(|node| !node.cordoned && pod.shape.selects(node));
        let open: BTreeSet<_> = selected.filter_map(|node| node.labels.get(label)).collect();
        counts.retain(|domain, number| *number > 0 || open.contains(domain));
        let mut value = pod.content();
        if self.template(pod)?.spec()["nodeName"].is_string() {
            return None;
        }
        value["metadata"].set("name", format!("{}.trial", pod.key.name));
        for (domain, _) in counts
            .iter()
            .filter(|(domain, number)| is_short(**number) && open.contains(*domain))
            .take(MAX_DOMAINS_TRIED)
        {
            let mut selector = value["spec"].unset("nodeSelector");
            selector.set(label, json!(domain));
            value["spec"].set("nodeSelector", selector);
            let has_room = match self.trial(&value) {
                Trial::Fits(_) => true,
                Trial::Rejected(all)
                    if noun == "zone" && all.0.values().any(|it| matches!(it, Rejection::Insufficient(_))) =>
                {
                    false
                }
                _ => continue,
            };
            let shown = counts
                .iter()
                .filter(|(other, number)| **number > 0 || *other == domain)
                .map(|(domain, number)| format!("{number} in {noun} {domain}"));
            let finding =
                Finding::new(Cause::UnevenSpread, format!("they are spread unevenly, {}", list(shown))).warning();
            return Some(match has_room {
                true => self.rebalance(
                    finding.citing([format!("{noun} {domain} has room now, and nothing moves running pods")]),
                    pod,
                    label,
                ),
                false => finding
                    .citing([format!("{noun} {domain} has no room for another")])
                    .fix("Add room there, then delete a pod in the fullest zone."),
            });
        }
        None
    }

    fn rebalance(&self, finding: Finding, pod: &Pod, label: &str) -> Finding {
        let delete = self.refer(&pod.key).kubectl("delete");
        if !self.is_upstream() {
            return finding
                .fix_by("Delete a pod where there are most; its replacement goes where there are fewest.", delete);
        }
        let field = self.field(pod, "topologySpreadConstraints");
        finding.fix(format!("Add a rule with maxSkew 1, topologyKey {label} and DoNotSchedule to {field}.")).fix_by(
            "Delete a pod where there are most. Kubernetes weighs spread against load, so it may land there again.",
            delete,
        )
    }

    /// The values that nodes have for a label.
    fn domains(&mut self, label: &'static str) -> &BTreeSet<&'a SmolStr> {
        let view = self.view;
        self.domains
            .entry(label)
            .or_insert_with(|| view.list(NODES, "").filter_map(|node| node.labels.get(label)).collect())
    }
}

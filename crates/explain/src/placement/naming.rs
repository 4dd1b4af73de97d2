//! The cause that each of the scheduler's rejections stands for, with its evidence.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::resource::{NODES, PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, PODS};
use berth_api::{Key, Requirement, Selector};
use berth_view::storage::Volume;
use berth_view::{Node, Pod, Rejection, View};
use serde::Deserialize;
use serde_json::Value;
use smol_str::SmolStr;

use super::change::{Change, REQUIRED};
use super::obstacle::name_nodes;
use super::remedy::unmet_rules;
use crate::inquiry::Inquiry;
use crate::node::uncordon;
use crate::words::{self, amount, list};
use crate::{Cause, Finding};

impl Inquiry<'_> {
    /// `node` is the nearest of those that give this rejection.
    pub(super) fn name_obstacle(&mut self, pod: &Pod, value: &Value, rejection: &Rejection, node: &SmolStr) -> Finding {
        let (spec, view) = (&value["spec"], self.view);
        match rejection {
            Rejection::Insufficient(resource) => self.shortage(pod, resource, node),
            Rejection::NodeSelector => {
                let unmet = view.node(node).map(|node| unmet_rules(spec, node)).unwrap_or_default();
                near_labels(view, &unmet).fix("Label a node to match, or add one.")
            }
            Rejection::Cordoned => {
                Finding::at(Cause::NodeCordoned, self.refer(&Key::node(node.clone())), "is cordoned")
                    .fix_by("Uncordon it.", uncordon(node))
            }
            Rejection::Taint(taint) => {
                match self.node_ailment(node).filter(|_| matches!(Change::for_taint(taint), Change::Mend(_))) {
                    Some(ailment) => ailment,
                    None => Finding::new(Cause::UntoleratedTaint, format!("it does not tolerate the taint {taint}"))
                        .fix_by(
                            "Remove the taint.",
                            format!(
                                "kubectl taint node {} {}",
                                words::quoted(node),
                                words::quoted(format!("{}-", taint.key))
                            ),
                        ),
                }
            }
            Rejection::HostPort(port) => {
                let holder = view
                    .pods_on(node)
                    .find(|it| !it.is_finished() && it.shape.host_ports.iter().any(|held| held.port == *port));
                Finding::new(
                    Cause::HostPortTaken,
                    format!("host port {port} is taken on every node that would suit it"),
                )
                .citing(holder.map(|holder| format!("on node {node}, pod {} has it", holder.key.full_name())))
                .fix("Remove the pod that has the port, or add a node.")
            }
            Rejection::MissingTopologyLabel(key) => Finding::new(
                Cause::TopologyLabelMissing,
                format!("it must spread over {key}, a label that its nodes lack"),
            )
            .fix(format!(
                "Label the nodes with {key}, or correct {}.",
                self.field(pod, "topologySpreadConstraints[*].topologyKey")
            )),
            Rejection::Spread(key) => Finding::new(
                Cause::TopologySpread,
                format!("it must spread over {key}, and no node can take it where there are fewest"),
            )
            .citing(self.spread_counts(pod, key))
            .fix("Make room for it where there are fewest."),
            Rejection::PodAffinity => self.unmet_affinity(pod, &spec["affinity"]["podAffinity"][REQUIRED][0]),
            Rejection::PodAntiAffinity => {
                let term = &spec["affinity"]["podAntiAffinity"][REQUIRED][0];
                let reason = format!(
                    "its anti-affinity keeps it from every {} that has a pod with {}, and that leaves none",
                    term["topologyKey"].as_str().filter(|key| *key != berth_api::HOSTNAME_LABEL).unwrap_or("node"),
                    selector_of(term).1
                );
                Finding::new(Cause::PodAntiAffinity, reason)
                    .fix("Add a node where there is none, or run fewer replicas.")
            }
            Rejection::OthersAntiAffinity => {
                let labels = |name: &SmolStr| {
                    view.get(&Key::namespace(name.clone())).map(|it| it.labels.clone()).unwrap_or_default()
                };
                let placed = self.snapshot.all(PODS).iter().filter_map(|object| view.pod(&object.key));
                let mut placed = placed.filter(|other| other.node.is_some() && !other.is_finished());
                let finding = match placed.find(|other| {
                    other.shape.anti_affinity.required.iter().any(|term| term.matches(&pod.shape, labels))
                }) {
                    Some(other) => {
                        Finding::at(Cause::PodAntiAffinity, self.refer(&other.key), "has an anti-affinity against it")
                    }
                    None => Finding::new(Cause::PodAntiAffinity, "other pods have an anti-affinity against it"),
                };
                finding.fix("Relax that anti-affinity, change this pod's labels, or add a node.")
            }
            Rejection::ClaimInUse(name) => {
                let claim = pod.key.sibling(PERSISTENT_VOLUME_CLAIMS, name.clone());
                let holder = list(self.users_of(&claim).iter().filter(|it| it.node.is_some()).map(|it| &it.key.name));
                Finding::at(
                    Cause::ClaimInUse,
                    self.refer(&claim),
                    format!("is ReadWriteOncePod, and pod {holder} has it"),
                )
                .fix("Remove that pod first, or give each pod a claim of its own.")
            }
            Rejection::VolumeAffinity(name) | Rejection::VolumeZone(name) => self.far_volume(pod, name),
            Rejection::NoVolume(name) => {
                let claim = pod.key.sibling(PERSISTENT_VOLUME_CLAIMS, name.clone());
                Finding::at(
                    Cause::NoMatchingVolume,
                    self.refer(&claim),
                    "can get no volume on the nodes that suit the pod",
                )
                .fix("Create a volume on one of them, or widen the class's allowedTopologies.")
            }
            Rejection::Claim(..) => {
                Finding::new(Cause::NoMatchingVolume, rejection.to_string()).fix("Ask why about that claim.")
            }
        }
    }

    fn shortage(&mut self, pod: &Pod, resource: &SmolStr, node: &SmolStr) -> Finding {
        let (wanted, free, view) = (pod.shape.requests.get(resource), self.free(node, resource), self.view);
        let largest = view
            .list(NODES, "")
            .filter_map(|it| view.node(&it.key.name))
            .map(|it| it.allocatable.get(resource))
            .max()
            .unwrap_or(0);
        let [asked, left] = [wanted, free].map(|number| amount(resource, number));
        let finding = |reason: String| Finding::new(Cause::InsufficientResources, reason);
        if resource == "pods" {
            return finding("every node that would suit it has as many pods as it may".into())
                .fix("Remove pods, or add a node.");
        } else if largest == 0 {
            return finding(format!("it requests {asked} of {resource}, which no node offers"))
                .fix(format!("Add a node with {resource}, or start the device plugin that announces it."));
        } else if largest < wanted {
            return finding(format!(
                "it requests {asked} {resource}, and the largest node has {}",
                amount(resource, largest)
            ))
            .fix("Add a larger node.");
        }
        let biggest =
            view.pods_on(node).filter(|it| !it.is_finished()).max_by_key(|it| it.shape.requests.get(resource));
        let biggest = biggest.filter(|it| it.shape.requests.get(resource) > 0);
        finding(format!("it requests {asked} {resource}, and the nearest fit, node {node}, has {left} free"))
            .citing(biggest.map(|it| {
                format!(
                    "on that node, pod {} requests the most: {} {resource}",
                    it.key.full_name(),
                    amount(resource, it.shape.requests.get(resource))
                )
            }))
            .fix(format!(
                "Free {} {resource} on that node, or add a node.",
                amount(resource, wanted.saturating_sub(free))
            ))
    }

    fn spread_counts(&self, pod: &Pod, key: &SmolStr) -> Option<String> {
        let rule = pod.shape.spread.iter().find(|rule| rule.is_hard() && rule.topology_key == *key)?;
        let domain =
            |node: &Node| node.labels.get(key).filter(|_| rule.includes(pod.shape.selects(node), true)).cloned();
        let nodes = self.view.list(NODES, "").filter_map(|object| self.view.node(&object.key.name));
        let mut counts: BTreeMap<_, usize> = nodes.filter_map(|node| Some((domain(node)?, 0))).collect();
        for other in
            self.view.pods_matching(&pod.key.namespace, rule.label_selector.as_ref()?).filter(|it| it.is_active())
        {
            if let Some(domain) = other.node.as_ref().and_then(|name| domain(self.view.node(name)?)) {
                *counts.entry(domain).or_default() += 1;
            }
        }
        let mut counts: Vec<_> = counts.into_iter().collect();
        counts.sort_by_key(|(_, number)| *number);
        let least = if rule.min_domains > counts.len() {
            format!(", and minDomains {}", rule.min_domains)
        } else {
            String::new()
        };
        Some(format!(
            "maxSkew is {}{least}; there are {}",
            rule.max_skew,
            list(counts.iter().map(|(domain, number)| format!("{number} in {domain}")))
        ))
    }

    fn unmet_affinity(&mut self, pod: &Pod, term: &Value) -> Finding {
        let (selector, labels) = selector_of(term);
        let is_local = term.get("namespaces").or(term.get("namespaceSelector")).is_none();
        let has_none = is_local
            && !self.view.pods_matching(&pod.key.namespace, &selector).any(|it| it.node.is_some() && !it.is_finished());
        // The pods that it wants may be stuck themselves.
        let behind = if has_none { self.behind_selector(&pod.key.namespace, &selector) } else { Vec::new() };
        let wish = format!("it must run beside a pod that has {labels}");
        behind.into_iter().next().map(|finding| finding.citing([&wish])).unwrap_or_else(|| {
            let reason =
                format!("{wish}, and {}", if has_none { "none is placed" } else { "no node that suits it has one" });
            Finding::new(Cause::PodAffinity, reason).fix("Start such a pod where this one can join it.")
        })
    }

    fn far_volume(&self, pod: &Pod, name: &SmolStr) -> Finding {
        let (key, view) = (Key::new(PERSISTENT_VOLUMES, "", name.clone()), self.view);
        let volume = view.get(&key).map(Volume::of);
        let reaches = |node: &&std::sync::Arc<berth_api::Object>| {
            volume.as_ref().is_some_and(|it| it.reaches(&node.key.name, &node.labels) && it.is_in_zone_of(&node.labels))
        };
        let homes: Vec<_> = view.list(NODES, "").filter(reaches).map(|node| &node.key.name).collect();
        match homes.is_empty() {
            true => Finding::at(Cause::VolumeNodeConflict, self.refer(&key), "can be used on no node that exists")
                .fix("Bring back a node where the volume is, or give up its data and make the claim again."),
            false => Finding::at(
                Cause::VolumeNodeConflict,
                self.refer(&key),
                format!("can be used only on {}, which the pod does not select", name_nodes(&homes)),
            )
            .fix(format!("Widen {}, or its node affinity.", self.field(pod, "nodeSelector"))),
        }
    }
}

/// The finding for node labels that nothing has, with the values that nodes do have.
pub fn near_labels(view: &View, unmet: &[Requirement]) -> Finding {
    let values = |rule: &Requirement| {
        let values: BTreeSet<_> = view.list(NODES, "").filter_map(|node| node.labels.get(&rule.key)).collect();
        match values.is_empty() {
            true => format!("no node has the label {}", rule.key),
            false => format!("the nodes' values of {} are {}", rule.key, list(values)),
        }
    };
    let reason = format!("it asks for a node with {}, and there is none", list(unmet));
    Finding::new(Cause::NodeSelectorMismatch, reason).citing(unmet.iter().map(values))
}

fn selector_of(term: &Value) -> (Selector, String) {
    let selector = Selector::deserialize(&term["labelSelector"]).unwrap_or_default();
    let text = words::selector(&selector);
    (selector, text)
}

//! From every node's reason to the one that matters: that of the nodes which came closest.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use berth_api::resource::{NODES, PERSISTENT_VOLUMES};
use berth_api::{Key, Requirement, Selector};
use berth_view::storage::{Claim, Volume};
use berth_view::{Node, Pod, Rejection, Rejections, View};
use serde::Deserialize;
use serde_json::Value;
use smol_str::SmolStr;

use super::change::{Change, REQUIRED};
use super::remedy::unmet_rules;
use crate::inquiry::Inquiry;
use crate::node::uncordon;
use crate::words::{self, amount, count, full_name, list};
use crate::{Cause, Finding};

const MAX_REASONS_SHOWN: usize = 6;
/// For so many different reasons a remedy is sought.
const MAX_REMEDIES: usize = 3;

/// Nodes that give the same reason.
struct Crowd<'r> {
    rejection: &'r Rejection,
    nodes: Vec<&'r SmolStr>,
}

/// Higher is closer to a fit. A node that the pod or its volume rules out is furthest, whatever else it objects to.
fn closeness(rejection: &Rejection) -> u8 {
    match rejection {
        Rejection::NodeSelector => 0,
        Rejection::VolumeAffinity(_) | Rejection::VolumeZone(_) => 1,
        Rejection::NoVolume(_) => 2,
        Rejection::Taint(taint) if matches!(Change::for_taint(taint), Change::Tolerate(_)) => 3,
        Rejection::Taint(_) => 4,
        Rejection::Cordoned => 5,
        Rejection::MissingTopologyLabel(_) => 6,
        // Where a rule keeps it off some nodes, the others are the ones meant for it.
        Rejection::Spread(_) | Rejection::PodAffinity | Rejection::PodAntiAffinity | Rejection::OthersAntiAffinity => 7,
        _ => 8,
    }
}

impl Inquiry<'_> {
    pub(super) fn obstacle(&mut self, pod: &Pod, value: &Value, rejections: &Rejections) -> Finding {
        let volumes = self.bound_volumes(pod);
        let reason_on = |(name, own): (&SmolStr, &Rejection)| {
            let node = self.view.node(name)?;
            let excluded = volumes.iter().find(|it| !it.reaches(name, &node.labels) || !it.is_in_zone_of(&node.labels));
            let excluded = excluded.map(|volume| Rejection::VolumeAffinity(volume.key.name.clone()));
            Some((
                name.clone(),
                if pod.shape.selects(node) { excluded.unwrap_or(own.clone()) } else { Rejection::NodeSelector },
            ))
        };
        let reasons: Vec<_> = rejections.0.iter().filter_map(reason_on).collect();
        let mut by_reason = BTreeMap::<&Rejection, Vec<&SmolStr>>::new();
        for (node, reason) in &reasons {
            // Taints that differ only in when they were added are one reason.
            let same = by_reason.keys().copied().find(|known| matches!((known, reason), (Rejection::Taint(a), Rejection::Taint(b)) if (&a.key, &a.value) == (&b.key, &b.value)));
            by_reason.entry(same.unwrap_or(reason)).or_default().push(node);
        }
        let mut crowds: Vec<_> = by_reason.into_iter().map(|(rejection, nodes)| Crowd { rejection, nodes }).collect();
        crowds.sort_by_key(|crowd| Reverse((closeness(crowd.rejection), crowd.nodes.len())));
        let Some(first) = crowds.first() else {
            return Finding::new(Cause::NoNodes, "the cluster has no nodes").fix("Add a node.");
        };
        let nearest = self.nearest(pod, value, first, rejections);
        let mut finding = self.name_obstacle(pod, value, first, &nearest);
        let mut fixes = Vec::new();
        for (index, crowd) in crowds.iter().enumerate().take(MAX_REMEDIES) {
            // A node that was ruled out on purpose is no alternative.
            if index > 0 && closeness(crowd.rejection) < 4 {
                break;
            }
            let node = if index == 0 { nearest.clone() } else { self.nearest(pod, value, crowd, rejections) };
            let remedy =
                self.remedy(pod, value, &node, rejections).filter(|remedy| index == 0 || remedy.changes.len() == 1);
            fixes.extend(remedy.map(|remedy| self.as_fix(pod, &remedy)).filter(|fix| !fixes.contains(fix)));
        }
        finding.fixes.retain(|own| fixes.iter().all(|fix| own.command.is_none() || fix.command != own.command));
        finding.fixes.splice(..0, fixes);
        let lines = crowds
            .iter()
            .take(MAX_REASONS_SHOWN)
            .map(|crowd| format!("{}: {}", name_nodes(&crowd.nodes), objection(crowd.rejection)));
        let more =
            crowds.get(MAX_REASONS_SHOWN..).map(|rest| rest.iter().map(|crowd| crowd.nodes.len()).sum::<usize>());
        finding
            .citing(lines)
            .citing(more.filter(|more| *more > 0).map(|more| format!("{}: other reasons", count(more, "node"))))
    }

    fn bound_volumes(&self, pod: &Pod) -> Vec<Volume> {
        let claims = pod.shape.claims(&pod.key).filter_map(|(key, _)| self.view.get(&key)).map(Claim::of);
        claims
            .filter_map(|claim| self.view.get(&Key::new(PERSISTENT_VOLUMES, "", claim.volume_name()?)))
            .map(Volume::of)
            .collect()
    }

    /// The node of a crowd that asks the least change of the pod.
    fn nearest(&mut self, pod: &Pod, value: &Value, crowd: &Crowd, rejections: &Rejections) -> SmolStr {
        let mut distance = |name: &SmolStr| {
            let node = self.view.node(name).filter(|_| *crowd.rejection == Rejection::NodeSelector);
            let unmet = node.map_or(0, |node| unmet_rules(&value["spec"], node).len());
            let is_closed = matches!(rejections.0.get(name), Some(Rejection::Cordoned | Rejection::Taint(_)));
            let shares = pod.shape.requests.iter().filter(|(_, wanted)| *wanted > 0).map(|(resource, wanted)| {
                1000 - i128::from(self.free(name, resource).min(wanted)) * 1000 / i128::from(wanted)
            });
            (unmet, is_closed, shares.sum::<i128>())
        };
        crowd.nodes.iter().min_by_key(|name| distance(name)).map(|name| (*name).clone()).unwrap_or_default()
    }

    fn name_obstacle(&mut self, pod: &Pod, value: &Value, crowd: &Crowd, node: &SmolStr) -> Finding {
        let (spec, view) = (&value["spec"], self.view);
        match crowd.rejection {
            Rejection::Insufficient(resource) => self.shortage(pod, resource, node),
            Rejection::NodeSelector => {
                let unmet = view.node(node).map(|node| unmet_rules(spec, node)).unwrap_or_default();
                near_labels(view, &unmet).fix("Label a node to match, or add one.")
            }
            Rejection::Cordoned => {
                Finding::at(Cause::NodeCordoned, self.refer(&Key::node(node.clone())), "is cordoned")
                    .fix_by("Uncordon it.", uncordon(node))
            }
            Rejection::Taint(taint) => match self.node_ailment(node).filter(|_| closeness(crowd.rejection) == 4) {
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
            },
            Rejection::HostPort(port) => {
                let holder = view
                    .pods_on(node)
                    .find(|it| !it.is_finished() && it.shape.host_ports.iter().any(|held| held.port == *port));
                Finding::new(
                    Cause::HostPortTaken,
                    format!("host port {port} is taken on every node that would suit it"),
                )
                .citing(holder.map(|holder| format!("on node {node}, pod {} has it", full_name(&holder.key))))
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
                format!("it must spread over {key}, and no emptier one can take it"),
            )
            .citing(self.spread_counts(pod, key))
            .fix("Make room for it where there are fewest."),
            Rejection::PodAffinity => self.unmet_affinity(pod, &spec["affinity"]["podAffinity"][REQUIRED][0]),
            Rejection::PodAntiAffinity => {
                let term = &spec["affinity"]["podAntiAffinity"][REQUIRED][0];
                let reason = format!(
                    "it may not share a {} with pods that have {}, and each has one",
                    term["topologyKey"].as_str().unwrap_or("node"),
                    selector_of(term).1
                );
                Finding::new(Cause::PodAntiAffinity, reason)
                    .fix("Add a node where there is none, or run fewer replicas.")
            }
            Rejection::OthersAntiAffinity => {
                let labels = |name: &SmolStr| {
                    view.get(&Key::namespace(name.clone())).map(|it| it.labels.clone()).unwrap_or_default()
                };
                let placed =
                    self.snapshot.all(berth_api::resource::PODS).iter().filter_map(|object| view.pod(&object.key));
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
                let claim = pod.key.sibling(berth_api::resource::PERSISTENT_VOLUME_CLAIMS, name.clone());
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
                let claim = pod.key.sibling(berth_api::resource::PERSISTENT_VOLUME_CLAIMS, name.clone());
                Finding::at(
                    Cause::NoMatchingVolume,
                    self.refer(&claim),
                    "can get no volume on the nodes that suit the pod",
                )
                .fix("Create a volume on one of them, or widen the class's allowedTopologies.")
            }
            Rejection::Claim(..) => {
                Finding::new(Cause::NoMatchingVolume, crowd.rejection.to_string()).fix("Ask why about that claim.")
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
                    "there, pod {} requests the most: {}",
                    full_name(&it.key),
                    amount(resource, it.shape.requests.get(resource))
                )
            }))
            .fix(format!("Free {} {resource} on that node, or add a node.", amount(resource, wanted - free)))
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
    let reason =
        format!("no node matches its selection; the nearest fails {}", list(unmet.iter().map(words::requirement)));
    Finding::new(Cause::NodeSelectorMismatch, reason).citing(unmet.iter().map(values))
}

fn selector_of(term: &Value) -> (Selector, String) {
    let selector = Selector::deserialize(&term["labelSelector"]).unwrap_or_default();
    let text = words::selector(&selector);
    (selector, text)
}

fn name_nodes(nodes: &[&SmolStr]) -> String {
    match nodes {
        [one] => format!("node {one}"),
        _ if nodes.len() <= 4 => format!("nodes {}", list(nodes)),
        _ => format!("{} nodes ({}, {}, ...)", nodes.len(), nodes[0], nodes[1]),
    }
}

fn objection(rejection: &Rejection) -> String {
    match rejection {
        Rejection::Cordoned => "cordoned".into(),
        Rejection::Taint(taint) => {
            format!("tainted {}{}{}", taint.key, if taint.value.is_empty() { "" } else { "=" }, taint.value)
        }
        Rejection::NodeSelector => "not selected by the pod".into(),
        Rejection::HostPort(port) => format!("host port {port} is taken"),
        Rejection::Insufficient(resource) if resource == "pods" => "too many pods".into(),
        Rejection::Insufficient(resource) => format!("not enough {resource}"),
        Rejection::MissingTopologyLabel(key) => format!("no label {key}"),
        Rejection::Spread(_) => "would exceed maxSkew".into(),
        Rejection::PodAffinity => "no pod that it must be beside".into(),
        Rejection::PodAntiAffinity => "a pod that it must avoid".into(),
        Rejection::OthersAntiAffinity => "a pod that avoids it".into(),
        Rejection::ClaimInUse(claim) => format!("claim {claim} is in use"),
        Rejection::VolumeAffinity(volume) | Rejection::VolumeZone(volume) => format!("cannot reach volume {volume}"),
        Rejection::NoVolume(claim) => format!("no volume for claim {claim}"),
        Rejection::Claim(..) => rejection.to_string(),
    }
}

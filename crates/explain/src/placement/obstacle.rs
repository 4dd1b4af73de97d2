//! From every node's reason to the one that matters: that of the nodes which came closest.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use berth_api::Key;
use berth_api::resource::PERSISTENT_VOLUMES;
use berth_view::storage::{Claim, Volume};
use berth_view::{Pod, Rejection, Rejections};
use serde_json::Value;
use smol_str::SmolStr;

use super::change::Change;
use super::remedy::unmet_rules;
use crate::inquiry::Inquiry;
use crate::words::{count, list};
use crate::{Cause, Finding};

const MAX_REASONS_SHOWN: usize = 6;
/// For so many different reasons a remedy is sought.
const MAX_REMEDIES: usize = 3;

/// Nodes that give the same reason.
struct Crowd<'r> {
    rejection: &'r Rejection,
    nodes: Vec<&'r SmolStr>,
}

/// From the furthest from a fit to the closest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Closeness {
    NotSelected,
    AwayFromVolume,
    NoVolume,
    Reserved,
    Ailing,
    Cordoned,
    Unlabelled,
    /// Where a rule keeps the pod off some nodes, the others are the ones meant for it.
    KeptOff,
    Full,
}

fn closeness(rejection: &Rejection) -> Closeness {
    use Rejection::*;
    match rejection {
        NodeSelector => Closeness::NotSelected,
        VolumeAffinity(_) | VolumeZone(_) => Closeness::AwayFromVolume,
        NoVolume(_) => Closeness::NoVolume,
        Taint(taint) if matches!(Change::for_taint(taint), Change::Tolerate(_)) => Closeness::Reserved,
        Taint(_) => Closeness::Ailing,
        Cordoned => Closeness::Cordoned,
        MissingTopologyLabel(_) => Closeness::Unlabelled,
        Spread(_) | PodAffinity | PodAntiAffinity | OthersAntiAffinity => Closeness::KeptOff,
        HostPort(_) | Insufficient(_) | Claim(..) | ClaimInUse(_) => Closeness::Full,
    }
}

impl Inquiry<'_> {
    pub(super) fn obstacle(&mut self, pod: &Pod, value: &Value, rejections: &Rejections) -> Finding {
        let volumes = self.bound_volumes(pod);
        // The scheduler gives the first reason. That the pod or its volume rules a node out says more.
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
        let mut finding = self.name_obstacle(pod, value, first.rejection, &nearest);
        let mut fixes = Vec::new();
        for (index, crowd) in crowds.iter().enumerate().take(MAX_REMEDIES) {
            // A node that was ruled out on purpose is no alternative.
            if index > 0 && closeness(crowd.rejection) <= Closeness::Reserved {
                break;
            }
            let node = if index == 0 { nearest.clone() } else { self.nearest(pod, value, crowd, rejections) };
            let remedy =
                self.remedy(pod, value, &node, rejections).filter(|remedy| index == 0 || remedy.changes.len() == 1);
            // The plain advice takes away only the first obstacle.
            if remedy.as_ref().is_some_and(|remedy| remedy.changes.len() > 1) {
                finding.fixes.clear();
            }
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
}

pub fn name_nodes(nodes: &[&SmolStr]) -> String {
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

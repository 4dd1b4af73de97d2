//! Why something has not happened yet.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use berth_api::{Key, Taint, Time};
use smol_str::SmolStr;

#[derive(Clone, Debug, PartialEq)]
pub enum Wait {
    /// No node can take the pod.
    Unschedulable(Arc<Rejections>),
    /// Room is reserved for the pod, and pods of lower priority are leaving it.
    Preemption { node: SmolStr },
    /// Room is held for the pod until these claims have their volumes.
    Volumes { node: SmolStr, claims: Vec<Key> },
    /// A failed node keeps its pods for now, because others are down too. `None` means until more are back.
    EvictionPace { until: Option<Time> },
    /// The pod will be evicted when its toleration ends.
    Toleration { taint: Taint, until: Time },
    /// These objects must be gone first.
    Removal(Vec<Key>),
    /// A rollout may take no more pods down, and add no more, until more are available.
    Availability { available: i64, needed: i64 },
}

/// Why one node cannot take a pod.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rejection {
    Cordoned,
    Taint(Taint),
    NodeSelector,
    HostPort(u16),
    Insufficient(SmolStr),
    MissingTopologyLabel(SmolStr),
    Spread(SmolStr),
    PodAffinity,
    PodAntiAffinity,
    OthersAntiAffinity,
    /// It holds for every node alike.
    Claim(SmolStr, ClaimFault),
    /// Another pod has this ReadWriteOncePod claim.
    ClaimInUse(SmolStr),
    /// The node affinity of this volume excludes the node.
    VolumeAffinity(SmolStr),
    /// The zone or region labels of this volume exclude the node.
    VolumeZone(SmolStr),
    /// This claim can get no volume on the node.
    NoVolume(SmolStr),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ClaimFault {
    Missing,
    /// That of an ephemeral volume, which has not been made.
    Awaited,
    /// It has the name of an ephemeral volume's claim, and was made for something else.
    Foreign,
    Deleted,
    Unbound,
    Lost(SmolStr),
    /// Why its class cannot make a volume for it.
    Unprovisionable(SmolStr),
}

/// Each node's first reason, by node name.
#[derive(Debug, Default, PartialEq)]
pub struct Rejections(pub BTreeMap<SmolStr, Rejection>);

/// The wording follows Kubernetes, since people search for it and tools match it.
impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spread = "node(s) didn't match pod topology spread constraints";
        match self {
            Self::Cordoned => f.write_str("node(s) were unschedulable"),
            Self::Taint(taint) => write!(f, "node(s) had untolerated taint {{{}: {}}}", taint.key, taint.value),
            Self::NodeSelector => f.write_str("node(s) didn't match Pod's node affinity/selector"),
            Self::HostPort(port) => write!(f, "node(s) didn't have free ports for the requested pod ports ({port})"),
            Self::Insufficient(resource) if resource == "pods" => f.write_str("Too many pods"),
            Self::Insufficient(resource) => write!(f, "Insufficient {resource}"),
            Self::MissingTopologyLabel(key) => write!(f, "{spread} (missing required label {key})"),
            Self::Spread(key) => write!(f, "{spread} ({key})"),
            Self::PodAffinity => f.write_str("node(s) didn't match pod affinity rules"),
            Self::PodAntiAffinity => f.write_str("node(s) didn't match pod anti-affinity rules"),
            Self::OthersAntiAffinity => f.write_str("node(s) didn't satisfy existing pods anti-affinity rules"),
            Self::Claim(name, fault) => {
                let claim = format!("persistentvolumeclaim {name:?}");
                match fault {
                    ClaimFault::Missing => write!(f, "{claim} not found"),
                    ClaimFault::Awaited => write!(f, "waiting for ephemeral volume controller to create the {claim}"),
                    ClaimFault::Foreign => write!(f, "{claim} was not created for this pod (pod is not owner)"),
                    ClaimFault::Deleted => write!(f, "{claim} is being deleted"),
                    ClaimFault::Unbound => write!(f, "pod has unbound immediate PersistentVolumeClaims ({name})"),
                    ClaimFault::Lost(volume) => write!(f, "{claim} bound to non-existent persistentvolume {volume:?}"),
                    ClaimFault::Unprovisionable(why) => write!(f, "{claim} cannot be provisioned: {why}"),
                }
            }
            Self::ClaimInUse(_) => f.write_str(
                "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by \
                 another pod",
            ),
            Self::VolumeAffinity(_) => f.write_str("node(s) didn't match PersistentVolume's node affinity"),
            Self::VolumeZone(_) => f.write_str("node(s) had no available volume zone"),
            Self::NoVolume(_) => f.write_str("node(s) didn't find available persistent volumes to bind"),
        }
    }
}

impl fmt::Display for Rejections {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("no nodes available to schedule pods");
        }
        if let Some(rejection @ Rejection::Claim(..)) = self.0.values().next() {
            return write!(f, "0/{} nodes are available: {rejection}.", self.0.len());
        }
        let mut counts = BTreeMap::<String, usize>::new();
        self.0.values().for_each(|rejection| *counts.entry(rejection.to_string()).or_default() += 1);
        let parts: Vec<_> = counts.iter().map(|(reason, count)| format!("{count} {reason}")).collect();
        write!(f, "0/{} nodes are available: {}.", self.0.len(), parts.join(", "))
    }
}

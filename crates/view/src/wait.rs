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
        }
    }
}

impl fmt::Display for Rejections {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("no nodes available to schedule pods");
        }
        let mut counts = BTreeMap::<String, usize>::new();
        self.0.values().for_each(|rejection| *counts.entry(rejection.to_string()).or_default() += 1);
        let parts: Vec<_> = counts.iter().map(|(reason, count)| format!("{count} {reason}")).collect();
        write!(f, "0/{} nodes are available: {}.", self.0.len(), parts.join(", "))
    }
}

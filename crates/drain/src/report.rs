//! Where a drain stands.

use std::collections::BTreeMap;
use std::fmt;

use berth_api::{Key, Time};
use serde::Serialize;
use smol_str::SmolStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Outcome {
    Drained,
    /// Waiting longer would not help.
    Blocked,
    TimedOut,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    pub waiting: BTreeMap<Key, Hold>,
    /// In the order in which they went.
    pub gone: Vec<Departure>,
    pub left: BTreeMap<Key, Exemption>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Departure {
    pub pod: Key,
    /// Containers that ignored SIGTERM for the whole grace period.
    pub killed: Vec<SmolStr>,
}

/// Why a pod stays on the node without holding up the drain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Exemption {
    DaemonSet,
    Mirror,
    NotSelected,
    Abandoned,
}

/// What a pod waits for.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "reason")]
pub enum Hold {
    NotStarted,
    Evicting,
    Unmanaged,
    LocalData { volume: SmolStr },
    Budget { budget: SmolStr, healthy: i64, needed: i64, expected: i64 },
    OverlappingBudgets { budgets: Vec<SmolStr> },
    Replacement { deployment: SmolStr, ready: i64, needed: i64, obstacle: Option<String> },
    ScaleDown { deployment: SmolStr },
    Refused { answer: String },
    GracePeriod { until: Time },
    Overdue { node: SmolStr, since: Time },
    DeadNode { node: SmolStr },
    Finalizers { finalizers: Vec<SmolStr> },
    ComesBack { owner: String },
}

impl Hold {
    /// Whether the pod may go only with a flag that was not given.
    pub fn needs_consent(&self) -> bool {
        matches!(self, Self::Unmanaged | Self::LocalData { .. })
    }

    pub(crate) fn names_budget(&self, name: &SmolStr) -> bool {
        match self {
            Self::Budget { budget, .. } => budget == name,
            Self::OverlappingBudgets { budgets } => budgets.contains(name),
            _ => false,
        }
    }

    pub(crate) fn is_final(&self) -> bool {
        self.needs_consent() || matches!(self, Self::ComesBack { .. })
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotStarted => write!(f, "is to be evicted"),
            Self::Evicting => write!(f, "is being evicted"),
            Self::Unmanaged => write!(f, "has no controller to replace it; --force removes it for good"),
            Self::LocalData { volume } => {
                write!(f, "would lose the data in its emptyDir volume {volume}; --delete-emptydir-data allows that")
            }
            Self::Budget { budget, healthy, needed, expected } => {
                write!(f, "waits for disruption budget {budget}, which needs {needed} healthy pods and has {healthy}")?;
                let is_hopeless = *expected > 0 && needed >= expected;
                f.write_str(if is_hopeless { "; it allows no eviction with so few replicas (see --surge)" } else { "" })
            }
            Self::OverlappingBudgets { budgets } => {
                write!(f, "cannot be evicted while several disruption budgets cover it: {}", budgets.join(", "))
            }
            Self::Replacement { deployment, ready, needed, obstacle } => {
                write!(
                    f,
                    "waits for its replacement: Deployment {deployment} has {ready} of {needed} ready elsewhere"
                )?;
                obstacle.iter().try_for_each(|obstacle| write!(f, " ({obstacle})"))
            }
            Self::ScaleDown { deployment } => write!(f, "is replaced, and goes when Deployment {deployment} shrinks"),
            Self::Refused { answer } => write!(f, "could not be evicted: {answer}"),
            Self::GracePeriod { until } => write!(f, "is shutting down; its grace period ends at {until}"),
            Self::Overdue { node, since } => write!(f, "waits for node {node} to stop it, which was due at {since}"),
            Self::DeadNode { node } => write!(
                f,
                "waits for node {node}, which does not answer; if it is powered off, delete the Node or taint it \
                 node.kubernetes.io/out-of-service:NoExecute"
            ),
            Self::Finalizers { finalizers } => write!(f, "is held by the finalizer {}", finalizers.join(", ")),
            Self::ComesBack { owner } => {
                write!(f, "keeps coming back, past the cordon; check the tolerations and nodeName of {owner}")
            }
        }
    }
}

impl fmt::Display for Exemption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::DaemonSet => "it belongs to a DaemonSet",
            Self::Mirror => "it is a mirror pod",
            Self::NotSelected => "--pod-selector leaves it out",
            Self::Abandoned => "its deletion is overdue by more than --skip-wait-for-delete-timeout",
        })
    }
}

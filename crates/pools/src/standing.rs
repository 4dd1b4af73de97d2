//! Where a node stands in its pool's roll-out.

use std::fmt;

use berth_api::Key;
use smol_str::SmolStr;

use crate::budgets::Claims;

#[derive(Clone, Debug, PartialEq)]
pub enum Standing {
    Failed {
        why: SmolStr,
    },
    Refused {
        why: SmolStr,
    },
    Contested {
        pools: Vec<SmolStr>,
    },
    Draining,
    Applying,
    Quorum {
        why: String,
    },
    SharedBudget {
        budget: Key,
        with: SmolStr,
    },
    NotAccepting,
    NotReady,
    Leaving,
    Checking,
    MaxUnavailable {
        most: usize,
        down: String,
    },
    Zone {
        first: SmolStr,
    },
    Paused,
    Stopped,
    Queued,
    /// Its turn begins now.
    Next(Claims),
    Updated,
}

impl Standing {
    /// The most telling come first.
    pub fn rank_and_reason(&self) -> (u8, &'static str) {
        match self {
            Self::Failed { .. } => (0, "Failed"),
            Self::Refused { .. } => (1, "Refused"),
            Self::Contested { .. } => (2, "Contested"),
            Self::Draining => (3, "Draining"),
            Self::Applying => (4, "Applying"),
            Self::Quorum { .. } => (5, "Quorum"),
            Self::SharedBudget { .. } => (6, "SharedBudget"),
            Self::NotAccepting => (7, "NotAccepting"),
            Self::NotReady => (8, "NotReady"),
            Self::Leaving => (8, "Leaving"),
            Self::Checking => (9, "Checking"),
            Self::MaxUnavailable { .. } => (10, "MaxUnavailable"),
            Self::Zone { .. } => (11, "Zone"),
            Self::Paused => (12, "Paused"),
            Self::Stopped => (13, "Stopped"),
            Self::Queued | Self::Next(_) => (14, "Queued"),
            Self::Updated => (15, "Updated"),
        }
    }

    pub fn is_degraded(&self) -> bool {
        matches!(self, Self::Failed { .. } | Self::Refused { .. } | Self::Contested { .. })
    }
}

/// It follows the node's name.
impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failed { why } => write!(f, "is degraded: {why}"),
            Self::Refused { why } => write!(f, "cannot take the config: {why}"),
            Self::Contested { pools } => {
                write!(f, "is left alone, since the pools {} select it; change its labels", pools.join(" and "))
            }
            Self::Draining => write!(f, "is being drained"),
            Self::Applying => write!(f, "is applying the config"),
            Self::Quorum { why } => write!(f, "waits because {why}"),
            Self::SharedBudget { budget, with } => {
                let Key { namespace, name, .. } = budget;
                write!(f, "waits for node {with} of another pool, which uses disruption budget {namespace}/{name} too")
            }
            Self::NotAccepting => write!(f, "does not accept configuration; start it with --machine-config"),
            Self::NotReady => write!(f, "is not ready, and is updated once it is"),
            Self::Leaving => write!(f, "is being deleted with its Machine"),
            Self::Checking => write!(f, "is checking the config"),
            Self::MaxUnavailable { most, down } => {
                write!(f, "waits because maxUnavailable is {most}, and these are unavailable: {down}")
            }
            Self::Zone { first } if first.is_empty() => write!(f, "waits until the nodes with no zone are done"),
            Self::Zone { first } => write!(f, "waits until zone {first} is done"),
            Self::Paused => write!(f, "waits because the pool is paused"),
            Self::Stopped => write!(f, "waits because the roll-out is stopped"),
            Self::Queued | Self::Next(_) => write!(f, "waits for its turn"),
            Self::Updated => write!(f, "is updated"),
        }
    }
}

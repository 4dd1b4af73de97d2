//! Whose choices the decisions make.

/// It bears only on choices that the API leaves open. A berth cluster runs on the default; forecasts set the other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Policy {
    #[default]
    Berth,
    /// Those of Kubernetes 1.34 and kubectl, as they are configured by default.
    Kubernetes {
        /// Scores that are this many points apart, and start times this many seconds, may count as ties.
        doubt: u8,
    },
}

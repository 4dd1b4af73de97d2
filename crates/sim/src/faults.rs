//! What can go wrong by chance, and how often.

use std::collections::BTreeMap;

use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    FailedWrite,
    /// The write lands, and its writer is told that it failed.
    UnknownOutcome,
    SlowWrite,
    /// A change, and all after it, reach the driver or an agent late.
    LateView,
    ServerRestart,
    AgentRestart,
    SlowSandbox,
    FailedSandbox,
}

/// Each with its greatest chance at one opportunity, in thousandths, and the longest that it lasts, in milliseconds.
const FAULTS: [(Fault, u32, i64); 8] = [
    (Fault::FailedWrite, 100, 0),
    (Fault::UnknownOutcome, 100, 0),
    (Fault::SlowWrite, 60, 1500),
    (Fault::LateView, 40, 2000),
    (Fault::ServerRestart, 20, 3000),
    (Fault::AgentRestart, 50, 3000),
    (Fault::SlowSandbox, 300, 5000),
    (Fault::FailedSandbox, 300, 0),
];

/// The default is calm.
#[derive(Clone, Debug, Default)]
pub struct Weather {
    /// In thousandths.
    chances: BTreeMap<Fault, u32>,
}

impl Weather {
    /// One in five is calm, where time limits are tight. The rest have some of the faults each, since all of them at
    /// once would hide what one of them does.
    pub fn random(rng: &mut Rng) -> Self {
        let is_calm = rng.u8(..5) == 0;
        let chance = |(fault, most, _)| (!is_calm && rng.bool()).then(|| (fault, rng.u32(1..=most)));
        Self { chances: FAULTS.into_iter().filter_map(chance).collect() }
    }

    /// For how many milliseconds the fault strikes, if it does.
    pub(crate) fn roll(&self, fault: Fault, rng: &mut Rng) -> Option<i64> {
        let (.., longest) = FAULTS.into_iter().find(|(listed, ..)| *listed == fault)?;
        (*self.chances.get(&fault)? > rng.u32(..1000)).then(|| rng.i64(0..=longest))
    }
}

//! The annotations through which a pool and a node talk. Node authorization keeps a node from writing the pool's.

use berth_api::{Object, Time};
use berth_view::is_simulated;
use serde::Deserialize;
use smol_str::SmolStr;

use crate::config::have_same_content;

pub const CURRENT: &str = "machineconfiguration.openshift.io/currentConfig";
pub const STATE: &str = "machineconfiguration.openshift.io/state";
pub const REASON: &str = "machineconfiguration.openshift.io/reason";
pub const CHECKED: &str = "config.berth.dev/checkedConfig";
pub const REFUSAL: &str = "config.berth.dev/refusal";
pub const FINISHED_TURN: &str = "config.berth.dev/finishedTurn";

pub const DESIRED: &str = "machineconfiguration.openshift.io/desiredConfig";
pub const DESIRED_DRAIN: &str = "machineconfiguration.openshift.io/desiredDrain";
pub const APPLIED_DRAIN: &str = "machineconfiguration.openshift.io/lastAppliedDrain";
pub const PROPOSED: &str = "pool.berth.dev/proposedConfig";
pub const PROPOSED_AT: &str = "pool.berth.dev/proposedAt";
pub const TURN: &str = "pool.berth.dev/turn";
pub const CORDONED: &str = "pool.berth.dev/cordoned";
pub const BUDGETS: &str = "pool.berth.dev/budgets";
pub const FAILED: &str = "pool.berth.dev/failedConfig";

/// A node writes these, and they end up in its pool's status.
const LONGEST_TEXT: usize = 1024;

/// A text is empty if its annotation is absent.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Notes {
    pub current: SmolStr,
    pub state: Option<State>,
    pub reason: SmolStr,
    pub checked: SmolStr,
    /// Why `checked` cannot be applied here.
    pub refusal: SmolStr,
    pub finished_turn: SmolStr,

    pub desired: SmolStr,
    /// What the node is to check, changing nothing.
    pub proposed: SmolStr,
    pub proposed_at: Option<Time>,
    /// Present from the cordon until the node is given back, and never the same twice.
    pub turn: Option<SmolStr>,
    /// Whether it has been emptied for `desired`.
    pub is_drained: bool,
    pub is_cordoned_by_pool: bool,
    /// Those that covered its pods when its turn began, as NAMESPACE/NAME between commas.
    pub budgets: SmolStr,
    pub failed: SmolStr,

    pub is_simulated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Done,
    Working,
    /// A config failed, and the one before is back.
    Degraded,
    /// Going back failed too.
    Unreconcilable,
}

impl State {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Done => "Done",
            Self::Working => "Working",
            Self::Degraded => "Degraded",
            Self::Unreconcilable => "Unreconcilable",
        }
    }

    fn parse(word: &str) -> Option<Self> {
        let known = [Self::Done, Self::Degraded, Self::Unreconcilable].into_iter().find(|state| state.word() == word);
        known.or((!word.is_empty()).then_some(Self::Working))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Document {
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    annotations: std::collections::BTreeMap<SmolStr, SmolStr>,
}

impl Notes {
    pub fn of(node: &Object) -> Self {
        let annotations = node.decode::<Document>().unwrap_or_default().metadata.annotations;
        let whole = |name: &str| annotations.get(name).cloned().unwrap_or_default();
        let text = |name: &str| SmolStr::from(shortened(&whole(name)));
        Self {
            current: text(CURRENT),
            state: State::parse(&text(STATE)),
            reason: text(REASON),
            checked: text(CHECKED),
            refusal: text(REFUSAL),
            finished_turn: text(FINISHED_TURN),
            desired: text(DESIRED),
            proposed: text(PROPOSED),
            proposed_at: Time::of(&text(PROPOSED_AT).as_str().into()),
            turn: Some(text(TURN)).filter(|turn| !turn.is_empty()),
            is_drained: text(APPLIED_DRAIN).strip_prefix("drain-") == Some(&text(DESIRED)),
            is_cordoned_by_pool: annotations.contains_key(CORDONED),
            budgets: whole(BUDGETS),
            failed: text(FAILED),
            is_simulated: is_simulated(node),
        }
    }

    pub(crate) fn accepts(&self) -> bool {
        self.state.is_some() || self.is_simulated
    }

    pub(crate) fn has(&self, config: &str) -> bool {
        have_same_content(&self.current, config) && self.state != Some(State::Unreconcilable)
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.turn.is_some() && !self.is_drained
    }

    pub(crate) fn has_finished_turn(&self) -> bool {
        self.is_drained && self.turn.as_ref() == Some(&self.finished_turn)
    }

    /// A node's word counts only for a turn that it was given.
    pub(crate) fn has_failed(&self, config: &str) -> bool {
        let fails_now = self.has_finished_turn() && self.desired == config && !self.has(config);
        !config.is_empty() && (fails_now || self.failed == config)
    }

    pub(crate) fn has_checked(&self, config: &str) -> bool {
        !config.is_empty() && self.proposed == config && self.checked == config
    }

    pub(crate) fn refuses(&self, config: &str) -> bool {
        self.accepts() && self.has_checked(config) && !self.refusal.is_empty()
    }
}

pub fn shortened(text: &str) -> &str {
    &text[..text.floor_char_boundary(LONGEST_TEXT)]
}

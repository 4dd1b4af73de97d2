//! A node's side of the talk: what it is asked to do, and what it answers.

use berth_api::{Object, Write};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use smol_str::SmolStr;

use crate::config::have_same_content;
use crate::notes::{CHECKED, CURRENT, FINISHED_TURN, REASON, REFUSAL, STATE, shortened};
use crate::{Notes, State};

/// What a node knows of itself. Real nodes keep it on their disks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub current: SmolStr,
    pub finish: Finish,
    #[serde(skip)]
    pub check: Check,
}

/// How the last turn ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Finish {
    pub turn: SmolStr,
    pub failure: Option<String>,
    /// Whether going back failed too.
    pub is_broken: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Check {
    pub config: SmolStr,
    pub refusal: Option<String>,
}

#[derive(Debug, PartialEq)]
pub enum Duty {
    Check { config: SmolStr },
    Apply { config: SmolStr, turn: SmolStr },
}

impl Report {
    /// For a node that has no memory but its annotations.
    pub(crate) fn recall(notes: &Notes) -> Self {
        let is_broken = notes.state == Some(State::Unreconcilable);
        let failure = (is_broken || notes.state == Some(State::Degraded)).then(|| notes.reason.to_string());
        let refusal = Some(notes.refusal.to_string()).filter(|refusal| !refusal.is_empty());
        Self {
            current: notes.current.clone(),
            finish: Finish { turn: notes.finished_turn.clone(), failure, is_broken },
            check: Check { config: notes.checked.clone(), refusal },
        }
    }

    pub fn duty(&self, notes: &Notes) -> Option<Duty> {
        match &notes.turn {
            Some(turn) if notes.is_drained && *turn != self.finish.turn => {
                Some(Duty::Apply { config: notes.desired.clone(), turn: turn.clone() })
            }
            Some(_) => None,
            None => (!notes.proposed.is_empty() && notes.proposed != self.check.config)
                .then(|| Duty::Check { config: notes.proposed.clone() }),
        }
    }

    /// `None` if the node says all this already.
    pub fn publish(&self, node: &Object, notes: &Notes) -> Option<Write> {
        let is_in_turn = notes.turn.as_ref().is_some_and(|turn| *turn != self.finish.turn);
        let still_matters = self.finish.is_broken || notes.turn.is_some() || !notes.failed.is_empty();
        let failure = self.finish.failure.as_deref().filter(|_| still_matters);
        let (state, reason) = match failure {
            _ if is_in_turn && !self.finish.is_broken => (State::Working, ""),
            Some(failure) if self.finish.is_broken => (State::Unreconcilable, failure),
            Some(failure) => (State::Degraded, failure),
            None => (State::Done, ""),
        };
        // A move between pools whose configs are alike changes only the name.
        let is_renamed = !notes.desired.is_empty() && have_same_content(&self.current, &notes.desired);
        let (checked, refusal) = match notes.proposed == self.check.config {
            true => (self.check.config.as_str(), self.check.refusal.as_deref().unwrap_or_default()),
            false => ("", ""),
        };
        let fields = [
            (CURRENT, notes.current.as_str(), if is_renamed { &notes.desired } else { &self.current }.as_str()),
            (STATE, notes.state.map_or("", State::word), state.word()),
            (REASON, notes.reason.as_str(), shortened(reason)),
            (CHECKED, notes.checked.as_str(), checked),
            (REFUSAL, notes.refusal.as_str(), shortened(refusal)),
            (FINISHED_TURN, notes.finished_turn.as_str(), self.finish.turn.as_str()),
        ];
        let changed = fields.into_iter().filter(|(_, said, true_now)| said != true_now);
        let annotations: Map<_, _> =
            changed.map(|(name, _, text)| (name.into(), Value::from(Some(text).filter(|it| !it.is_empty())))).collect();
        (!annotations.is_empty()).then(|| Write::amend(node, json!({"metadata": {"annotations": annotations}})))
    }

    /// For a node that no longer accepts configuration.
    pub fn withdraw(node: &Object) -> Option<Write> {
        let gone = json!({STATE: null, REASON: null, CHECKED: null, REFUSAL: null});
        Notes::of(node).state.map(|_| Write::amend(node, json!({"metadata": {"annotations": gone}})))
    }
}

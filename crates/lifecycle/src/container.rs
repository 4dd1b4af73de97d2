//! The states of one container, run after run.

use berth_api::{Time, exact_time};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use smol_str::SmolStr;

use crate::{ContainerId, Exit, Fault, Signal, Started};

const FIRST_BACKOFF_SECONDS: i64 = 10;
const LAST_BACKOFF_SECONDS: i64 = 300;
/// A run this long wipes the slate.
const HEALTHY_RUN_SECONDS: u64 = 600;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Container {
    /// The run that is under way, last ended or next to start, as `state` says.
    pub id: ContainerId,
    /// What that run was, or is to be, started from.
    pub image: SmolStr,
    pub state: State,
    /// The run before it.
    pub previous: Option<Run>,
    /// Short runs in a row.
    crashes: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum State {
    Waiting(Delay),
    /// With why the last try failed, so that the status does not flicker.
    Starting(Option<Fault>),
    Running(Started, Option<Stop>),
    Ended(Run),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Delay {
    #[serde(with = "exact_time")]
    pub until: Time,
    pub fault: Option<Fault>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stop {
    #[serde(with = "exact_time")]
    pub kill_at: Time,
    pub sent: Option<Signal>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// `None` if the process never came up.
    pub started: Option<Started>,
    pub exit: Exit,
}

impl Container {
    /// Starts from what the API last showed, so that a node that has lost its records runs nothing twice.
    pub fn new(pod_uid: &SmolStr, name: &SmolStr, image: &SmolStr, shown: &Value) -> Self {
        let started = |state: &Value| {
            Some(Started {
                at: Time::of(&state["startedAt"])?,
                image_id: shown["imageID"].as_str().unwrap_or_default().into(),
            })
        };
        let ended = &shown["state"]["terminated"];
        let state = match (started(&shown["state"]["running"]), ended["exitCode"].as_i64()) {
            (Some(started), _) => State::Running(started, None),
            (_, Some(code)) => {
                let exit =
                    Exit { at: Time::of(&ended["finishedAt"]).unwrap_or_default(), code: code as i32, fault: None };
                State::Ended(Run { started: started(ended), exit })
            }
            _ => State::Waiting(Delay::default()),
        };
        let run = shown["restartCount"].as_u64().unwrap_or(0) as u32;
        Self {
            id: ContainerId { pod_uid: pod_uid.clone(), name: name.clone(), run },
            image: image.clone(),
            state,
            previous: None,
            crashes: 0,
        }
    }

    pub fn is_active(&self) -> bool {
        matches!(self.state, State::Starting(_) | State::Running(..))
    }

    pub fn has_succeeded(&self) -> bool {
        matches!(&self.state, State::Ended(run) if run.exit.is_success())
    }

    /// The run before `id`, by `back` runs.
    pub fn earlier_id(&self, back: u32) -> Option<ContainerId> {
        Some(ContainerId { run: self.id.run.checked_sub(back)?, ..self.id.clone() })
    }

    /// Moves on to the next run: at once the first time, then after longer and longer pauses.
    pub fn restart_after(&mut self, run: Run) {
        let was_healthy =
            run.started.as_ref().is_some_and(|started| run.exit.at.since(started.at).as_secs() >= HEALTHY_RUN_SECONDS);
        if was_healthy || run.exit.fault == Some(Fault::Interrupted) {
            self.crashes = 0;
        }
        self.crashes = self.crashes.saturating_add(1);
        let until = if self.backoff_seconds() == 0 {
            Time::default()
        } else {
            run.exit.at.plus_seconds(self.backoff_seconds())
        };
        self.state = State::Waiting(Delay { until, fault: None });
        self.previous = Some(run);
        self.id.run = self.id.run.saturating_add(1);
    }

    pub fn backoff_seconds(&self) -> i64 {
        self.crashes
            .checked_sub(2)
            .map_or(0, |doublings| (FIRST_BACKOFF_SECONDS << doublings.min(8)).min(LAST_BACKOFF_SECONDS))
    }

    /// Gives up a restart that was planned: the last run is the final one.
    pub fn cancel_restart(&mut self) {
        if let (State::Waiting(_), Some(run), Some(id)) = (&self.state, &self.previous, self.earlier_id(1)) {
            (self.state, self.id, self.previous) = (State::Ended(run.clone()), id, None);
        }
    }

    /// A deadline only ever moves closer.
    pub fn stop_by(&mut self, kill_at: Time) {
        if let State::Running(_, stop) = &mut self.state {
            let stop = stop.get_or_insert(Stop { kill_at, sent: None });
            stop.kill_at = stop.kill_at.min(kill_at);
        }
    }
}

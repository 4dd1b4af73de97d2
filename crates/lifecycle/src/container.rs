//! The states of one container, run after run.

use berth_api::{JsonExt, Time, exact_time};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use smol_str::SmolStr;

use crate::process::{Cause, Health, Process};
use crate::resize::Allotment;
use crate::{ContainerId, Exit, Fault, Started, pod};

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
    pub previous: Option<Box<Run>>,
    /// What the node has set aside for it.
    pub granted: Allotment,
    /// What its run has. It trails `granted` during a resize.
    pub applied: Allotment,
    pub failed_resize: Option<Box<Delay>>,
    /// No registry is asked before then.
    #[serde(with = "exact_time")]
    pub pull_at: Time,
    /// In a row.
    failed_pulls: u32,
    /// Short runs in a row.
    crashes: u32,
}

/// `Fetching` and `Starting` come with why the last try failed, so that the status does not flicker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum State {
    Waiting(Delay),
    Fetching(Option<Fault>),
    Starting(Option<Fault>),
    Running(Process),
    Ended(Box<Run>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Delay {
    #[serde(with = "exact_time")]
    pub until: Time,
    pub fault: Option<Fault>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// `None` if the process never came up.
    pub started: Option<Started>,
    pub exit: Exit,
    /// Why the node stopped it.
    pub cause: Option<Cause>,
    /// Its termination message.
    pub last_words: String,
}

fn backoff_seconds(doublings: u32) -> i64 {
    (FIRST_BACKOFF_SECONDS << doublings.min(8)).min(LAST_BACKOFF_SECONDS)
}

/// The state that a container's status shows.
fn state_of(shown: &Value) -> State {
    let started = |state: &Value| {
        let user = Box::deserialize(&shown["user"]["linux"]).ok();
        Some(Started { at: Time::of(&state["startedAt"])?, image_id: shown["imageID"].text().into(), user })
    };
    let health = match (shown["ready"].flag(), shown["started"].flag()) {
        (true, _) => Health::Ready,
        (_, true) => Health::Started,
        _ => Health::Starting,
    };
    let ended = &shown["state"]["terminated"];
    match (started(&shown["state"]["running"]), ended["exitCode"].as_i64()) {
        (Some(started), _) => State::Running(Process { started, health, stop: None }),
        (_, Some(code)) => {
            let exit = Exit { at: Time::of(&ended["finishedAt"]).unwrap_or_default(), code: code as i32, fault: None };
            let last_words = ended["message"].text().into();
            State::Ended(Box::new(Run { started: started(ended), exit, cause: None, last_words }))
        }
        _ => State::Waiting(Delay::default()),
    }
}

impl Container {
    /// Starts from what the API last showed, so that a node that has lost its records runs nothing twice.
    pub fn new(pod_uid: &SmolStr, spec: &pod::Container, shown: &Value) -> Self {
        let run = shown["restartCount"].as_u64().unwrap_or(0) as u32;
        Self {
            id: ContainerId { pod_uid: pod_uid.clone(), name: spec.name.clone(), run },
            image: spec.image.clone(),
            state: state_of(shown),
            previous: None,
            granted: spec.resources.allotment,
            applied: spec.resources.allotment,
            failed_resize: None,
            pull_at: Time::default(),
            failed_pulls: 0,
            crashes: 0,
        }
    }

    pub fn process(&self) -> Option<&Process> {
        if let State::Running(process) = &self.state { Some(process) } else { None }
    }

    pub fn process_mut(&mut self) -> Option<&mut Process> {
        if let State::Running(process) = &mut self.state { Some(process) } else { None }
    }

    /// Why its last try to start failed.
    pub fn fault(&self) -> Option<&Fault> {
        match &self.state {
            State::Waiting(Delay { fault, .. }) | State::Fetching(fault) | State::Starting(fault) => fault.as_ref(),
            State::Running(_) | State::Ended(_) => None,
        }
    }

    pub fn is_active(&self) -> bool {
        matches!(self.state, State::Starting(_) | State::Running(_))
    }

    /// Whether nothing has gone wrong with a start that has yet to get past the postStart hook.
    pub fn is_coming_up(&self) -> bool {
        match &self.state {
            State::Running(process) => process.health == Health::InPostStart && process.stop.is_none(),
            State::Ended(_) => false,
            _ => self.fault().is_none() && self.backoff_seconds() == 0,
        }
    }

    pub fn is_ready(&self) -> bool {
        self.process().is_some_and(|process| process.health == Health::Ready)
    }

    /// Whether it runs, and is past its postStart hook and its startup probe.
    pub fn has_started(&self) -> bool {
        self.process().is_some_and(|process| process.health >= Health::Started)
    }

    /// Whether any of its runs has got past its postStart hook, or ended.
    pub fn has_run(&self) -> bool {
        self.previous.is_some() || self.has_ended() || self.process().is_some_and(|it| it.health > Health::InPostStart)
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.state, State::Ended(_))
    }

    pub fn has_succeeded(&self) -> bool {
        matches!(&self.state, State::Ended(run) if run.exit.is_success())
    }

    /// The run before `id`.
    pub fn earlier_id(&self) -> Option<ContainerId> {
        Some(ContainerId { run: self.id.run.checked_sub(1)?, ..self.id.clone() })
    }

    /// Moves on to the next run: at once the first time, then after longer and longer pauses.
    pub fn restart_after(&mut self, run: Box<Run>) {
        let was_healthy =
            run.started.as_ref().is_some_and(|started| run.exit.at.since(started.at).as_secs() >= HEALTHY_RUN_SECONDS);
        if was_healthy || run.exit.fault == Some(Fault::Interrupted) || run.cause.is_some_and(Cause::is_replacement) {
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
        self.crashes.checked_sub(2).map_or(0, backoff_seconds)
    }

    pub fn forget_crashes(&mut self) {
        self.crashes = 0;
    }

    pub fn put_off_pulling(&mut self, now: Time) {
        // A try in between has only looked on the node.
        if now >= self.pull_at {
            self.pull_at = now.plus_seconds(backoff_seconds(self.failed_pulls));
            self.failed_pulls = self.failed_pulls.saturating_add(1);
        }
    }

    pub fn forget_failed_pulls(&mut self) {
        (self.pull_at, self.failed_pulls) = (Time::default(), 0);
    }

    /// Gives up a restart that was planned: the last run is the final one.
    pub fn cancel_restart(&mut self) {
        if let (false, Some(run), Some(id)) = (self.has_ended(), &self.previous, self.earlier_id()) {
            (self.state, self.id, self.previous) = (State::Ended(run.clone()), id, None);
        }
    }
}

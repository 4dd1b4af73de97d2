//! The states of a container while it runs.

use berth_api::{Time, exact_time};
use serde::{Deserialize, Serialize};

use crate::{Signal, Started, pod};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Process {
    pub started: Started,
    pub health: Health,
    pub stop: Option<Stop>,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum Health {
    InPostStart,
    /// Its startup probe has not succeeded yet.
    Starting,
    /// It has never been ready.
    Started,
    Ready,
    Unready,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stop {
    pub cause: Cause,
    pub progress: Progress,
    #[serde(with = "exact_time")]
    pub began_at: Time,
    #[serde(with = "exact_time")]
    pub kill_at: Time,
    /// A process whose signal was held back lives until then, even if that is after `kill_at`.
    #[serde(with = "exact_time")]
    pub spared_until: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cause {
    PodEnds,
    NewImage,
    Resize,
    PostStartHook,
    StartupProbe,
    LivenessProbe,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Progress {
    New,
    InPreStop,
    /// It gets its signal when its turn comes, which for a sidecar is after the containers that follow it.
    Queued,
    Due,
    Sent(Signal),
}

impl Cause {
    /// Completes "it failed its ...", if the container is to blame.
    pub fn failure(self) -> Option<&'static str> {
        match self {
            Self::PodEnds | Self::NewImage | Self::Resize => None,
            Self::PostStartHook => Some("postStart hook"),
            Self::StartupProbe => Some("startup probe"),
            Self::LivenessProbe => Some("liveness probe"),
        }
    }

    /// Whether another run follows, whatever the restart policy.
    pub fn is_replacement(self) -> bool {
        matches!(self, Self::NewImage | Self::Resize)
    }
}

impl Process {
    /// Moves past the checks that the container does not have.
    pub fn skip_absent_checks(&mut self, spec: &pod::Container) {
        if self.health == Health::InPostStart && spec.lifecycle.post_start.is_none() {
            self.health = Health::Starting;
        }
        if self.health == Health::Starting && spec.startup_probe.is_none() {
            self.health = Health::Started;
        }
        if self.health >= Health::Started && spec.readiness_probe.is_none() {
            self.health = Health::Ready;
        }
    }

    /// A deadline only ever moves closer, and the first cause stays.
    pub fn stop_by(&mut self, kill_at: Time, cause: Cause, now: Time) {
        let new = Stop { cause, progress: Progress::New, began_at: now, kill_at, spared_until: Time::default() };
        let stop = self.stop.get_or_insert(new);
        stop.kill_at = stop.kill_at.min(kill_at);
    }
}

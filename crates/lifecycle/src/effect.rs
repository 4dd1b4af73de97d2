//! What the state machine asks of a runtime, and what it hears back. Containers go by their index in `Pod::containers`.

use std::fmt;
use std::net::IpAddr;

use berth_api::Time;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::{Fault, Hook, Watch};

/// One run of one container.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ContainerId {
    pub pod_uid: SmolStr,
    pub name: SmolStr,
    pub run: u32,
}

impl fmt::Display for ContainerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.pod_uid, self.name, self.run)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Signal {
    /// SIGTERM, or the image's own stop signal.
    Stop,
    Kill,
}

/// Unlike a `Chore`, it is always carried through.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Does nothing to a sandbox that exists.
    CreateSandbox,
    /// Also releases the pod's volumes.
    RemoveSandbox,
    Start(usize, ContainerId),
    AwaitExit(usize, ContainerId),
    Signal(ContainerId, Signal),
    /// Removes the files and log of a run that has ended.
    Discard(ContainerId),
}

#[derive(Clone, Debug)]
pub enum Outcome {
    Admitted(Result<(), Rejection>),
    VolumesPrepared(Result<(), String>),
    SandboxCreated(Result<IpAddr, Fault>),
    SandboxRemoved,
    Fetched(usize, Result<(), Fault>),
    Started(usize, Result<Started, Fault>),
    Hooked(usize, Hook, Result<(), String>),
    /// With whether it was the threshold of successes that was reached, rather than that of failures.
    Probed(usize, Watch, bool),
    /// With its termination message.
    Exited(usize, Exit, String),
    Reserved(Result<(), Shortage>),
    Resized(usize, Result<(), String>),
    /// It uses more of the disk than it may.
    OverLimit(String),
    /// The node is short of something.
    Evicted(String),
}

/// Why a node will not take a pod.
#[derive(Clone, Debug)]
pub struct Rejection {
    pub reason: SmolStr,
    pub message: String,
}

/// Why a node cannot give a pod more.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shortage {
    /// The whole node is too small.
    pub is_lasting: bool,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Started {
    #[serde(with = "berth_api::exact_time")]
    pub at: Time,
    pub image_id: SmolStr,
    /// `None` if the runtime does not say.
    pub user: Option<Box<User>>,
}

/// Who a run began as, in the form of a container's status.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct User {
    pub uid: u32,
    pub gid: u32,
    pub supplemental_groups: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exit {
    #[serde(with = "berth_api::exact_time")]
    pub at: Time,
    pub code: i32,
    /// Set when the end was not the process's own doing.
    pub fault: Option<Fault>,
}

impl Exit {
    pub(crate) fn is_success(&self) -> bool {
        self.code == 0 && self.fault.is_none()
    }

    pub fn lost(at: Time) -> Self {
        Self { at, code: 137, fault: Some(Fault::Lost) }
    }
}

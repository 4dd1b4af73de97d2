//! Holds a new pod back until the rules that concern it are in force.

use std::time::Duration;

use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::timeout;

use crate::Error;
use crate::keeper::{Job, Jobs};

const PATIENCE: Duration = Duration::from_secs(15);

/// A pod that has its address, and no link yet.
pub struct Admission {
    pub pod_uid: String,
    pub reply: oneshot::Sender<Result<(), Error>>,
}

pub struct Gate {
    is_ready: watch::Receiver<bool>,
    admissions: mpsc::UnboundedSender<Admission>,
    jobs: Jobs,
}

impl Gate {
    pub fn new(is_ready: watch::Receiver<bool>, jobs: Jobs) -> (Self, mpsc::UnboundedReceiver<Admission>) {
        let (admissions, queue) = mpsc::unbounded_channel();
        (Self { is_ready, admissions, jobs }, queue)
    }

    /// Until the node has its range, and has tried to write its first rules.
    pub async fn await_network(&self) -> Result<(), Error> {
        let mut is_ready = self.is_ready.clone();
        let outcome = timeout(PATIENCE, is_ready.wait_for(|is_ready| *is_ready)).await;
        outcome.ok().and_then(Result::ok).map(drop).ok_or(Error::NotReady)
    }

    pub async fn await_rules(&self, pod_uid: &str) -> Result<(), Error> {
        let (reply, verdict) = oneshot::channel();
        self.admissions.send(Admission { pod_uid: pod_uid.into(), reply }).map_err(|_| Error::NotReady)?;
        timeout(PATIENCE, verdict).await.ok().and_then(Result::ok).ok_or(Error::NotReady)?
    }

    pub fn note_departure(&self) {
        self.jobs.send(Job::Refresh).ok();
    }
}

//! The executable of a running server or node: which it is, and how it asks for another.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use berth_api::{Client, Key};
use tokio::sync::watch;

use super::executables::Executables;
use super::guard::OWN_EXECUTABLE;
use super::handover::{Handover, Role, Trial};
use super::{Upgrades, shelf};
use crate::data_dir::DataDir;
use crate::output::note;

const PULSE: Duration = Duration::from_millis(200);

pub struct Executable {
    pub(super) data: DataDir,
    pub(super) flags: Upgrades,
    /// The release that this process has settled on. Empty for the installed executable.
    pub(super) running: String,
    handover: Handover,
    next: watch::Sender<Option<Trial>>,
}

impl Executable {
    pub fn new(data: &DataDir, flags: Upgrades) -> Result<Arc<Self>> {
        let (running, handover) = (Executables::of(data).current()?, Handover::of(data));
        Ok(Arc::new(Self { data: data.clone(), flags, running, handover, next: watch::Sender::new(None) }))
    }

    /// In place of "any port", the one that clients already know.
    pub fn same_port(&self, listen: String) -> String {
        listen.strip_suffix(":0").zip(self.handover.port).map(|(host, port)| format!("{host}:{port}")).unwrap_or(listen)
    }

    /// Call it once everything has started. On trial, the guard hears a pulse whenever `key` can be read.
    pub(super) fn show_pulse(&self, client: Arc<dyn Client>, key: Key) {
        if !self.is_on_trial() {
            return;
        }
        let file = Executables::of(&self.data).pulse_file();
        tokio::spawn(async move {
            for count in 0u64.. {
                if let Ok(Some(_)) = client.get(&key).await {
                    std::fs::write(&file, count.to_string()).ok();
                }
                tokio::time::sleep(PULSE).await;
            }
        });
    }

    /// Whether another executable is to be tried before `stop` comes. If so, the caller winds down and calls `restart`.
    pub async fn is_due_before(&self, stop: impl Future) -> bool {
        let mut next = self.next.subscribe();
        tokio::select! {
            biased;
            _ = stop => false,
            _ = next.wait_for(Option::is_some) => true,
        }
    }

    /// `url` is that of the API in this process.
    pub fn restart<Never>(&self, url: Option<&str>) -> Result<Never> {
        let (trial, port) = (self.next.borrow().clone(), url.and_then(|url| url.rsplit_once(':')?.1.parse().ok()));
        let Some(trial) = trial else { bail!("no other executable is due") };
        let whose = if trial.image.is_empty() { "the installation" } else { &trial.image };
        note(format_args!("Restarting, to try the executable of {whose}. Containers keep running."));
        Handover { role: Role::Guard, port, trial, ..self.handover.clone() }.turn_into(Path::new(OWN_EXECUTABLE))
    }

    pub(super) fn is_on_trial(&self) -> bool {
        self.handover.role == Role::Trial
    }

    pub(super) fn check_not_failed(&self, image: &str, attempt: &str) -> Result<()> {
        match &self.handover.trial {
            Trial { failure: Some(why), image: tried, attempt: then, .. } if tried == image && then == attempt => {
                bail!("the new executable failed, so the old one runs again: {why}")
            }
            _ => Ok(()),
        }
    }

    /// Fetches and verifies it, and changes nothing that runs.
    pub(super) async fn stage(&self, image: &str) -> Result<()> {
        let contents = shelf::fetch(&self.data.images(), image).await;
        let contents = contents.map_err(|refusal| anyhow!("{image}: {}", refusal.message))?;
        let Some(file) = contents.executable else { bail!("{image} has no executable") };
        let (executables, image) = (Executables::of(&self.data), image.to_owned());
        tokio::task::spawn_blocking(move || executables.keep(&image, &file)).await?
    }

    /// It has been staged. The process ends instead of returning.
    pub(super) async fn try_out<Never>(&self, image: &str, attempt: &str) -> Never {
        let Upgrades { upgrade_trial: duration, upgrade_timeout: timeout, .. } = self.flags;
        self.next.send_replace(Some(Trial {
            image: image.into(),
            attempt: attempt.into(),
            duration,
            timeout,
            failure: None,
        }));
        std::future::pending().await
    }
}

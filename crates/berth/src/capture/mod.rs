//! Gets a snapshot for a command, from a cluster or from files. It only ever reads.

mod discovery;
mod gather;
mod listing;
mod live;
mod logs;
mod masks;

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use berth_api::Key;
use berth_snapshot::{Snapshot, containers_of, printable};

use crate::client::{Remote, Target};
use crate::output::note;
pub use gather::Gather;
use listing::Connection;
pub use listing::fetch_json;
pub use live::Live;
pub use logs::Logs;

/// The flags that choose a cluster, or files in its place.
#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Read this in place of a cluster: a `berth gather` or must-gather folder, or `kubectl get -o yaml|json` files
    #[arg(long, value_name = "PATH", conflicts_with_all = ["kubeconfig", "context"])]
    from: Vec<PathBuf>,
    #[command(flatten)]
    target: Target,
}

pub struct Capture {
    pub snapshot: Snapshot,
    /// The one that the user named, or else the context's.
    pub namespace: String,
    connection: Option<Connection>,
}

impl Args {
    pub async fn load(&self, namespace: Option<&str>) -> Result<Capture> {
        if self.from.is_empty() {
            return Capture::of(self.target.connect().await?, namespace).await;
        }
        let snapshot = Snapshot::read(&self.from).map_err(|problem| anyhow!(printable(&problem)))?;
        Ok(Capture { snapshot, namespace: namespace.unwrap_or("default").into(), connection: None })
    }
}

impl Capture {
    /// What may not be listed in all namespaces is listed in `namespace`.
    pub async fn of(remote: Remote, namespace: Option<&str>) -> Result<Self> {
        let namespace = namespace.unwrap_or(remote.default_namespace()).to_owned();
        let (snapshot, connection) = listing::capture(remote, &namespace).await?;
        Ok(Self { snapshot, namespace, connection: Some(connection) })
    }

    pub fn note_gaps(&self) {
        self.snapshot.gaps.iter().for_each(|gap| note(format_args!("Note: {}", printable(gap))));
    }

    pub fn remote(&self) -> Option<&Remote> {
        self.connection.as_ref().map(|connection| &connection.remote)
    }

    pub fn logs(&self) -> Logs {
        match &self.connection {
            Some(connection) => Logs::Live(connection.remote.clone(), connection.masks.clone()),
            None => Logs::Saved(self.snapshot.saved_logs.clone()),
        }
    }

    /// Adds to the snapshot whichever of a pod's logs can be had.
    pub async fn fetch_logs(&mut self, pod: &Key) {
        let logs = self.logs();
        for container in self.snapshot.get(pod).map(|pod| containers_of(pod)).unwrap_or_default() {
            if let Ok(log) = logs.read(pod, &container).await {
                self.snapshot.logs.insert((pod.clone(), container), log);
            }
        }
    }

    pub fn follow(&self) -> Live {
        Live::start(self.snapshot.clone(), self.connection.as_ref())
    }
}

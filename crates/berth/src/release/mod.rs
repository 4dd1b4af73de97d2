//! Releases: building and fetching them, and running their executables.

mod build;
mod contents;
mod executable;
mod executables;
mod guard;
mod handover;
mod node;
mod preflight;
mod safety_copy;
mod server;
mod shelf;

use std::sync::Arc;
use std::time::Duration;

use berth_registry::Registry;
use berth_upgrade::Upgrader;
use berth_view::Decider;

use crate::data_dir::DataDir;
use crate::duration;
pub use build::Release;
pub use executable::Executable;
pub use handover::hand_over;
pub use node::{OfServer, announce};
pub use server::attend;

/// The flags of `berth up` and `berth join` that concern a release's executable.
#[derive(Clone, Copy, Default, clap::Args)]
pub struct Upgrades {
    /// Let a release replace this process's executable; whoever can set the cluster's version then runs code here
    #[arg(long)]
    allow_upgrades: bool,
    /// How long a new executable must stay up before it is kept
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration::parse)]
    upgrade_trial: Duration,
    /// How long a new executable may take to come up, or may then stay silent
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = duration::parse)]
    upgrade_timeout: Duration,
}

impl Upgrades {
    /// The same flags, for another berth.
    pub fn arguments(&self) -> Vec<String> {
        let trial = format!("--upgrade-trial={}ms", self.upgrade_trial.as_millis());
        let timeout = format!("--upgrade-timeout={}ms", self.upgrade_timeout.as_millis());
        if self.allow_upgrades { vec!["--allow-upgrades".into(), trial, timeout] } else { Vec::new() }
    }
}

/// Makes the decider for each term of a leader.
pub fn upgraders(data: &DataDir, registry: &Arc<Registry>) -> impl Fn() -> Box<dyn Decider> + use<> {
    let (images, registry) = (data.images(), registry.clone());
    move || {
        let shelf = Arc::new(shelf::Shelf::new(images.clone(), registry.clone()));
        Box::new(Upgrader::new(shelf, env!("CARGO_PKG_VERSION"), berth_manifests::report_key()))
    }
}

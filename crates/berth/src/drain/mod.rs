//! `berth drain`.

mod flags;
mod run;
mod show;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use berth_api::resource::NODES;

use crate::client::{Scope, Target};
use crate::output::note;
pub use flags::{Flags, bare};
use show::Screen;

/// Cordon nodes and move their pods away, showing what each pod waits for
///
/// Works on any Kubernetes cluster. Exits with 0 when the nodes are drained and with 3 when the drain is blocked.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth drain worker-3 --delete-emptydir-data")]
pub struct Drain {
    #[command(flatten)]
    flags: Flags,
    /// Give up after this long; 0 never does
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = parse_timeout)]
    timeout: Duration,
    /// Change nothing: list the pods that would go, and those that need a flag
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "client", value_parser = ["client", "none"])]
    dry_run: Option<String>,
    /// Accepted for kubectl's sake: a drain covers all namespaces
    #[arg(short, long)]
    namespace: Option<String>,
    /// Print the result in this format
    #[arg(short, long, value_name = "FORMAT", value_parser = ["json"])]
    output: Option<String>,
    #[command(flatten)]
    target: Target,
}

fn parse_timeout(text: &str) -> Result<Duration, String> {
    if ["0", "0s"].contains(&text) { Ok(Duration::ZERO) } else { crate::duration::parse(text) }
}

impl Drain {
    pub fn run(self) -> Result<ExitCode> {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let remote = self.target.connect().await?;
            let (nodes, _) = remote.list(&Scope::all(NODES)).await?;
            let options = self.flags.options(nodes.values())?;
            for name in &options.nodes {
                let exists = nodes.values().any(|node| node.key.name == *name);
                ensure!(exists, "there is no node {name:?}; `kubectl get nodes` lists them");
            }
            if self.namespace.is_some() {
                note("--namespace has no effect: a drain covers all namespaces");
            }
            let screen = Screen::new(&options, self.output.is_some());
            match self.dry_run.as_deref() {
                Some("client") => run::preview(&remote, options, &screen).await,
                _ => run::drain(&remote, options, self.timeout, screen).await,
            }
        })
    }
}

//! `berth drain`: its flags, and the nodes that they name.

mod run;
mod show;

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use berth_api::Selector;
use berth_api::resource::NODES;
use berth_drain::Options;

use crate::client::{Remote, Scope, Target};
use crate::output::note;
use show::Screen;

/// Cordon nodes and move their pods away, showing what each pod waits for
///
/// Works on any Kubernetes cluster. Exits with 0 when the nodes are drained and with 3 when the drain is blocked.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth drain worker-3 --delete-emptydir-data")]
pub struct Drain {
    #[arg(value_name = "NODE", required_unless_present = "selector")]
    nodes: Vec<String>,
    /// Drain the nodes that have these labels
    #[arg(short = 'l', long, value_name = "LABELS", conflicts_with = "nodes")]
    selector: Option<Selector>,
    /// Move only the pods that have these labels
    #[arg(long, value_name = "LABELS")]
    pod_selector: Option<Selector>,
    /// Start the replacements of a Deployment's pods first, and evict only when they are ready
    #[arg(long)]
    surge: bool,
    /// Also remove pods that no controller would replace
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    force: Option<bool>,
    /// Also remove pods that have emptyDir volumes, and lose their data
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    delete_emptydir_data: Option<bool>,
    /// Accepted for kubectl's sake: the pods of DaemonSets always stay
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = ["true"])]
    ignore_daemonsets: Option<String>,
    /// Delete pods instead of evicting them, which ignores disruption budgets
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    disable_eviction: Option<bool>,
    /// Give every pod this grace period; if negative, each has its own
    #[arg(long, value_name = "SECONDS", default_value_t = -1, allow_negative_numbers = true)]
    grace_period: i64,
    /// Stop waiting for a pod this long after its grace period has ended; 0 never does
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    skip_wait_for_delete_timeout: u32,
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
            let options = self.options(&remote).await?;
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

    async fn options(&self, remote: &Remote) -> Result<Options> {
        let (all, _) = remote.list(&Scope::all(NODES)).await?;
        let chosen = all.values().filter(|node| match &self.selector {
            Some(selector) => selector.matches(&node.labels),
            None => self.nodes.iter().any(|name| bare(name) == node.key.name),
        });
        let nodes: BTreeSet<_> = chosen.map(|node| node.key.name.clone()).collect();
        for name in &self.nodes {
            ensure!(nodes.contains(bare(name)), "there is no node {name:?}; `kubectl get nodes` lists them");
        }
        ensure!(!nodes.is_empty(), "no node has the labels that --selector asks for");
        Ok(Options {
            nodes,
            pods: self.pod_selector.clone().unwrap_or_default(),
            force: self.force == Some(true),
            delete_emptydir_data: self.delete_emptydir_data == Some(true),
            disable_eviction: self.disable_eviction == Some(true),
            grace_seconds: Some(self.grace_period).filter(|seconds| *seconds >= 0),
            abandon_after_seconds: Some(self.skip_wait_for_delete_timeout.into()).filter(|seconds| *seconds > 0),
            surge: self.surge,
            deadline: None,
        })
    }
}

/// Takes what `kubectl get nodes -o name` prints, too.
fn bare(name: &str) -> &str {
    name.strip_prefix("node/").unwrap_or(name)
}

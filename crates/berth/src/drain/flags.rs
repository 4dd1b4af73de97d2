//! The flags that a drain and its forecast share, and the nodes that they name.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, ensure};
use berth_api::{Object, Selector};
use berth_drain::Options;

#[derive(clap::Args)]
pub struct Flags {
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
}

impl Flags {
    /// The named nodes need not exist.
    pub fn options<'a>(&self, all_nodes: impl Iterator<Item = &'a Arc<Object>>) -> Result<Options> {
        let labelled = all_nodes.filter(|node| self.selector.as_ref().is_some_and(|it| it.matches(&node.labels)));
        let named = self.nodes.iter().map(|name| bare(name).into());
        let nodes: BTreeSet<_> = labelled.map(|node| node.key.name.clone()).chain(named).collect();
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

/// Takes what `kubectl get -o name` prints, too.
pub fn bare(name: &str) -> &str {
    name.rsplit_once('/').map_or(name, |(_, name)| name)
}

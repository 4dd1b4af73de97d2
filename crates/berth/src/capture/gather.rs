//! `berth gather`: saves a snapshot with the recent logs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result};
use berth_api::resource::PODS;
use berth_api::{JsonExt, Key, Object};
use berth_snapshot::{Folder, Snapshot, printable};
use berth_view::{Node, Readiness};
use futures_util::{StreamExt, stream};
use serde_json::json;

use super::listing::AT_ONCE;
use super::masks::STATUS_LISTS;
use super::{Capture, Logs};
use crate::client::Target;
use crate::output::{note, say};

/// Save a cluster's objects, events and recent logs in a folder, without the values of Secrets
///
/// Works on any Kubernetes cluster, and only reads. `why`, `plan` and `console` take the folder with --from.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth gather incident\n  berth why --from incident")]
pub struct Gather {
    /// A folder that is new or empty
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Save logs only from this namespace, and list in it what you may not list everywhere
    #[arg(short, long)]
    namespace: Option<String>,
    /// Save no logs
    #[arg(long)]
    no_logs: bool,
    /// Print the result in this format
    #[arg(short, long, value_name = "FORMAT", value_parser = ["json"])]
    output: Option<String>,
    #[command(flatten)]
    target: Target,
}

/// A container that has run, and so has a log.
struct Source {
    pod: Key,
    container: String,
    has_restarted: bool,
}

impl Gather {
    pub fn run(self) -> Result<()> {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(self.gather())
    }

    async fn gather(&self) -> Result<()> {
        let cannot_write = || format!("cannot write to {}", self.folder.display());
        Folder::check(&self.folder).with_context(cannot_write)?;
        let capture = Capture::of(self.target.connect().await?, self.namespace.as_deref()).await?;
        let folder = Folder::create(&self.folder).with_context(cannot_write)?;
        folder.save_objects(&capture.snapshot).with_context(cannot_write)?;
        capture.note_gaps();
        let (logs, missed) =
            save_logs(&capture.logs(), self.sources(&capture.snapshot), &folder).await.with_context(cannot_write)?;
        let missed = missed.first_key_value().map(|(pod, why)| {
            format!("the logs of {} pod(s) were not saved; for {}/{}: {why}", missed.len(), pod.namespace, pod.name)
        });
        missed.iter().for_each(|gap| note(format_args!("Note: {}", printable(gap))));

        let Snapshot { objects, gaps, captured, .. } = &capture.snapshot;
        let (folder, objects) = (self.folder.display().to_string(), objects.len());
        if self.output.is_some() {
            let gaps: Vec<_> = gaps.iter().chain(&missed).collect();
            say(format_args!(
                "{:#}",
                json!({"folder": folder, "captured": captured, "objects": objects, "logs": logs, "gaps": gaps})
            ));
        } else {
            say(format_args!("Saved {objects} objects and {logs} logs in {folder}, without the values of Secrets."));
        }
        Ok(())
    }

    fn sources(&self, snapshot: &Snapshot) -> Vec<Source> {
        let pods = match &self.namespace {
            _ if self.no_logs => &[],
            Some(namespace) => snapshot.list(PODS, namespace),
            None => snapshot.all(PODS),
        };
        pods.iter().flat_map(|pod| sources_of(pod, snapshot)).collect()
    }
}

fn sources_of(pod: &Object, snapshot: &Snapshot) -> Vec<Source> {
    let value = pod.content();
    let node = snapshot.get(&Key::node(value["spec"]["nodeName"].text())).and_then(|node| Node::of(node).ok());
    if node.is_some_and(|node| node.readiness == Readiness::Unknown) {
        return Vec::new();
    }
    let statuses = STATUS_LISTS.into_iter().flat_map(|list| value["status"][list].items());
    let sources = statuses.filter_map(|status| {
        let has_restarted = !status["lastState"]["terminated"].is_null();
        let source = Source { pod: pod.key.clone(), container: status["name"].text().into(), has_restarted };
        (has_restarted || status["state"]["waiting"].is_null()).then_some(source)
    });
    sources.collect()
}

/// Gives the number of logs saved, and the pods whose logs could not be had.
async fn save_logs(logs: &Logs, sources: Vec<Source>, folder: &Folder) -> Result<(usize, BTreeMap<Key, String>)> {
    let fetch = |source: Source| async move {
        (logs.read_runs(&source.pod, &source.container, source.has_restarted).await, source)
    };
    let mut fetched = stream::iter(sources).map(fetch).buffer_unordered(2 * AT_ONCE);
    let (mut saved, mut missed) = (BTreeSet::new(), BTreeMap::new());
    while let Some((log, Source { pod, container, .. })) = fetched.next().await {
        match log {
            Err(problem) => drop(missed.insert(pod, problem)),
            Ok(log) if log.current.is_empty() && log.previous.is_empty() => {}
            Ok(log) if saved.insert((pod.clone(), container.clone())) => folder.save_log(&pod, &container, &log)?,
            Ok(_) => {}
        }
    }
    Ok((saved.len(), missed))
}

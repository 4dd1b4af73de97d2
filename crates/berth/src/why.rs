//! `berth why`: loads a snapshot, asks it, and adds the logs that the answer points to.

use std::process::ExitCode;

use anyhow::{Result, anyhow};
use berth_api::Key;
use berth_explain::{Explainer, Finding};
use berth_snapshot::printable;

use crate::capture::{self, Capture};
use crate::output::say;

/// Each costs a request to a node.
const MAX_LOGS: usize = 10;

/// Say why an object waits or fails, down to the root cause, and what would fix it
///
/// Works on any Kubernetes cluster, and changes nothing. Without an object it lists all that is wrong, by cause. Exits
/// with 0 whenever it could answer.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  berth why deployment/web -n shop\n  berth why node/worker-1 --from must-gather/\n  berth why"
)]
pub struct Why {
    /// The object, as kubectl names it: `pod/web-0` or `pod web-0`
    #[arg(value_name = "KIND/NAME", num_args = 0..=2)]
    object: Vec<String>,
    /// The object's namespace; without an object, look only there
    #[arg(short, long)]
    namespace: Option<String>,
    /// Accepted for kubectl's sake: without an object or -n, all namespaces are covered
    #[arg(short = 'A', long, conflicts_with_all = ["namespace", "object"])]
    all_namespaces: bool,
    /// Print the answer in this format
    #[arg(short, long, value_name = "FORMAT", value_parser = ["json"])]
    output: Option<String>,
    #[command(flatten)]
    source: capture::Args,
}

impl Why {
    pub fn run(self) -> Result<ExitCode> {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let capture = self.source.load(self.namespace.as_deref()).await?;
            let text =
                if self.object.is_empty() { self.survey(&capture).await? } else { self.answer(&capture).await? };
            say(text);
            // Freeing a large cluster takes longer than answering about it.
            std::mem::forget(capture);
            Ok(ExitCode::SUCCESS)
        })
    }

    async fn answer(&self, capture: &Capture) -> Result<String> {
        capture.note_gaps();
        let key = find(capture, &self.object.join("/"))?;
        let mut answer = explainer(capture).why(&key).ok_or_else(|| anyhow!("there is no {key}"))?;
        quote_logs(capture, answer.findings.iter_mut()).await;
        Ok(if self.output.is_some() { serde_json::to_string_pretty(&answer)? } else { answer.to_string() })
    }

    async fn survey(&self, capture: &Capture) -> Result<String> {
        capture.note_gaps();
        let snapshot = &capture.snapshot;
        // Nothing is wrong in a namespace whose name was mistyped.
        if let Some(name) =
            self.namespace.as_ref().filter(|name| snapshot.objects.iter().all(|it| it.key.namespace != **name))
        {
            find(capture, &format!("namespace/{name}"))?;
        }
        let mut survey = explainer(capture).survey(self.namespace.as_deref());
        if self.output.is_none() {
            return Ok(survey.to_string());
        }
        quote_logs(capture, survey.groups.iter_mut().flat_map(|group| &mut group.problems).map(|it| &mut it.finding))
            .await;
        Ok(serde_json::to_string_pretty(&survey)?)
    }
}

/// It lasts until the process ends, which is sooner than it could be freed.
fn explainer(capture: &Capture) -> &'static Explainer {
    Box::leak(Box::new(Explainer::new(&capture.snapshot)))
}

fn find(capture: &Capture, target: &str) -> Result<Key> {
    let object = capture.snapshot.find(target, &capture.namespace).map_err(|problem| anyhow!(printable(&problem)))?;
    Ok(object.key.clone())
}

/// A log that cannot be had is left out: the fix gives the command that shows why.
async fn quote_logs(capture: &Capture, findings: impl Iterator<Item = &mut Finding>) {
    let logs = &capture.logs();
    let quote = async |finding: &mut Finding| {
        let Some((pod, container)) = finding.log.clone() else { return };
        if let Ok(Ok(log)) = tokio::time::timeout(std::time::Duration::from_secs(3), logs.read(&pod, &container)).await
        {
            finding.quote(&log);
        }
    };
    futures_util::future::join_all(findings.filter(|it| it.log.is_some()).take(MAX_LOGS).map(quote)).await;
}

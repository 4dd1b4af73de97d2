//! `berth plan`: its flags, and the operation that they name.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use berth_api::resource::NODES;
use berth_plan::{Manifests, Operation};
use berth_snapshot::printable;

use crate::capture::{self, Capture};
use crate::drain;
use crate::output::say;

/// Forecast an operation, and change nothing
///
/// Works on any Kubernetes cluster. Exits with 0 if it would finish and leave no pod Pending, and otherwise with 3.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth plan drain worker-3 && berth drain worker-3")]
pub struct Plan {
    #[command(subcommand)]
    subject: Subject,
}

#[derive(clap::Subcommand)]
enum Subject {
    /// Forecast a drain of nodes
    #[command(after_help = "Example:\n  berth plan drain worker-3 --delete-emptydir-data")]
    Drain {
        #[command(flatten)]
        flags: drain::Flags,
        #[command(flatten)]
        common: Common,
    },
    /// Forecast the sudden loss of every node in a zone
    #[command(after_help = "Example:\n  berth plan zone-loss eu-west-1a --from must-gather/")]
    ZoneLoss {
        zone: String,
        #[command(flatten)]
        common: Common,
    },
    /// Forecast what `kubectl apply` would set off
    #[command(after_help = "Example:\n  helm template shop ./chart | berth plan apply -f - -n shop")]
    Apply {
        /// A file or folder of manifests, or - for standard input
        #[arg(short, long, value_name = "FILE", required = true)]
        filename: Vec<PathBuf>,
        #[command(flatten)]
        common: Common,
    },
    /// Forecast the roll-out that is under way in a MachineConfigPool, or else the next one
    #[command(after_help = "Example:\n  berth plan rollout worker")]
    Rollout {
        pool: String,
        #[command(flatten)]
        common: Common,
    },
}

#[derive(clap::Args)]
struct Common {
    /// Try this many orders and ties, in place of as many as are quick
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(berth_plan::FEWEST_RUNS as i64..))]
    runs: Option<u16>,
    /// For manifests that name none, and to list in if not all may be listed
    #[arg(short, long)]
    namespace: Option<String>,
    /// Print the forecast in this format
    #[arg(short, long, value_name = "FORMAT", value_parser = ["json"])]
    output: Option<String>,
    #[command(flatten)]
    source: capture::Args,
}

impl Plan {
    pub fn run(self) -> Result<ExitCode> {
        let (Subject::Drain { common, .. }
        | Subject::ZoneLoss { common, .. }
        | Subject::Apply { common, .. }
        | Subject::Rollout { common, .. }) = &self.subject;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let capture = runtime.block_on(common.source.load(common.namespace.as_deref()))?;
        capture.note_gaps();
        let operation = self.subject.operation(&capture)?;
        let forecast = berth_plan::forecast_in(&capture.snapshot, &operation, common.runs.map(usize::from));
        let forecast = forecast.map_err(|error| anyhow!(printable(&error.to_string())))?;
        match common.output {
            Some(_) => say(serde_json::to_string_pretty(&forecast)?),
            None => say(&forecast),
        }
        // Freeing a large snapshot takes a noticeable time.
        std::mem::forget(capture);
        Ok(ExitCode::from(if forecast.is_clear() { 0 } else { 3 }))
    }
}

impl Subject {
    fn operation(&self, capture: &Capture) -> Result<Operation> {
        Ok(match self {
            Self::Drain { flags, .. } => Operation::Drain(flags.options(capture.snapshot.all(NODES).iter())?),
            Self::ZoneLoss { zone, .. } => Operation::ZoneLoss(zone.into()),
            Self::Rollout { pool, .. } => Operation::Rollout(drain::bare(pool).into()),
            Self::Apply { filename, .. } => {
                for path in filename.iter().filter(|path| path.as_os_str() != "-") {
                    path.metadata().map_err(|error| anyhow!("cannot read {}: {error}", path.display()))?;
                }
                let objects = berth_snapshot::manifests(filename);
                ensure!(!objects.is_empty(), "there is no object to apply");
                Operation::Apply(Manifests { objects, namespace: capture.namespace.clone() })
            }
        })
    }
}

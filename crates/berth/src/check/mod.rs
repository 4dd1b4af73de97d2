//! `berth check`: its flags, and the loop that runs the scenarios.

mod bystanders;
mod fleet;
mod junit;
mod outcome;
mod pods;
mod report;
mod scenarios;
mod stage;
mod tidy;

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use berth_api::{check_name, hashed_suffix};
use clap::value_parser;
use tokio::time::Instant;

use crate::client::Target;
use crate::output::{note, say};
use crate::up::{Interrupts, killed_by};
use outcome::{Outcome, Stop};
use report::Report;
use scenarios::Scenario;
use stage::{Settings, Stage};

/// Try a cluster for five well-known failures, in a namespace of its own
///
/// Works on any Kubernetes cluster, and cleans up after itself. Exits with 1 if a scenario fails.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth check --repeat 10 --junit report.xml")]
pub struct Check {
    /// Run only these
    #[arg(value_name = "SCENARIO")]
    scenarios: Vec<Scenario>,
    /// Also run the scenarios that cordon or taint a node. The taint evicts that node's other pods, within their budgets
    #[arg(long)]
    disruptive: bool,
    /// Run each scenario N times, and give its pass rate
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    repeat: u32,
    /// Also write a JUnit report to this file
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// An image with `sh` and `sleep` for the pods; by default one that the nodes have, or else busybox
    #[arg(long, value_name = "IMAGE")]
    image: Option<String>,
    /// How long to wait for pods to be placed and to start
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = parse_wait)]
    timeout: Duration,
    /// How late a pod may go
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = parse_wait)]
    slack: Duration,
    /// The name of the namespace to create, in place of a random one. It must not exist
    #[arg(short, long, value_parser = parse_namespace)]
    namespace: Option<String>,
    /// Print the result in this format
    #[arg(short, long, value_name = "FORMAT", value_parser = ["json"])]
    output: Option<String>,
    #[command(flatten)]
    target: Target,
}

fn parse_wait(text: &str) -> Result<Duration, String> {
    let wait = crate::duration::parse(text)?;
    if wait > Duration::from_secs(24 * 3600) { Err("expected at most 24h".into()) } else { Ok(wait) }
}

fn parse_namespace(text: &str) -> Result<String, &'static str> {
    check_name(text).map(|()| text.into())
}

impl Check {
    pub fn run(self) -> Result<ExitCode> {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(self.check())
    }

    async fn check(&self) -> Result<ExitCode> {
        let seed = format!("{} {}", crate::real_clock().now().millis(), std::process::id());
        let settings = Settings {
            namespace: self.namespace.clone().unwrap_or_else(|| format!("berth-check-{}", hashed_suffix(seed, 5))),
            image: self.image.clone(),
            disruptive: self.disruptive,
            timeout: self.timeout,
            slack: self.slack,
        };
        let stage = Stage::new(self.target.connect().await?, settings).await?;
        let cannot_write = |path: &PathBuf| format!("cannot write {}", path.display());
        let open = |path| File::create(path).map(|file| (file, path)).with_context(|| cannot_write(path));
        let junit = self.junit.as_ref().map(open).transpose()?;

        let mut interrupts = Interrupts::new(true)?;
        stage.open().await?;
        note(format_args!("Checking in namespace {}, with the image {}", stage.namespace, stage.pods.image));
        let mut report = Report::new(&stage, self.chosen());
        let signal = tokio::select! {
            () = self.play(&stage, &mut report) => None,
            signal = interrupts.next() => Some(signal.as_raw()),
        };
        if signal.is_some() {
            note("Interrupted; cleaning up");
        }
        let closed = stage.close(&mut interrupts).await;

        report.interrupted = signal.is_some();
        say(if self.output.is_some() { format!("{:#}", report.document()) } else { report.to_string() });
        let write = |(mut file, path): (File, _)| {
            file.write_all(junit::document(&report).as_bytes()).with_context(|| cannot_write(path))
        };
        let written = junit.map_or(Ok(()), write);
        closed.map_err(|left| anyhow!("the clean-up is unfinished: {}", left.join("; "))).and(written)?;
        Ok(signal.map_or(if report.has_failures() { ExitCode::FAILURE } else { ExitCode::SUCCESS }, killed_by))
    }

    fn chosen(&self) -> Vec<Scenario> {
        let all = <Scenario as clap::ValueEnum>::value_variants().iter().copied();
        all.filter(|scenario| self.scenarios.is_empty() || self.scenarios.contains(scenario)).collect()
    }

    async fn play(&self, stage: &Stage, report: &mut Report) {
        for (round, scenario) in
            (1..=self.repeat).flat_map(|round| self.chosen().into_iter().map(move |it| (round, it)))
        {
            let start = Instant::now();
            let result = scenario.play(stage, round).await;
            let took = start.elapsed();
            let outcome = match result {
                Ok(message) => Outcome::Passed { message },
                Err(Stop::Skip(message)) => Outcome::Skipped { message },
                Err(Stop::Fail(failure)) => failure.explain(stage).await,
            };
            report.add(scenario, outcome, took);
            stage.clear().await;
        }
    }
}

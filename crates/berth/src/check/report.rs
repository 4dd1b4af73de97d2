//! The results of a check, as text and as JSON.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use berth_snapshot::printable;
use serde::Serialize;
use serde_json::{Value, json};

use super::outcome::Outcome;
use super::scenarios::Scenario;
use super::stage::Stage;
use crate::output::{note, table};

pub struct Report {
    namespace: String,
    image: String,
    pub interrupted: bool,
    pub runs: BTreeMap<Scenario, Vec<Run>>,
}

#[derive(Serialize)]
pub struct Run {
    #[serde(flatten)]
    pub outcome: Outcome,
    pub seconds: f64,
}

#[derive(Default)]
pub struct Tally {
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
}

/// The failures that have one cause. The message and the explanation are those of the first.
#[derive(Serialize)]
struct Group<'a> {
    cause: &'a str,
    count: usize,
    scenarios: BTreeSet<String>,
    message: &'a str,
    why: Option<&'a str>,
}

impl Tally {
    pub fn of<'a>(runs: impl IntoIterator<Item = &'a Run>) -> Self {
        let mut tally = Self::default();
        for run in runs {
            *match run.outcome {
                Outcome::Passed { .. } => &mut tally.passed,
                Outcome::Failed { .. } => &mut tally.failed,
                Outcome::Skipped { .. } => &mut tally.skipped,
            } += 1;
        }
        tally
    }

    /// Of the runs that were not skipped.
    fn pass_rate(&self) -> Option<f64> {
        let ran = self.passed + self.failed;
        (ran > 0).then(|| self.passed as f64 / ran as f64)
    }
}

impl Report {
    pub fn new(stage: &Stage, scenarios: Vec<Scenario>) -> Self {
        let runs = scenarios.into_iter().map(|scenario| (scenario, Vec::new())).collect();
        Self { namespace: stage.namespace.clone(), image: stage.pods.image.clone(), interrupted: false, runs }
    }

    /// Also shows it as progress.
    pub fn add(&mut self, scenario: Scenario, outcome: Outcome, took: Duration) {
        let word = match outcome {
            Outcome::Passed { .. } => "passed",
            Outcome::Failed { .. } => "FAILED",
            Outcome::Skipped { .. } => "was skipped",
        };
        let runs = self.runs.entry(scenario).or_default();
        let is_repeated_skip =
            word == "was skipped" && runs.last().is_some_and(|last| last.outcome.message() == outcome.message());
        if !is_repeated_skip {
            note(format_args!("  {scenario} {word}: {}", printable(outcome.message())));
        }
        runs.push(Run { outcome, seconds: took.as_millis() as f64 / 1000.0 });
    }

    pub fn has_failures(&self) -> bool {
        Tally::of(self.runs.values().flatten()).failed > 0
    }

    /// The commonest first.
    fn groups(&self) -> Vec<Group<'_>> {
        let mut groups = BTreeMap::new();
        for (scenario, run) in self.runs.iter().flat_map(|(scenario, runs)| runs.iter().map(move |run| (scenario, run)))
        {
            let Outcome::Failed { message, cause, why } = &run.outcome else { continue };
            let first = Group { cause, count: 0, scenarios: BTreeSet::new(), message, why: why.as_deref() };
            let group = groups.entry(cause).or_insert(first);
            group.count += 1;
            group.scenarios.insert(scenario.to_string());
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by_key(|group| Reverse(group.count));
        groups
    }

    pub fn document(&self) -> Value {
        let scenario = |(scenario, runs): (&Scenario, &Vec<Run>)| {
            let tally = Tally::of(runs);
            json!({
                "name": scenario.to_string(), "promise": scenario.promise(), "passRate": tally.pass_rate(),
                "passed": tally.passed, "failed": tally.failed, "skipped": tally.skipped, "runs": runs,
            })
        };
        json!({
            "namespace": self.namespace, "image": self.image, "interrupted": self.interrupted,
            "scenarios": self.runs.iter().map(scenario).collect::<Value>(), "causes": self.groups(),
        })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |(scenario, runs): (&Scenario, &Vec<Run>)| {
            let tally @ Tally { passed, failed, skipped } = Tally::of(runs);
            let skip = runs.iter().find(|run| matches!(run.outcome, Outcome::Skipped { .. }));
            let skip = skip.map(|run| printable(run.outcome.message())).unwrap_or_default();
            let result = match tally.pass_rate().map(|rate| (rate * 100.0).floor()) {
                None if skipped == 0 => "not run".into(),
                None => format!("skipped: {skip}"),
                Some(_) if runs.len() == 1 => (if passed == 1 { "passed" } else { "FAILED" }).into(),
                Some(rate) if skipped == 0 => format!("passed {passed} of {} ({rate}%)", passed + failed),
                Some(rate) => {
                    format!("passed {passed} of {} ({rate}%), and {skipped} skipped: {skip}", passed + failed)
                }
            };
            [scenario.to_string(), result]
        };
        f.write_str(&table(&self.runs.iter().map(row).collect::<Vec<_>>()))?;
        for Group { cause, count, scenarios, message, why } in self.groups() {
            let (plural, scenarios) = (if count == 1 { "" } else { "s" }, Vec::from_iter(scenarios).join(", "));
            write!(f, "\n\n{cause}: {count} failure{plural} of {scenarios}\n  {}", printable(message))?;
            why.iter()
                .flat_map(|why| why.lines())
                .try_for_each(|line| write!(f, "{}", format!("\n  {line}").trim_end_matches(' ')))?;
        }
        Ok(())
    }
}

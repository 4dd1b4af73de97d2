//! Forecasts of drains and other operations, from a snapshot. `docs/plan.md` is the manual.
//!
//! The operation is carried out several times on forks of the snapshot, by the real registry, driver, scheduler and
//! controllers. The runs differ in what no snapshot can tell: order, ties and pace. What they agree on is the verdict.

mod base;
mod forecast;
mod gaps;
mod operations;
mod reading;
mod stage;
#[cfg(test)]
mod tests;
mod text;
mod unknowns;
mod verdict;
mod workload;

use std::sync::Arc;
use std::thread;

pub use berth_drain::Options as DrainOptions;
use berth_snapshot::Snapshot;

use base::Base;
pub use forecast::*;
pub use operations::{Manifests, Operation};
use reading::Run;
use stage::{Luck, Stage};

/// The slowest, the fastest, and one in which doubts turn out badly.
pub const FEWEST_RUNS: usize = 3;
const MOST_RUNS: usize = 32;
/// Runs stop once they have cost this much, in objects loaded. Counting work, not time, keeps the answer repeatable.
const WORK: usize = 150_000;
const WORK_OF_A_WRITE: usize = 25;
/// Each holds a fork in memory.
const MOST_THREADS: usize = 4;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the snapshot has no {0}, so nothing can be forecast")]
    NotCaptured(&'static str),
    #[error("there is no {what} {name:?}; {hint}")]
    NotFound { what: &'static str, name: String, hint: String },
}

/// Makes as many runs as are quick.
pub fn forecast(snapshot: &Snapshot, operation: &Operation) -> Result<Forecast, Error> {
    forecast_in(snapshot, operation, None)
}

/// Makes this many runs, but never fewer than `FEWEST_RUNS`.
pub fn forecast_in(snapshot: &Snapshot, operation: &Operation, runs: Option<usize>) -> Result<Forecast, Error> {
    operation.check(snapshot)?;
    let base = Arc::new(Base::new(snapshot, operation));
    let play = |number| {
        let mut stage = Stage::new(base.clone(), Luck::of_run(number));
        let ending = operation.perform(&mut stage);
        Run::read(&stage, operation, ending)
    };
    let first = play(0);
    let affordable = (WORK / (base.objects.len() + WORK_OF_A_WRITE * first.writes).max(1)).min(MOST_RUNS);
    let numbers: Vec<_> = (1..runs.unwrap_or(affordable).max(FEWEST_RUNS)).collect();
    let others = side_by_side(&numbers, &play);
    Ok(verdict::weigh(&base, operation, first, others))
}

fn side_by_side(numbers: &[usize], play: &(impl Fn(usize) -> Run + Sync)) -> Vec<Run> {
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    let play_all = |numbers: &[usize]| numbers.iter().copied().map(play).collect::<Vec<_>>();
    thread::scope(|scope| {
        let shares = numbers.chunks(numbers.len().div_ceil(threads));
        let workers: Vec<_> =
            shares.map(|it| (it, thread::Builder::new().spawn_scoped(scope, move || play_all(it)))).collect();
        let outcomes = workers.into_iter().map(|(share, worker)| match worker {
            Ok(worker) => worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            Err(_) => play_all(share),
        });
        outcomes.flatten().collect()
    })
}

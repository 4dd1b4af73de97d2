//! berth's promises, each as a story that is told once for every seed.

mod anti_affinity;
mod autoscaler;
mod cron_job;
mod daemon_set;
mod drain;
mod evenness;
mod job;
mod machines;
mod namespace;
mod pools;
mod props;
mod replay;
mod stateful_set;
mod taints;
mod turmoil;
mod upgrade;

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

use crate::{Report, Setup, Verdict, World, simulate};

const DEFAULT_SEEDS: u64 = 200;
/// For the long story, and for the scenarios of single controllers, of which there are many.
const FEW_SEEDS: u64 = 25;
const MAX_FAILURES: usize = 5;
/// For scenarios that lose no node.
const LONG_GRACE: Duration = Duration::from_secs(3600);
const SHORT_GRACE: Duration = Duration::from_secs(40);
/// What a few writes take in calm weather.
const SLACK_MILLIS: i64 = 300;

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{variable} must be a number")))
}

/// Every story ends with healing, convergence and silence.
fn tell(seed: u64, node_grace: Duration, story: &impl AsyncFn(&mut World) -> Verdict) -> Report {
    let whole = async |world: &mut World| {
        story(world).await?;
        world.heal().await
    };
    simulate(Setup::new(seed, node_grace), whole).unwrap()
}

fn holds_for_every_seed(node_grace: Duration, story: impl AsyncFn(&mut World) -> Verdict + Sync) {
    holds_for_seeds(DEFAULT_SEEDS, node_grace, story);
}

/// Runs that many seeds or `BERTH_SEEDS` on all cores, or just `BERTH_SEED` with its timeline.
fn holds_for_seeds(seeds: u64, node_grace: Duration, story: impl AsyncFn(&mut World) -> Verdict + Sync) {
    if let Some(seed) = number("BERTH_SEED") {
        let report = tell(seed, node_grace, &story);
        println!("{}", report.timeline);
        return report.verdict.unwrap();
    }
    let (count, next) = (number("BERTH_SEEDS").unwrap_or(seeds), AtomicU64::new(0));
    let failures = Mutex::new(Vec::new());
    let work = || {
        let seeds = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for seed in seeds.take_while(|seed| *seed < count && failures.lock().len() < MAX_FAILURES) {
            if let Err(why) = tell(seed, node_grace, &story).verdict {
                failures.lock().push(format!("BERTH_SEED={seed}: {why}"));
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    let failures = failures.into_inner();
    assert!(failures.is_empty(), "set one of these to see its timeline:\n{}", failures.join("\n"));
}

//! The real registry, driver, scheduler, controllers and node agents on one thread and a virtual clock, under faults.
//! Everything follows from a seed. `docs/simulator.md` is the manual.

mod cloud;
mod demand;
mod faults;
mod host;
mod invariants;
mod link;
mod process;
#[cfg(test)]
mod scenarios;
mod server;
mod stage;
mod timeline;
mod world;

use std::time::Duration;

use berth_api::{Draft, Time};

pub use cloud::{CLOUD, Cloud};
pub use faults::{Fault, Weather};
pub use timeline::Timeline;
pub use world::World;

/// What went wrong, if anything did.
pub type Verdict<T = ()> = Result<T, String>;

pub struct Setup {
    pub seed: u64,
    pub start: Time,
    /// Nodes beat four times in this period. Where none is to be lost, a long one saves most of a run's writes.
    pub node_grace: Duration,
    /// Stored as they are, without admission, before anything starts.
    pub objects: Vec<Draft>,
}

impl Setup {
    /// An empty cluster. It starts anywhere within a second, since timestamps are rounded to whole ones.
    pub fn new(seed: u64, node_grace: Duration) -> Self {
        let start = Time::from_millis(1_800_000_000_000 + (seed.wrapping_mul(379) % 1000) as i64);
        Self { seed, start, node_grace, objects: Vec::new() }
    }
}

pub struct Report {
    pub verdict: Verdict,
    pub timeline: Timeline,
}

/// Runs until the scenario returns or an invariant breaks. It must not be called from inside a tokio runtime.
pub fn simulate(setup: Setup, scenario: impl AsyncFnOnce(&mut World) -> Verdict) -> std::io::Result<Report> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
    Ok(runtime.block_on(async {
        let stage = stage::Stage::new(&setup);
        let verdict = tokio::select! {
            biased;
            breach = stage.breach() => Err(breach),
            verdict = async { scenario(&mut World::start(stage.clone(), setup).await?).await } => verdict,
        };
        Report { verdict, timeline: stage.timeline.lock().clone() }
    }))
}

pub fn ensure(holds: bool, otherwise: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise()) }
}

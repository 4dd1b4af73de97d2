//! Feeds a `Driver` with changes and time, and carries out its jobs, many at once.

use std::sync::Arc;
use std::time::Duration;

use berth_api::{Change, Client, Clock, Notice, Reason};
use berth_view::Step;
use futures_util::{StreamExt, stream};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::{Driver, Job, Outcome, Ticket};

/// Enough to fill the store's batches, and few enough that a client's write does not queue long behind them.
const MAX_WRITES_IN_FLIGHT: usize = 512;
const MAX_WRITES_OF_ONE_JOB: usize = 64;
const CHANGES_AT_ONCE: usize = 256;
/// Timers ignore steps of the wall clock, so a long sleep is checked against it now and then.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

enum Progress {
    Written(Ticket, Outcome),
    /// Its Events are recorded too, so this many places are free again.
    Over(usize),
}

/// Runs until the feed ends.
pub async fn run(mut driver: Driver, mut feed: UnboundedReceiver<Change>, client: Arc<dyn Client>, clock: Clock) {
    let (reporter, mut reports) = unbounded_channel();
    let (mut changes, mut progress, mut in_flight) = (Vec::new(), Vec::new(), 0);
    loop {
        while in_flight < MAX_WRITES_IN_FLIGHT
            && let Some(job) = driver.next_job(clock.now())
        {
            let places = job.steps.len().clamp(1, MAX_WRITES_OF_ONE_JOB);
            in_flight += places;
            tokio::spawn(carry_out(job, places, client.clone(), clock.clone(), reporter.clone()));
        }
        let wake = driver.next_wake().filter(|_| in_flight < MAX_WRITES_IN_FLIGHT);
        let pause = wake.map_or(LONGEST_SLEEP, |time| time.since(clock.now()).min(LONGEST_SLEEP));
        tokio::select! {
            // A fixed order lets a simulation replay. Reports cannot starve the feed, since only jobs cause them.
            biased;
            _ = reports.recv_many(&mut progress, usize::MAX) => {}
            count = feed.recv_many(&mut changes, CHANGES_AT_ONCE) => if count == 0 { return },
            () = tokio::time::sleep(pause) => {}
        }
        changes.drain(..).for_each(|change| driver.observe(change));
        for report in progress.drain(..) {
            match report {
                Progress::Written(ticket, outcome) => driver.finish(ticket, outcome, clock.now()),
                Progress::Over(places) => in_flight -= places,
            }
        }
    }
}

async fn carry_out(
    job: Job,
    places: usize,
    client: Arc<dyn Client>,
    clock: Clock,
    reporter: UnboundedSender<Progress>,
) {
    let Job { ticket, component, steps, mut notices } = job;
    let client = client.as_ref();
    let write = async |Step { write, notice }| (write.key.clone(), client.write(write).await, notice);
    let mut results = stream::iter(steps).map(write).buffer_unordered(places);
    let mut outcome = Outcome::default();
    while let Some((key, result, notice)) = results.next().await {
        match result {
            Ok(written) => {
                outcome.revision = outcome.revision.max(written.revision);
                notices.extend(notice);
            }
            Err(status) if status.is_race() || status.has_cause("NamespaceTerminating") => {
                outcome.error.get_or_insert(Reason::Conflict.because(status.message));
            }
            Err(status) => {
                tracing::warn!("{component} cannot write {key}: {status}");
                outcome.error = Some(status);
            }
        }
    }
    // A failed write may have landed, or lost to one that the view lacks. Either way, catch up before deciding again.
    if outcome.error.is_some() {
        outcome.revision = client.revision().await.unwrap_or(outcome.revision);
    }
    drop(reporter.send(Progress::Written(ticket, outcome)));
    let record = async |notice: Notice| drop(notice.record(client, component, clock.now()).await);
    stream::iter(notices).for_each_concurrent(places, record).await;
    drop(reporter.send(Progress::Over(places)));
}

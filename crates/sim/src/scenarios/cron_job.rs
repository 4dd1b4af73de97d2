//! A CronJob runs each slot on time and at most once, even if its Jobs vanish as soon as they end.

use berth_api::resource::{CRON_JOBS, JOBS};
use berth_api::{JsonExt, Key, Time};
use serde_json::json;

use super::props::*;
use super::{FEW_SEEDS, LONG_GRACE, SLACK_MILLIS, holds_for_seeds};
use crate::{Verdict, World, ensure};

const SLOTS: i64 = 3;

async fn story(world: &mut World) -> Verdict {
    cluster(world, 1, 1..=1).await?;
    let policy = world.rng.choice(["Allow", "Forbid", "Replace"]).unwrap_or_default();
    let run_millis = world.rng.choice([0, 0, 70_000]).unwrap_or_default();
    let mut job = Template::new("report").exits(run_millis, 0).job();
    job["spec"].set("ttlSecondsAfterFinished", world.rng.bool().then_some(0));
    let spec = json!({
        "schedule": "* * * * *", "concurrencyPolicy": policy, "successfulJobsHistoryLimit": world.rng.i64(0..=1),
        "jobTemplate": job,
    });
    let key = Key::new(CRON_JOBS, "default", "report");
    world.create(&key, json!({"spec": spec})).await?;
    let first = world.store().get(&key).map_or(0, |it| it.created.millis()) / 60_000 + 1;
    sleep_millis((first + SLOTS) * 60_000 - 5000 - world.now().millis()).await;
    world.patch(&key, json!({"spec": {"suspend": true}})).await?;
    world.converge().await?;

    let (timeline, mut slots, mut active) = (world.timeline(), Vec::new(), Vec::new());
    for (time, change) in timeline.changes().filter(|(_, change)| change.object.key.resource == JOBS) {
        let job = &change.object;
        if change.previous.is_none() {
            let minute: i64 = job.key.name.trim_start_matches("report-").parse().unwrap_or(0);
            let slot = Time::from_millis(minute * 60_000);
            ensure(slots.last() < Some(&minute), || format!("{} ran again, or out of order", job.key))?;
            ensure(policy == "Allow" || active.is_empty(), || format!("{} ran beside another", job.key))?;
            let due = slot.plus_millis(SLACK_MILLIS + timeline.excuse_millis(slot, time));
            let may_wait = policy == "Forbid" && run_millis > 0;
            ensure(time >= slot && (may_wait || time <= due), || format!("{} did not start on time", job.key))?;
            slots.push(minute);
            active.push(job.uid.clone());
        } else if change.removed || job.value()["status"]["completionTime"].is_string() {
            active.retain(|uid| *uid != job.uid);
        }
    }
    let fewest = if policy == "Forbid" && run_millis > 0 { 2 } else { SLOTS };
    ensure(slots.len() as i64 >= fewest, || format!("only the slots {slots:?} ran"))
}

#[test]
fn a_cron_job_runs_each_slot_once() {
    holds_for_seeds(FEW_SEEDS, LONG_GRACE, story);
}

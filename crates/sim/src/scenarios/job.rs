//! A Job counts each pod once, though finished pods are deleted under it, and pauses after failures.

use std::collections::BTreeMap;

use berth_api::resource::{JOBS, PODS};
use berth_api::{JsonExt, Key, Time, find_condition};

use super::props::*;
use super::{FEW_SEEDS, LONG_GRACE, holds_for_seeds};
use crate::{Verdict, World, ensure};

async fn story(world: &mut World) -> Verdict {
    cluster(world, 1, 1..=1).await?;
    let (fails, is_indexed, parallelism) = (world.rng.u8(..3) == 0, world.rng.bool(), world.rng.i64(1..=3));
    let (key, completions) = (Key::new(JOBS, "default", "sum"), if fails { 2 } else { 4 });
    let mut job = Template::new("sum").exits(world.rng.i64(0..=2000), fails.into()).job();
    let spec = &mut job["spec"];
    spec.set("completions", completions);
    spec.set("parallelism", if fails { 1 } else { parallelism });
    spec.set("completionMode", if is_indexed { "Indexed" } else { "NonIndexed" });
    if is_indexed {
        spec.set("backoffLimitPerIndex", 1)
    } else {
        spec.set("backoffLimit", 2)
    }
    world.create(&key, job).await?;

    let has_ended = || {
        let status = world.value(&key)["status"].take();
        find_condition(&status, if fails { "Failed" } else { "Complete" })["status"] == "True"
    };
    let deadline = world.now().plus_seconds(900);
    while !has_ended() && world.now() < deadline {
        for pod in world.list(PODS).into_iter().filter(|pod| !pod.is_deleting()) {
            if matches!(pod.value()["status"]["phase"].text(), "Succeeded" | "Failed") && pod.revision % 2 == 0 {
                world.delete(&pod.key).await?;
            }
        }
        sleep_millis(500).await;
    }
    world.converge().await?;

    let (status, runs) = (world.value(&key)["status"].take(), check_runs(world, parallelism, fails && !is_indexed)?);
    let expected = match (fails, is_indexed) {
        (false, _) => [completions, 0],
        (true, false) => [0, 3],
        (true, true) => [0, 2 * completions],
    };
    let is_exact = [status["succeeded"].int(), status["failed"].int()] == expected && runs == expected[0] + expected[1];
    ensure(has_ended() && is_exact, || format!("{runs} pods ran, where {expected:?} should have: {status}"))
}

/// Returns how many pods there were.
fn check_runs(world: &World, parallelism: i64, pauses: bool) -> Verdict<i64> {
    let (timeline, mut running, mut runs, mut ended) = (world.timeline(), BTreeMap::new(), 0, Time::default());
    for (time, change) in timeline.changes().filter(|(_, change)| change.object.key.resource == PODS) {
        let (pod, value) = (&change.object, change.object.value());
        if change.previous.is_none() {
            let index = pod.labels.get("batch.kubernetes.io/job-completion-index").cloned();
            ensure(index.is_none() || running.values().all(|other| *other != index), || {
                format!("{} is a twin", pod.key)
            })?;
            ensure(!pauses || time >= ended.plus_seconds(10), || format!("{} came without a pause", pod.key))?;
            running.insert(pod.uid.clone(), index);
            runs += 1;
        } else if let Some(exit) =
            Time::of(&value["status"]["containerStatuses"][0]["state"]["terminated"]["finishedAt"])
        {
            running.remove(&pod.uid);
            // A restart forgets the pause after a pod that has been deleted.
            ended = if change.removed { Time::default() } else { exit };
        }
        ensure(running.len() as i64 <= parallelism, || format!("{} pods ran at once", running.len()))?;
    }
    Ok(runs)
}

#[test]
fn a_job_counts_exactly() {
    holds_for_seeds(FEW_SEEDS, LONG_GRACE, story);
}

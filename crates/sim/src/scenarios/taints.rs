//! NoExecute taints evict each pod when its toleration ends: not before, not later, and not once they are lifted.

use std::ops::Range;

use berth_api::{JsonExt, Key, Time};
use serde_json::{Value, json};

use super::props::*;
use super::{LONG_GRACE, SLACK_MILLIS, holds_for_every_seed};
use crate::{Verdict, World, ensure};

/// A taint's time is stored in whole seconds, and rounded up.
const ROUNDING_MILLIS: i64 = 1000;

#[derive(Clone, Copy, Debug)]
enum Tolerance {
    None,
    Seconds(i64),
    Unlimited,
}

impl Tolerance {
    fn toleration(self, taint: usize) -> Option<Value> {
        let mut toleration = json!({"key": format!("taint-{taint}"), "operator": "Exists", "effect": "NoExecute"});
        match self {
            Self::None => return None,
            Self::Seconds(seconds) => toleration.set("tolerationSeconds", seconds),
            Self::Unlimited => {}
        }
        Some(toleration)
    }

    /// When it ends, for a taint that was added within `added`.
    fn end(self, added: &Range<Time>) -> Option<Range<Time>> {
        match self {
            Self::None => Some(added.clone()),
            Self::Seconds(it) => Some(added.start.plus_seconds(it)..added.end.plus_millis(it * 1000 + ROUNDING_MILLIS)),
            Self::Unlimited => None,
        }
    }
}

async fn story(world: &mut World) -> Verdict {
    let node = cluster(world, 1, 1..=1).await?.remove(0);
    let (taint_count, mut pods) = (world.rng.usize(1..=2), Vec::new());
    let first_kind = world.rng.usize(..3);
    for index in 0..if world.rng.bool() { 1 } else { world.rng.usize(3..=4) } {
        let mut tolerance = |taint| {
            let kind = if taint == 0 { (first_kind + index) % 3 } else { world.rng.usize(..3) };
            [Tolerance::None, Tolerance::Seconds(world.rng.i64(1..=60)), Tolerance::Unlimited][kind]
        };
        let tolerances: Vec<_> = (0..taint_count).map(&mut tolerance).collect();
        let tolerations: Vec<_> = tolerances.iter().enumerate().filter_map(|(at, it)| it.toleration(at)).collect();
        let (pod, _) =
            Template::new("guest").on(&node).with("tolerations", tolerations).stops_at_random(&mut world.rng);
        let key = pod_key(&format!("guest-{index}"));
        world.create(&key, pod.0).await?;
        pods.push((key, tolerances));
    }
    world.converge().await?;

    let (node, mut added) = (Key::node(node), Vec::new());
    for taint in 0..taint_count {
        let mut spec = world.value(&node).unset("spec");
        spec.push_to("taints", json!({"key": format!("taint-{taint}"), "effect": "NoExecute"}));
        added.push(timed_patch(world, &node, json!({"spec": spec})).await?);
        sleep_millis(world.rng.i64(0..=20_000)).await;
    }
    // Half of the time, this outlasts every toleration.
    sleep_millis(world.rng.i64(0..=120_000)).await;
    let lifted = timed_patch(world, &node, json!({"spec": {"taints": null}})).await?;
    sleep_millis(120_000).await;
    pods.iter().try_for_each(|(key, tolerances)| {
        let ends = || tolerances.iter().zip(&added).filter_map(|(tolerance, added)| tolerance.end(added));
        let due = ends().map(|end| end.start).min().zip(ends().map(|end| end.end).min()).map(|(from, to)| from..to);
        judge(world, key, due, &lifted).map_err(|why| format!("{key}, with {tolerances:?}, {why}"))
    })
}

/// The patch takes effect at some moment within the result.
async fn timed_patch(world: &World, key: &Key, patch: Value) -> Verdict<Range<Time>> {
    let asked = world.now();
    world.patch(key, patch).await.map(|()| asked..world.now())
}

fn judge(world: &World, pod: &Key, due: Option<Range<Time>>, lifted: &Range<Time>) -> Verdict {
    let timeline = world.timeline();
    let is_soon_after =
        |cause: Time, effect: Time| effect <= cause.plus_millis(SLACK_MILLIS + timeline.excuse_millis(cause, effect));
    match (timeline.first(pod, |change| change.object.is_deleting()), due) {
        (None, None) => Ok(()),
        (None, Some(due)) => ensure(is_soon_after(due.end, lifted.start), || "was never evicted".into()),
        (Some(_), None) => Err("was evicted".into()),
        (Some(at), Some(due)) => {
            ensure(at >= due.start, || format!("was evicted {:?} early", due.start.since(at)))?;
            ensure(is_soon_after(due.end, at), || format!("was evicted {:?} late", at.since(due.end)))?;
            ensure(is_soon_after(lifted.end, at), || "was evicted after the taints were lifted".into())
        }
    }
}

#[test]
fn taints_evict_at_the_right_time() {
    holds_for_every_seed(LONG_GRACE, story);
}

//! Replicas differ by at most one between zones, whatever the load, and stay so when they are scaled and replaced.

use berth_api::{JsonExt, Key, ZONE_LABEL};
use serde_json::{Value, json};

use super::props::*;
use super::{LONG_GRACE, holds_for_every_seed};
use crate::{Verdict, World, ensure};

async fn story(world: &mut World) -> Verdict {
    let zones = world.rng.u16(2..=3);
    let (nodes, usual) = (cluster(world, zones, 1..=2).await?, 2 * i64::from(zones) + 1);
    load(world, &nodes).await?;

    let rules = [Value::Null, spread("web", "ScheduleAnyway"), spread("web", "DoNotSchedule")];
    let template = Template::new("web").cpu(50).starts_in(world.rng.i64(0..=2000));
    let template = template.with("topologySpreadConstraints", world.rng.choice(rules));
    let mut deployment = template.stops_at_random(&mut world.rng).0.deployment(usual);
    let (surge, unavailable) = world.rng.choice([(1, 0), (0, 1), (2, 1), (2, 2), (usual, 0)]).unwrap_or_default();
    deployment["spec"]["strategy"]["rollingUpdate"] = json!({"maxSurge": surge, "maxUnavailable": unavailable});
    let web = deployment_key("web");
    world.create(&web, deployment).await?;
    expect_even(world, zones, usual, "at first").await?;

    for replicas in [world.rng.i64(2..=usual + 4), usual] {
        world.patch(&web, json!({"spec": {"replicas": replicas}})).await?;
        expect_even(world, zones, replicas, "after scaling").await?;
    }
    world.patch(&web, json!({"spec": {"template": {"metadata": {"annotations": {"release": "2"}}}}})).await?;
    expect_even(world, zones, usual, "after a rolling update").await
}

async fn expect_even(world: &World, zones: u16, replicas: i64, when: &str) -> Verdict {
    world.converge().await?;
    let zone_of = |node: String| world.value(&Key::node(node))["metadata"]["labels"][ZONE_LABEL].text().to_owned();
    let homes: Vec<_> = homes(world, "web").into_iter().map(|(_, node)| zone_of(node)).collect();
    let count = |zone| homes.iter().filter(|home| **home == format!("zone-{zone}")).count() as i64;
    let counts: Vec<_> = (1..=zones).map(count).collect();
    world.note(format!("{when} the zones have {counts:?}"));
    let is_even = counts.iter().all(|one| counts.iter().all(|other| one - other <= 1));
    ensure(is_even && counts.iter().sum::<i64>() == replicas, || format!("uneven {when}: {counts:?}"))
}

#[test]
fn replicas_stay_even_between_zones() {
    holds_for_every_seed(LONG_GRACE, story);
}

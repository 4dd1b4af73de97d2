//! Each node that a DaemonSet is for has one pod of it, and a rollout stays within its bounds.

use std::collections::BTreeMap;

use berth_api::resource::{DAEMON_SETS, PODS};
use berth_api::{JsonExt, Key, Time};
use serde_json::{Value, json};

use super::props::*;
use super::{FEW_SEEDS, LONG_GRACE, holds_for_seeds};
use crate::{Verdict, World, ensure};

async fn story(world: &mut World) -> Verdict {
    let nodes = cluster(world, 1, 4..=4).await?;
    let (template, _) = Template::new("agent").starts_in(world.rng.i64(0..=2000)).stops_at_random(&mut world.rng);
    let mut set = template.with("nodeSelector", json!({"watched": "yes"})).set();
    let (surge, unavailable) = world.rng.choice([(0, 1), (0, 2), (1, 0), (2, 0)]).unwrap_or_default();
    set["spec"]["updateStrategy"]["rollingUpdate"] = json!({"maxSurge": surge, "maxUnavailable": unavailable});
    set["spec"].set("minReadySeconds", world.rng.i64(0..=2));
    let key = Key::new(DAEMON_SETS, "default", "agent");
    world.create(&key, set).await?;
    let watch = async |node: &str, answer: &str| {
        world.patch(&Key::node(node), json!({"metadata": {"labels": {"watched": answer}}})).await
    };
    for node in &nodes[..3] {
        watch(node, "yes").await?;
    }
    expect_on(world, &key, &nodes[..3]).await?;

    let began = world.now();
    world.patch(&key, next_image()).await?;
    expect_on(world, &key, &nodes[..3]).await?;
    check_bounds(world, began, 3 - unavailable, 3 + surge)?;

    watch(&nodes[0], "no").await?;
    watch(&nodes[3], "yes").await?;
    world.delete(&homes(world, "agent")[0].0).await.ok();
    expect_on(world, &key, &nodes[1..]).await
}

async fn expect_on(world: &World, set: &Key, nodes: &[String]) -> Verdict {
    let check = || {
        let mut found: Vec<_> = homes(world, "agent").into_iter().map(|(_, node)| node).collect();
        found.sort();
        ensure(found == nodes, || format!("{set} has pods on {found:?}"))
    };
    world.until(check).await?;
    world.converge().await?;
    check()
}

fn check_bounds(world: &World, began: Time, fewest_served: usize, most_pods: usize) -> Verdict {
    let (timeline, mut pods) = (world.timeline(), BTreeMap::<Key, Value>::new());
    for (time, change) in timeline.changes().filter(|(_, change)| change.object.key.resource == PODS) {
        let key = change.object.key.clone();
        if change.removed || change.object.is_deleting() {
            pods.remove(&key)
        } else {
            pods.insert(key, change.object.value())
        };
        let mut served: Vec<_> =
            pods.values().filter(|pod| serves(pod)).map(|pod| pod["spec"]["nodeName"].text()).collect();
        served.sort();
        served.dedup();
        ensure(pods.len() <= most_pods, || format!("there were {} pods at once", pods.len()))?;
        ensure(time < began || served.len() >= fewest_served, || format!("only {served:?} had a ready pod"))?;
    }
    Ok(())
}

#[test]
fn a_daemon_set_has_one_pod_on_each_of_its_nodes() {
    holds_for_seeds(FEW_SEEDS, LONG_GRACE, story);
}

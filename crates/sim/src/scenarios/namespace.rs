//! A deleted namespace takes its pods, and nobody else's, and goes as soon as they have stopped.

use berth_api::Key;
use berth_api::resource::{CONFIG_MAPS, DEPLOYMENTS, PODS, REPLICA_SETS, SERVICE_ACCOUNTS};
use serde_json::json;

use super::props::*;
use super::{SHORT_GRACE, SLACK_MILLIS, holds_for_every_seed};
use crate::{Verdict, World, ensure};

const DOOMED: &str = "doomed";

async fn story(world: &mut World) -> Verdict {
    let nodes = cluster(world, 2, 1..=1).await?;
    world.create(&pod_key("bystander"), Template::new("web").0).await?;
    world.add_namespace(DOOMED).await?;
    let (template, stop_millis) =
        Template::new("web").starts_in(world.rng.i64(0..=2000)).stops_at_random(&mut world.rng);
    let (namespace, replicas) = (Key::namespace(DOOMED), world.rng.i64(1..=3));
    world.create(&Key::new(CONFIG_MAPS, DOOMED, "settings"), json!({})).await?;
    world.create(&Key::new(PODS, DOOMED, "loner"), template.clone().0).await?;
    world.create(&Key::new(DEPLOYMENTS, DOOMED, "web"), template.deployment(replicas)).await?;
    // Often the deletion meets pods that are still being created, bound or started.
    let longest = world.rng.choice([20, 200, 6000]).unwrap_or_default();
    sleep_millis(world.rng.i64(0..=longest)).await;

    let lost_seconds = if world.rng.u8(..4) == 0 { world.rng.i64(1..=60) } else { 0 };
    world.lose(lost_seconds, |machine| lost_seconds > 0 && machine.name == nodes[0]);
    let pods: Vec<_> = world.list(PODS).into_iter().filter(|pod| pod.key.namespace == DOOMED).collect();
    world.delete(&namespace).await?;
    let asked = world.now();
    world.converge().await?;

    let timeline = world.timeline();
    let gone_at = |key: &Key| timeline.first(key, |change| change.removed).ok_or_else(|| format!("{key} is left"));
    let gone = gone_at(&namespace)?;
    for pod in pods {
        ensure(gone_at(&pod.key)? <= gone, || format!("the namespace went before {}", pod.key))?;
    }
    // A node that comes back takes a moment to connect.
    let outage_millis = if lost_seconds > 0 { lost_seconds * 1000 + 1500 } else { 0 };
    let due = asked.plus_millis(outage_millis + stop_millis + SLACK_MILLIS + timeline.excuse_millis(asked, gone));
    ensure(gone <= due, || format!("the namespace went {:?} late", gone.since(due)))?;

    world
        .until(|| {
            let all =
                [PODS, CONFIG_MAPS, DEPLOYMENTS, REPLICA_SETS, SERVICE_ACCOUNTS].map(|resource| world.list(resource));
            all.iter().flatten().try_for_each(|it| ensure(it.key.namespace != DOOMED, || format!("{} is left", it.key)))
        })
        .await?;
    ensure(homes(world, "web").len() == 1, || "the pod of another namespace went too".into())
}

#[test]
fn a_deleted_namespace_takes_its_pods() {
    holds_for_every_seed(SHORT_GRACE, story);
}

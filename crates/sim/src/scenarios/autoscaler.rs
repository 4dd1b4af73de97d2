//! An autoscaler follows the load up and down, no faster than its behaviour allows, and ignores small changes.

use berth_api::resource::AUTOSCALERS;
use berth_api::{JsonExt, Key, Time};
use serde_json::json;

use super::props::*;
use super::{FEW_SEEDS, LONG_GRACE, holds_for_seeds};
use crate::{Fault, Verdict, World, ensure};

const PERIOD_SECONDS: i64 = 40;

async fn story(world: &mut World) -> Verdict {
    cluster(world, 1, 1..=1).await?;
    let web = deployment_key("web");
    let template = Template::new("web").cpu(200).starts_in(world.rng.i64(0..=2000));
    world.create(&web, template.deployment(1)).await?;
    // Each of these wants 100m for a pod.
    let targets = [
        json!({"type": "Utilization", "averageUtilization": 50}),
        json!({"type": "AverageValue", "averageValue": "100m"}),
    ];
    let target = world.rng.choice(targets);
    let metric = match world.rng.bool() {
        true => json!({"type": "Resource", "resource": {"name": "cpu", "target": target}}),
        false => {
            json!({"type": "ContainerResource", "containerResource": {"name": "cpu", "container": "main", "target": target}})
        }
    };
    let slow = json!({"policies": [{"type": "Pods", "value": 1, "periodSeconds": PERIOD_SECONDS}]});
    let behavior = world.rng.bool().then(|| json!({"scaleUp": slow, "scaleDown": {"stabilizationWindowSeconds": 60}}));
    let spec = json!({
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
        "maxReplicas": 4, "metrics": [metric], "behavior": behavior,
    });
    world.create(&Key::new(AUTOSCALERS, "default", "web"), json!({"spec": spec})).await?;

    let reach = async |cpu_millis, size: i64| {
        world.set_demand("web", cpu_millis);
        world
            .until(|| {
                ensure(world.value(&web)["spec"]["replicas"] == size, || format!("web never had {size} replicas"))
            })
            .await?;
        world.converge().await
    };
    reach(280, 3).await?;
    world.set_demand("web", 320);
    sleep_millis(60_000).await;
    ensure(world.value(&web)["spec"]["replicas"] == 3, || "a load within the tolerance changed the size".into())?;
    reach(900, 4).await?;
    sleep_millis(40_000).await;
    let fell = world.now();
    reach(150, 2).await?;
    check_pace(world, &web, fell, behavior.is_some())
}

fn check_pace(world: &World, web: &Key, fell: Time, has_behavior: bool) -> Verdict {
    let timeline = world.timeline();
    // The last high proposal was up to one interval before the fall.
    let earliest_shrink = fell.plus_seconds(if has_behavior { 60 } else { 300 } - 15);
    let has_forgotten = timeline.faults().any(|fault| fault == Fault::ServerRestart);
    let (mut size, mut grew) = (1, Time::default());
    for (time, change) in timeline.changes().filter(|(_, change)| change.object.key == *web) {
        let new = change.object.value()["spec"]["replicas"].int();
        let excuse = timeline.excuse_millis(grew.min(fell.plus_seconds(-15)), time);
        ensure(new >= size || time.plus_millis(excuse) >= earliest_shrink, || format!("web shrank to {new} too soon"))?;
        if new > size {
            let is_paced = has_forgotten || time.plus_millis(excuse + 100) >= grew.plus_seconds(PERIOD_SECONDS);
            ensure(!has_behavior || (new == size + 1 && is_paced), || format!("web grew to {new} too fast"))?;
            grew = time;
        }
        size = new;
    }
    Ok(())
}

#[test]
fn an_autoscaler_follows_the_load() {
    holds_for_seeds(FEW_SEEDS, LONG_GRACE, story);
}

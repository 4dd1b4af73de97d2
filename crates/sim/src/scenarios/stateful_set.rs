//! A StatefulSet's pods come, go and are replaced in order, none runs twice, and only the policy deletes a claim.

use std::collections::BTreeMap;

use berth_api::resource::{PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, PODS, STATEFUL_SETS};
use berth_api::{JsonExt, Key};
use serde_json::{Value, json};

use super::props::*;
use super::{FEW_SEEDS, LONG_GRACE, holds_for_seeds};
use crate::{Verdict, World, ensure};

const REPLICAS: i64 = 3;

async fn story(world: &mut World) -> Verdict {
    cluster(world, 1, 2..=2).await?;
    let (template, _) = Template::new("db").starts_in(world.rng.i64(0..=2000)).stops_at_random(&mut world.rng);
    let (key, mut set) = (Key::new(STATEFUL_SETS, "default", "db"), template.set());
    let (is_ordered, deletes_claims, partition) = (world.rng.u8(..3) > 0, world.rng.bool(), world.rng.i64(0..=1));
    let spec = &mut set["spec"];
    spec.set("replicas", REPLICAS);
    spec.set("minReadySeconds", world.rng.i64(0..=2));
    spec.set("podManagementPolicy", if is_ordered { "OrderedReady" } else { "Parallel" });
    spec["updateStrategy"]["rollingUpdate"].set("partition", partition);
    spec["persistentVolumeClaimRetentionPolicy"].set("whenScaled", if deletes_claims { "Delete" } else { "Retain" });
    let claim = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": "", "resources": {"requests": {"storage": "1Gi"}}});
    spec.set("volumeClaimTemplates", json!([{"metadata": {"name": "data"}, "spec": claim}]));
    for ordinal in 0..REPLICAS {
        add_volume(world, &format!("disk-{ordinal}")).await?;
    }
    world.create(&key, set).await?;
    world.converge().await?;
    world.patch(&key, next_image()).await?;
    world.converge().await?;
    world.patch(&key, json!({"spec": {"replicas": 1}})).await?;
    world.converge().await?;

    let claims = if deletes_claims { 1 } else { REPLICAS as usize };
    let count_claims = || ensure(world.list(PERSISTENT_VOLUME_CLAIMS).len() == claims, || "claims are left".into());
    world.until(count_claims).await?;
    let image = world.value(&pod_key("db-0"))["spec"]["containers"][0]["image"].take();
    ensure((image == "app:1") == (partition > 0), || format!("db-0 runs {image} with partition {partition}"))?;
    check_order(world, is_ordered)
}

async fn add_volume(world: &World, name: &str) -> Verdict {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/data"}});
    world.create(&Key::new(PERSISTENT_VOLUMES, "", name), json!({"spec": spec})).await
}

/// Nothing but the set touches its pods, so what held in its view holds in the store too.
fn check_order(world: &World, is_ordered: bool) -> Verdict {
    let (timeline, mut pods, mut replicas) = (world.timeline(), BTreeMap::<i64, Value>::new(), REPLICAS);
    for (_, change) in timeline.changes() {
        let (object, key) = (&change.object, &change.object.key);
        let ordinal = key.name.rsplit('-').next().and_then(|digits| digits.parse().ok()).unwrap_or(0);
        let is_deletion =
            (change.removed || object.is_deleting()) && change.previous.as_ref().is_some_and(|it| !it.is_deleting());
        let all_serve = |mut ordinals: std::ops::Range<i64>| ordinals.all(|it| pods.get(&it).is_some_and(serves));
        let is_right = match key.resource.as_str() {
            STATEFUL_SETS => {
                replicas = object.value()["spec"]["replicas"].int();
                true
            }
            PERSISTENT_VOLUME_CLAIMS => !is_deletion || (ordinal >= replicas && !pods.contains_key(&ordinal)),
            PODS if change.previous.is_none() => !is_ordered || all_serve(0..ordinal),
            PODS if is_deletion && ordinal >= replicas => !is_ordered || pods.keys().all(|other| *other <= ordinal),
            PODS if is_deletion => {
                let is_new = |pod: &Value| pod["spec"]["containers"][0]["image"] == "app:2";
                all_serve(0..replicas) && pods.range(ordinal + 1..).all(|(_, pod)| is_new(pod))
            }
            // Its successor may start as soon as it is removed.
            PODS if change.removed => object.value()["status"]["phase"] != "Running",
            _ => true,
        };
        ensure(is_right, || format!("{key} was changed out of turn, at revision {}", object.revision))?;
        if key.resource == PODS {
            if change.removed {
                pods.remove(&ordinal)
            } else {
                pods.insert(ordinal, object.value())
            };
        }
    }
    Ok(())
}

#[test]
fn a_stateful_set_keeps_its_order_and_claims() {
    holds_for_seeds(FEW_SEEDS, LONG_GRACE, story);
}

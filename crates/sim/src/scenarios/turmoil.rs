//! Too many pods with hard rules, on nodes and zones that come and go. It promises nothing but the invariants.

use berth_api::resource::BUDGETS;
use berth_api::{Action, HOSTNAME_LABEL, Key, Write, ZONE_LABEL, taint_key};
use futures_util::future::join_all;
use serde_json::{Value, json};

use super::props::*;
use super::{FEW_SEEDS, SHORT_GRACE, holds_for_seeds};
use crate::{Verdict, World};

const APPS: [&str; 2] = ["guarded", "other"];

pub async fn story(world: &mut World) -> Verdict {
    let nodes = cluster(world, 2, 1..=2).await?;
    for app in APPS {
        let deployment = demanding(app, &mut world.rng).deployment(world.rng.i64(3..=4));
        world.create(&deployment_key(app), deployment).await?;
    }
    let limits = [json!({"minAvailable": 2}), json!({"maxUnavailable": 1}), json!({"minAvailable": "50%"})];
    let mut budget = world.rng.choice(limits).unwrap_or_default();
    budget["selector"] = selector("guarded");
    world.create(&Key::new(BUDGETS, "default", "guarded"), json!({"spec": budget})).await?;

    for _ in 0..4 {
        sleep_millis(world.rng.i64(0..=15_000)).await;
        let (node, seconds) = (&nodes[world.rng.usize(..nodes.len())], world.rng.i64(5..=80));
        match world.rng.u8(..6) {
            0 => world.lose(seconds, |machine| machine.name == *node),
            1 => world.lose(seconds, |machine| machine.labels.contains(&(ZONE_LABEL.into(), "zone-1".into()))),
            2 => {
                let patch = json!({"spec": {"replicas": world.rng.i64(0..=5)}});
                world.patch(&deployment_key("other"), patch).await?;
            }
            3 => world.patch(&Key::node(node), json!({"spec": {"unschedulable": seconds % 3 > 0}})).await?,
            _ => evict_all_at_once(world).await,
        }
    }
    Ok(())
}

fn demanding(app: &str, rng: &mut fastrand::Rng) -> Template {
    let impatience = [taint_key::UNREACHABLE, taint_key::NOT_READY]
        .map(|key| json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5}));
    let template = Template::new(app).cpu(rng.i64(500..=NODE_CPU_MILLIS / 2)).with("tolerations", impatience.to_vec());
    let (mut template, _) = template.starts_in(rng.i64(0..=3000)).stops_at_random(rng);
    let required = |kind: &str, rule: Value| json!({kind: {"requiredDuringSchedulingIgnoredDuringExecution": rule}});
    let near = |app, key| json!([{"labelSelector": selector(app), "topologyKey": key}]);
    match rng.u8(..7) {
        0 => template.with("topologySpreadConstraints", spread(app, "DoNotSchedule")),
        1 => template.with("affinity", required("podAntiAffinity", near(APPS[rng.usize(..2)], HOSTNAME_LABEL))),
        2 => template.with("affinity", required("podAffinity", near(APPS[rng.usize(..2)], ZONE_LABEL))),
        3 => template.with("nodeSelector", json!({ZONE_LABEL: "zone-2"})),
        4 => {
            let rule = json!({"key": HOSTNAME_LABEL, "operator": "NotIn", "values": ["sim-1"]});
            template.with(
                "affinity",
                required("nodeAffinity", json!({"nodeSelectorTerms": [{"matchExpressions": [rule]}]})),
            )
        }
        5 => {
            template.0["spec"]["containers"][0]["ports"] = json!([{"containerPort": 80, "hostPort": 80}]);
            template
        }
        _ => template,
    }
}

/// Most of these should be refused.
async fn evict_all_at_once(world: &World) {
    let client = world.client();
    let eviction = |(key, _): (Key, String)| {
        let action = Action::Create(json!({"metadata": {"name": key.name}}));
        client.write(Write { key, subresource: "eviction", action })
    };
    join_all(homes(world, "guarded").into_iter().map(eviction)).await;
}

#[test]
fn invariants_hold_through_turmoil() {
    holds_for_seeds(FEW_SEEDS, SHORT_GRACE, story);
}

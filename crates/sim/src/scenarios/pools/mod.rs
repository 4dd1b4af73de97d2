//! A config rolls through three pools within their limits, a failing one stops at once, and every roll-out finishes.

mod referee;

use std::time::Duration;

use berth_api::resource::{BUDGETS, MACHINE_CONFIG_POOLS, MACHINE_CONFIGS, NODES};
use berth_api::{JsonExt, Key, find_condition};
use berth_pools::Pretend;
use serde_json::{Value, json};

use super::props::*;
use super::{FEW_SEEDS, SHORT_GRACE, holds_for_seeds};
use crate::{Verdict, Weather, World, ensure};
use referee::{Referee, note};

const POOLS: [&str; 3] = ["master", "worker", "infra"];
const PATIENCE_SECONDS: i64 = 900;
const OPENSHIFT: &str = "machineconfiguration.openshift.io";

fn config_key(name: &str) -> Key {
    Key::new(MACHINE_CONFIGS, "", name)
}

fn pool_key(name: &str) -> Key {
    Key::new(MACHINE_CONFIG_POOLS, "", name)
}

fn config(path: &str) -> Value {
    let files = json!([{"path": path, "contents": {"source": "data:,1"}}]);
    let spec = json!({"config": {"ignition": {"version": "3.2.0"}, "storage": {"files": files}}});
    json!({"metadata": {"labels": {"for": "all"}}, "spec": spec})
}

/// These checks decode much and time nothing, so they are made less often than `World::until` would.
async fn until(world: &World, check: impl Fn() -> Verdict) -> Verdict {
    let deadline = world.now().plus_seconds(PATIENCE_SECONDS);
    while check().is_err() && world.now() < deadline {
        sleep_millis(3000).await;
    }
    check().map_err(|why| format!("no convergence: {why}"))
}

/// The first node does not accept configuration, so evicted pods always have somewhere to go.
async fn form_pools(world: &mut World, nodes: &[String], referee: &mut Referee) -> Verdict {
    let mut sizes = [0_usize; 3];
    for (index, node) in nodes.iter().enumerate() {
        let pool = if index == 0 { 1 } else { [0, 0, 1, 1, 1, 2][world.rng.usize(..6)] };
        sizes[pool] += 1;
        let annotations = json!({format!("{OPENSHIFT}/state"): (index > 0).then_some("Done")});
        let metadata = json!({"labels": {"pool": POOLS[pool]}, "annotations": annotations});
        world.patch(&Key::node(node), json!({"metadata": metadata})).await?;
    }
    for (name, size) in POOLS.into_iter().zip(sizes) {
        let (asked, most) = match world.rng.u8(..4) {
            0 => (Value::Null, 1),
            1 => (json!("50%"), (size / 2).max(1)),
            number => (json!(number), number.into()),
        };
        referee.limits.insert(name, if name == "master" { 1 } else { most });
        // `worker` selects every node, and must leave the others theirs.
        let nodes = if name == "worker" { POOLS.to_vec() } else { vec![name] };
        let mut spec = json!({
            "nodeSelector": {"matchExpressions": [{"key": "pool", "operator": "In", "values": nodes}]},
            "machineConfigSelector": {"matchLabels": {"for": "all"}},
        });
        spec.set("maxUnavailable", asked);
        world.create(&pool_key(name), json!({"spec": spec})).await?;
    }
    Ok(())
}

/// Every node that accepts configuration has these sources and takes pods, and the pools say so.
fn check_finished(world: &World, sources: &[&str], spare: &str) -> Verdict {
    for name in POOLS {
        let pool = world.value(&pool_key(name));
        let (target, updated) = (&pool["spec"]["configuration"], find_condition(&pool["status"], "Updated"));
        let has_sources =
            target["source"].items().iter().map(|source| source["name"].text()).eq(sources.iter().copied());
        let is_done = match name {
            "worker" => updated["reason"] == "NodesNotAccepting" && updated["message"].text().contains(spare),
            _ => updated["status"] == "True" && pool["status"]["configuration"] == *target,
        };
        let is_sound = find_condition(&pool["status"], "Degraded")["status"] == "False";
        ensure(has_sources && is_done && is_sound, || format!("pool {name}: {}", pool["status"]))?;
        let nodes = world.list(NODES).into_iter().filter(|node| node.key.name != spare).map(|node| node.value());
        for node in nodes.filter(|node| node["metadata"]["labels"]["pool"] == name) {
            let is_back = note(&node, "state") == "Done" && !node["spec"]["unschedulable"].flag();
            ensure(is_back && note(&node, "currentConfig") == target["name"], || node["metadata"].to_string())?;
        }
    }
    Ok(())
}

async fn story(world: &mut World, nodes: &[String]) -> Verdict {
    let (spare, held) = (&nodes[0], Key::node(&nodes[1]));
    let mut nodes_side = {
        let restart = Duration::from_millis(world.rng.u64(0..=8000));
        world.run_as_client(Box::new(Pretend::everywhere(restart)))
    };
    if world.rng.u8(..3) == 0 {
        world.create(&config_key("bad"), config("/etc/berth/simulated/fail")).await?;
        let has_stopped = || {
            let nodes: Vec<_> = world.list(NODES).iter().map(|node| node.value()).collect();
            let is_stopped = |pool: &&str| {
                let status = &world.value(&pool_key(pool))["status"];
                let has_nodes = status["machineCount"].int() > i64::from(*pool == "worker");
                !has_nodes || find_condition(status, "NodeDegraded")["message"].text().contains("rolled back")
            };
            let targets = POOLS.map(|pool| world.value(&pool_key(pool))["spec"]["configuration"]["name"].clone());
            let is_back = |node: &Value| {
                !targets.contains(&note(node, "currentConfig").into()) && !node["spec"]["unschedulable"].flag()
            };
            let has_failed = nodes.iter().any(|node| note(node, "state") == "Degraded");
            ensure(has_failed && POOLS.iter().all(is_stopped) && nodes.iter().all(is_back), || "not rolled back".into())
        };
        until(world, has_stopped).await?;
        sleep_millis(world.rng.i64(0..=15_000)).await;
        world.delete(&config_key("bad")).await?;
    }
    let holds = world.rng.u8(..3) == 0;
    if holds {
        world.patch(&held, json!({"metadata": {"labels": {"held": ""}}, "spec": {"unschedulable": true}})).await?;
    }
    let mut sources = vec!["first"];
    world.create(&config_key("first"), config("/etc/first")).await?;
    for _ in 0..world.rng.u8(..3) {
        sleep_millis(world.rng.i64(0..=15_000)).await;
        match world.rng.u8(..3) {
            0 if sources.len() == 1 => {
                sources.push("second");
                world.create(&config_key("second"), config("/etc/second")).await?;
            }
            _ => {
                let (seconds, lost) = (world.rng.i64(5..=70), &nodes[world.rng.usize(..nodes.len())]);
                world.lose(seconds, |machine| machine.name == lost);
            }
        }
    }
    sleep_millis(world.rng.i64(0..=60_000)).await;
    world.set_weather(Weather::default());
    if holds {
        let pool = pool_key(world.value(&held)["metadata"]["labels"]["pool"].text());
        let is_updated = || {
            let (node, target) = (world.value(&held), &world.value(&pool)["spec"]["configuration"]);
            let has_it =
                target["source"].items().len() == sources.len() && note(&node, "currentConfig") == target["name"];
            ensure(has_it && note(&node, "turn").is_empty(), || format!("the cordoned {held} is not updated"))
        };
        until(world, is_updated).await?;
        world.patch(&held, json!({"metadata": {"labels": {"held": null}}, "spec": {"unschedulable": null}})).await?;
    }
    until(world, || check_finished(world, &sources, spare)).await?;
    // The nodes' side must outlast the healing.
    nodes_side.detach_all();
    Ok(())
}

async fn refereed_story(world: &mut World) -> Verdict {
    let zones = world.rng.u16(2..=3);
    let (nodes, mut referee) = (cluster(world, zones, 1..=5 - zones).await?, Referee::default());
    form_pools(world, &nodes, &mut referee).await?;
    let template = Template::new("web").starts_in(world.rng.i64(0..=4000)).stops_at_random(&mut world.rng).0;
    let replicas = world.rng.i64(2..=4);
    world.create(&deployment_key("web"), template.deployment(replicas)).await?;
    let budget = json!({"spec": {"selector": selector("web"), "maxUnavailable": 1}});
    world.create(&Key::new(BUDGETS, "default", "web"), budget).await?;
    world.converge().await?;
    let (page, changes) = world.store().feed();
    tokio::select! {
        biased;
        foul = referee.watch(page.items, changes) => foul,
        verdict = story(world, &nodes) => verdict,
    }
}

#[test]
fn a_roll_out_keeps_to_its_limits_and_finishes() {
    holds_for_seeds(FEW_SEEDS, SHORT_GRACE, refereed_story);
}

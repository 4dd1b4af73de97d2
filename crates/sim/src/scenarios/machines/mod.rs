//! Every MachineSet of a List appears or is reported. Its machines come, go and are replaced with no leak and no double,
//! within budgets and `maxUnhealthy`.

mod judge;
mod list;

use berth_api::Key;
use berth_api::resource::{BUDGETS, MACHINE_HEALTH_CHECKS, MACHINE_SETS, MACHINES};
use serde_json::json;

use super::props::*;
use super::{SHORT_GRACE, holds_for_seeds};
use crate::{Verdict, World, ensure};

/// Each takes as long as several of another scenario.
const SEEDS: u64 = 8;
const FLEET: &str = "fleet";
/// The set that names a provider which does not exist.
const ASTRAY: &str = "astray";

async fn story(world: &mut World) -> Verdict {
    cluster(world, 1, 1..=1).await?;
    let trouble = world.rng.u32(..150).saturating_sub(30);
    world.cloud().set_trouble(trouble);
    let sets = list::apply(world).await?;
    settle(world).await?;

    let (template, _) = Template::new("web").starts_in(world.rng.i64(0..=5000)).stops_at_random(&mut world.rng);
    let budget = json!({"spec": {"selector": selector("web"), "maxUnavailable": 1}});
    world.create(&Key::new(BUDGETS, "default", "web"), budget).await?;
    let replicas = world.rng.i64(2..=4);
    world.create(&deployment_key("web"), template.deployment(replicas)).await?;
    world.converge().await?;

    if world.rng.bool() {
        reshape(world, &sets).await?
    } else {
        outage(world).await?
    }
    world.cloud().set_trouble(0);
    settle(world).await?;
    if world.rng.u8(..4) == 0 {
        world.cloud().set_trouble(trouble);
        world.delete(&Key::namespace(FLEET)).await?;
        world.until(|| ensure(world.list(MACHINES).is_empty(), || "machines outlive their namespace".into())).await?;
        world.cloud().set_trouble(0);
        judge::check_settled(world)?;
    }
    let timeline = world.timeline();
    judge::check_budgets_were_asked(&timeline)?;
    judge::check_no_surplus(&timeline)
}

async fn settle(world: &World) -> Verdict {
    world.until(|| judge::check_settled(world)).await
}

/// Scales sets and deletes machines, without waiting for the one before.
async fn reshape(world: &mut World, sets: &[String]) -> Verdict {
    for _ in 0..world.rng.u8(1..=4) {
        let set = Key::new(MACHINE_SETS, FLEET, &sets[world.rng.usize(..sets.len())]);
        let machine = world.rng.choice(world.list(MACHINES)).filter(|_| world.rng.bool());
        let replicas = world.rng.u8(0..=2);
        match machine {
            // It may have gone since it was chosen.
            Some(machine) => drop(world.delete(&machine.key).await),
            None => world.patch(&set, json!({"spec": {"replicas": replicas}})).await?,
        }
        sleep_millis(world.rng.i64(0..=4000)).await;
    }
    Ok(())
}

/// Some hosts die together, one with a pod that its budget will never let go.
async fn outage(world: &mut World) -> Verdict {
    let (check, most) = (Key::new(MACHINE_HEALTH_CHECKS, FLEET, "all"), world.rng.usize(1..=2));
    let mut victims = world.list(MACHINES);
    victims.retain(|machine| judge::set_of(machine) != ASTRAY);
    world.rng.shuffle(&mut victims);
    victims.truncate(world.rng.usize(1..=3));
    let node = victims[0].content()["status"]["nodeRef"]["name"].as_str().unwrap_or_default().to_owned();
    let pinned = Template::new("pinned").on(&node).with("tolerations", json!([{"operator": "Exists"}]));
    let budget = json!({"spec": {"selector": selector("pinned"), "minAvailable": 1}});
    world.create(&Key::new(BUDGETS, "default", "pinned"), budget).await?;
    world.create(&pod_key("pinned"), pinned.0).await?;
    world.patch(&check, json!({"spec": {"maxUnhealthy": most}})).await?;
    world.converge().await?;

    let began = world.now();
    for victim in &victims {
        if world.rng.u8(..4) == 0 { world.cloud().lose(victim) } else { world.cloud().power_off(victim) }
    }
    sleep_millis(100_000).await;
    judge::check_remediations(&world.timeline(), began, most, &victims)?;
    world.patch(&check, json!({"spec": {"maxUnhealthy": "100%"}})).await?;
    let stays = || victims.iter().find(|victim| world.store().get(&victim.key).is_some());
    world.until(|| stays().map_or(Ok(()), |victim| Err(format!("{} is dead, and stays", victim.key)))).await
}

#[test]
fn every_machine_set_appears_or_is_reported_and_no_host_is_leaked_or_doubled() {
    holds_for_seeds(SEEDS, SHORT_GRACE, story);
}

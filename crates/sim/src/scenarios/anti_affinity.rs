//! A preferred anti-affinity outweighs both load and evenness.

use berth_api::HOSTNAME_LABEL;
use serde_json::json;

use super::props::*;
use super::{LONG_GRACE, holds_for_every_seed};
use crate::{Verdict, World, ensure};

async fn story(world: &mut World) -> Verdict {
    let mut nodes = cluster(world, 2, 1..=2).await?;
    let avoided = nodes.swap_remove(world.rng.usize(..nodes.len()));
    load(world, &nodes).await?;
    world.create(&pod_key("rival"), Template::new("rival").on(&avoided).0).await?;

    let term = json!({"labelSelector": selector("rival"), "topologyKey": HOSTNAME_LABEL});
    let preferences = json!([{"weight": world.rng.u8(1..=100), "podAffinityTerm": term}]);
    let affinity = json!({"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferences}});
    let replicas = world.rng.i64(1..=3);
    world
        .create(&deployment_key("shy"), Template::new("shy").cpu(100).with("affinity", affinity).deployment(replicas))
        .await?;
    world.converge().await?;
    let homes = homes(world, "shy");
    ensure(homes.len() as i64 == replicas && homes.iter().all(|(_, node)| nodes.contains(node)), || {
        format!("the pods should avoid {avoided}, and are at {homes:?}")
    })
}

#[test]
fn preferred_anti_affinity_avoids_the_node() {
    holds_for_every_seed(LONG_GRACE, story);
}

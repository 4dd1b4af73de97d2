//! A drain takes no longer than its budgets and grace periods require.

use berth_api::Key;
use berth_api::resource::BUDGETS;
use berth_drain::{Drain, Options, Outcome};
use berth_view::Shared;
use serde_json::json;

use super::props::*;
use super::{LONG_GRACE, SLACK_MILLIS, holds_for_every_seed};
use crate::{Verdict, World, ensure};

struct App {
    name: &'static str,
    /// How many of its pods may be down together.
    at_once: i64,
    start_millis: i64,
    stop_millis: i64,
}

impl App {
    async fn deploy(world: &mut World, name: &'static str) -> Verdict<Self> {
        let (replicas, start_millis) = (world.rng.i64(2..=5), world.rng.i64(0..=10_000));
        let (template, stop_millis) = Template::new(name).starts_in(start_millis).stops_at_random(&mut world.rng);
        world.create(&deployment_key(name), template.deployment(replicas)).await?;
        let down = world.rng.i64(1..=2).min(replicas - 1);
        let (mut spec, at_once) = match world.rng.u8(..5) {
            0 => return Ok(Self { name, at_once: replicas, start_millis, stop_millis }),
            1 => (json!({"maxUnavailable": "30%"}), (replicas * 30 + 99) / 100),
            2 => (json!({"minAvailable": replicas - down}), down),
            _ => (json!({"maxUnavailable": down}), down),
        };
        spec["selector"] = selector(name);
        world.create(&Key::new(BUDGETS, "default", name), json!({"spec": spec})).await?;
        Ok(Self { name, at_once, start_millis, stop_millis })
    }

    fn pods_on(&self, world: &World, node: &str) -> i64 {
        homes(world, self.name).iter().filter(|(_, home)| home == node).count() as i64
    }

    /// Each wave waits for the replacements of the one before, and the last for its own pods to stop.
    fn required_millis(&self, pods: i64) -> i64 {
        let waves = (pods + self.at_once - 1) / self.at_once;
        if waves == 0 { 0 } else { (waves - 1) * (self.start_millis + SLACK_MILLIS) + self.stop_millis }
    }
}

async fn story(world: &mut World) -> Verdict {
    let nodes = cluster(world, 2, 1..=1).await?;
    let mut apps = Vec::new();
    for name in ["web", "queue"].into_iter().take(world.rng.usize(1..=2)) {
        apps.push(App::deploy(world, name).await?);
    }
    world.converge().await?;
    let (node, asked) = (&nodes[0], world.now());
    let required = apps.iter().map(|app| app.required_millis(app.pods_on(world, node))).max().unwrap_or(0);
    world.note(format!("draining {node} should take {required}ms"));

    let drain = Shared::new(Drain::new(Options { nodes: [node.into()].into(), ..Options::default() }));
    let running = world.run_as_client(Box::new(drain.clone()));
    let is_drained = || {
        let drain = drain.lock();
        ensure(drain.outcome(world.now()) == Some(Outcome::Drained), || format!("{:?}", drain.report().waiting))
    };
    world.until(is_drained).await?;
    drop(running);

    // It takes one more slack to notice.
    let done = world.now();
    let due = asked.plus_millis(required + 2 * SLACK_MILLIS + world.timeline().excuse_millis(asked, done));
    ensure(apps.iter().all(|app| app.pods_on(world, node) == 0), || "the drain ended with pods left".into())?;
    ensure(done <= due, || format!("the drain needed {required}ms and took {:?}", done.since(asked)))
}

#[test]
fn a_drain_takes_no_longer_than_it_must() {
    holds_for_every_seed(LONG_GRACE, story);
}

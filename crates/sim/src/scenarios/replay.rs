//! Tests of the simulator itself.

use std::collections::BTreeSet;

use berth_api::Draft;
use berth_api::resource::PODS;
use berth_node::simulated_machine;

use super::props::*;
use super::{LONG_GRACE, SHORT_GRACE, tell, turmoil};
use crate::{Setup, World, ensure, simulate};

#[test]
fn a_seed_replays_identically() {
    let (mut fingerprints, mut faults) = (BTreeSet::new(), BTreeSet::new());
    for seed in 0..12 {
        let [first, second] = [(); 2].map(|()| tell(seed, SHORT_GRACE, &turmoil::story).timeline);
        assert_eq!(first.to_string(), second.to_string());
        assert_eq!(first.fingerprint(), second.fingerprint());
        assert!(fingerprints.insert(first.fingerprint()), "two seeds ran alike");
        faults.extend(first.faults());
    }
    assert_eq!(faults.len(), 8, "only {faults:?} struck");
}

#[test]
fn a_snapshot_loads_as_it_was_and_goes_on_running() {
    let mut setup = Setup::new(2, LONG_GRACE);
    let capture = async |world: &mut World| {
        world.add_node(simulated_machine(1, 1));
        world.create(&deployment_key("web"), Template::new("web").deployment(2)).await?;
        world.heal().await?;
        let objects = world.store().feed().0.items;
        setup.objects = objects.iter().map(|it| Draft::new(&it.key.resource, &it.value()).unwrap()).collect();
        setup.start = world.now();
        Ok(())
    };
    simulate(Setup::new(1, LONG_GRACE), capture).unwrap().verdict.unwrap();

    let resume = async |world: &mut World| {
        world.add_node(simulated_machine(1, 1));
        world.heal().await?;
        let timeline = world.timeline();
        let writes = timeline.changes().filter(|(_, change)| change.object.key.resource == PODS).count();
        ensure(writes == 2, || format!("the pods were loaded and then changed:\n{timeline}"))?;
        world.delete(&homes(world, "web")[0].0).await?;
        world.heal().await?;
        ensure(homes(world, "web").len() == 2, || "a deleted pod was not replaced".into())
    };
    simulate(setup, resume).unwrap().verdict.unwrap();
}

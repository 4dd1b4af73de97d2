//! When a drain gives up on a node, on a clock that the test sets.

use std::sync::Arc;

use berth_api::{Action, Draft, Kinds, Time, hashed_suffix, resource};
use berth_driver::Driver;
use berth_view::View;

use super::*;

fn at(seconds: i64) -> Time {
    Time::default().plus_seconds(1_000_000 + seconds)
}

/// For a Machine that was deleted at 0, and whose node has a pod that never goes.
fn gives_up(ready: &str, since: i64, now: i64) -> bool {
    let name = format!("m-{}", hashed_suffix("uid", 6));
    let machine = json!({"metadata": {
        "name": "m", "namespace": "default", "uid": "uid",
        "deletionTimestamp": at(0), "finalizers": ["machine.machine.openshift.io"],
    }});
    let conditions = json!([{"type": "Ready", "status": ready, "lastTransitionTime": at(since)}]);
    let node = json!({"metadata": {"name": name}, "spec": {}, "status": {"conditions": conditions}});
    let pod = json!({"metadata": {"name": "db", "namespace": "default"}, "spec": {"nodeName": name}});
    let objects = [(resource::MACHINES, machine), (resource::NODES, node), (resource::PODS, pod)]
        .map(|(resource, value)| Arc::new(Draft::new(&resource.into(), &value).unwrap().at(1)));
    let mut deciders = berth_machines::deciders([].into());
    deciders.retain(|it| it.name() == "machine-controller");
    let mut driver = Driver::new(View::new(Kinds::built_in(), 1, objects.into()), deciders, 0);
    let last = driver.next_job(at(now)).unwrap().steps.pop().unwrap();
    let Action::Update(machine) = last.write.action else { panic!("it wrote no status") };
    find_condition(&machine["status"], "Drained")["status"] == "True"
}

#[test]
fn a_drain_ends_on_a_node_that_stays_silent_or_unready_and_never_on_a_ready_one() {
    for (ready, since, end) in [("Unknown", -600, 31), ("Unknown", 50, 81), ("False", -600, 31), ("False", 50, 351)] {
        assert_eq!([end - 1, end].map(|now| gives_up(ready, since, now)), [false, true], "{ready} since {since}");
    }
    assert!(!gives_up("True", -600, 86_400));
}

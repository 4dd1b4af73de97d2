//! What must be true of machines, read from raw JSON and the timeline.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_api::resource::{MACHINE_SETS, MACHINES, NODES, PODS};
use berth_api::{JsonExt, Key, Object, Time, find_condition};

use super::ASTRAY;
use crate::{Timeline, Verdict, World, ensure};

/// No view is later than this.
const LAG_SECONDS: i64 = 20;

pub fn set_of(machine: &Object) -> &str {
    machine.labels.get("set").map_or("", |name| name.as_str())
}

fn is_ready(object: &Object) -> bool {
    find_condition(&object.content()["status"], "Ready")["status"] == "True"
}

/// Each set has its machines or says why not, each Machine has a host and a node, and there are no others.
pub fn check_settled(world: &World) -> Verdict {
    let machines = world.list(MACHINES);
    machines.iter().try_for_each(|it| ensure(!it.is_deleting(), || format!("{} is still being deleted", it.key)))?;
    for set in world.list(MACHINE_SETS) {
        let own: Vec<_> = machines.iter().filter(|machine| set_of(machine) == set.key.name).collect();
        let value = set.content();
        let (wanted, status) = (value["spec"]["replicas"].int(), &value["status"]);
        let said = find_condition(status, "Ready")["message"].text();
        let is_told = match set.key.name.as_str() {
            ASTRAY => {
                own.iter().all(|it| [&it.key.name, "astray-zone", "nowhere"].iter().all(|word| said.contains(word)))
            }
            _ => status["readyReplicas"].int() == wanted && own.iter().all(|machine| is_ready(machine)),
        };
        ensure(own.len() as i64 == wanted && is_told, || format!("{} has {} machines: {status}", set.key, own.len()))?;
    }
    let hosted = || machines.iter().filter(|machine| set_of(machine) != ASTRAY);
    let (hosts, uids) = (world.cloud().hosts(), BTreeSet::from_iter(hosted().map(|it| it.uid.to_string())));
    ensure(hosts == uids, || format!("leak: the hosts are {hosts:?}, and the machines {uids:?}"))?;
    let mut linked = BTreeSet::from(["sim-1".to_owned()]);
    linked.extend(hosted().map(|machine| machine.content()["status"]["nodeRef"]["name"].text().to_owned()));
    let nodes = BTreeSet::from_iter(world.list(NODES).iter().map(|node| node.key.name.to_string()));
    ensure(nodes == linked, || format!("leak: the nodes are {nodes:?}, and should be {linked:?}"))
}

/// The invariants judge each eviction by its budget, and would take a plain deletion for an accident.
pub fn check_budgets_were_asked(timeline: &Timeline) -> Verdict {
    for (_, change) in timeline.changes().filter(|(_, it)| it.object.key.resource == PODS && it.object.is_deleting()) {
        let pod = change.object.content();
        let was_serving = change.previous.as_ref().is_some_and(|it| !it.is_deleting() && is_ready(it));
        let is_evicted = find_condition(&pod["status"], "DisruptionTarget")["status"] == "True";
        // The pods of a host that has ended get no grace.
        let is_remnant = pod["metadata"]["deletionGracePeriodSeconds"].int() == 0;
        ensure(!was_serving || is_evicted || is_remnant, || format!("{} went without an eviction", change.object.key))?;
    }
    Ok(())
}

/// No set ever made a machine beyond the most that it was lately asked for.
pub fn check_no_surplus(timeline: &Timeline) -> Verdict {
    let (mut active, mut sizes) = (BTreeMap::<&Key, &str>::new(), BTreeMap::<&str, Vec<(Time, i64)>>::new());
    for (time, change) in timeline.changes() {
        let (object, key) = (&change.object, &change.object.key);
        if key.resource == MACHINE_SETS {
            sizes.entry(&key.name).or_default().push((time, object.content()["spec"]["replicas"].int()));
        } else if key.resource == MACHINES && (change.removed || object.is_deleting()) {
            active.remove(key);
        } else if key.resource == MACHINES && active.insert(key, set_of(object)).is_none() {
            let asked = sizes.get(set_of(object)).map_or(&[][..], Vec::as_slice);
            let first = asked.iter().rposition(|(at, _)| at.plus_seconds(LAG_SECONDS) < time).unwrap_or(0);
            let most = asked[first..].iter().map(|(_, size)| *size).max().unwrap_or(0);
            let count = active.values().filter(|set| **set == set_of(object)).count() as i64;
            ensure(count <= most, || format!("double: {key} is machine {count} of {most}"))?;
        }
    }
    Ok(())
}

/// Since `began`, only machines that were harmed or never came up were deleted, and none while too many were down.
pub fn check_remediations(timeline: &Timeline, began: Time, most: usize, harmed: &[Arc<Object>]) -> Verdict {
    let mut down_since = BTreeMap::<&Key, Time>::new();
    for (time, change) in timeline.changes() {
        let (machine, key) = (&change.object, &change.object.key);
        if key.resource != MACHINES || set_of(machine) == ASTRAY {
            continue;
        }
        if time >= began && machine.is_deleting() && change.previous.as_ref().is_some_and(|it| !it.is_deleting()) {
            let never_came_up = machine.content()["status"]["nodeRef"].is_null();
            ensure(never_came_up || harmed.iter().any(|it| it.uid == machine.uid), || format!("{key} was healthy"))?;
            let others = down_since.iter().filter(|(other, at)| **other != key && at.plus_seconds(LAG_SECONDS) < time);
            let down = 1 + others.count();
            ensure(down <= most, || format!("{key} was deleted with {down} unhealthy, and maxUnhealthy is {most}"))?;
        }
        if change.removed || (is_ready(machine) && !machine.is_deleting()) {
            down_since.remove(key);
        } else {
            down_since.entry(key).or_insert(time);
        }
    }
    Ok(())
}

//! Nodes take a new executable from their pools, as the `osImageURL` of one MachineConfig.

use std::collections::BTreeSet;

use berth_api::resource::{MACHINE_CONFIG_POOLS, MACHINE_CONFIGS, NODES};
use berth_api::{Condition, JsonExt, Key, Labels, Object, Selector, Time, Write, find_condition};
use berth_view::{Decision, Delta, View, is_simulated};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::health::{Ailment, Health, require};
use crate::progress::{Fault, Progress, listed};
use crate::{Turn, history, servers};

/// On a Node: the release whose executable it runs.
pub const EXECUTABLE_ANNOTATION: &str = "berth.dev/executable";
const ROLE: (&str, &str) = ("machineconfiguration.openshift.io/role", "worker");
const MAX_NAMED: usize = 20;

fn config_key() -> Key {
    Key::new(MACHINE_CONFIGS, "", "99-worker-release")
}

fn image_in(view: &View, config: &Key) -> String {
    view.get(config).map(|config| config.content()["spec"]["osImageURL"].text().to_owned()).unwrap_or_default()
}

/// One that is being deleted has no nodes, and its status stands still.
fn all_pools(view: &View) -> impl Iterator<Item = &Object> {
    view.list(MACHINE_CONFIG_POOLS, "").map(AsRef::as_ref).filter(|pool: &&Object| !pool.is_deleting())
}

fn pools_selecting<'a>(view: &'a View, labels: &'a Labels) -> impl Iterator<Item = &'a Object> {
    let selects = |pool: &&Object| {
        let selector = Option::<Selector>::deserialize(&pool.content()["spec"]["machineConfigSelector"]);
        // To a pool, an empty selector selects nothing.
        selector.ok().flatten().is_some_and(|selector| !selector.0.is_empty() && selector.matches(labels))
    };
    all_pools(view).filter(selects)
}

/// Makes the MachineConfig name `image`, or removes it if that is empty. Returns whether it was so already.
pub fn ask_for(image: &str, view: &View, decision: &mut Decision) -> bool {
    let (key, (label, role)) = (config_key(), ROLE);
    let wanted = json!({"metadata": {"labels": {label: role}}, "spec": {"osImageURL": image}});
    decision.write(match view.get(&key) {
        _ if image_in(view, &key) == image => return true,
        Some(config) if image.is_empty() => Write::delete(config),
        Some(config) => Write::amend(config, wanted),
        None => Write::create(key, wanted),
    });
    false
}

/// A pool that is stuck on the executable of an upgrade that was given up would hold up the levels of the next.
pub fn retreat(image: &str, settled_image: &str, view: &View, decision: &mut Decision) {
    let is_stuck = |pool| matches!(health(pool, view), Err(Ailment::Failed(_)));
    if image_in(view, &config_key()) != image && pools_selecting(view, &Labels::from_iter([ROLE])).any(is_stuck) {
        ask_for(settled_image, view, decision);
    }
}

/// Returns whether every pool that selects the MachineConfig has rolled it out.
pub fn advance(image: &str, view: &View, progress: &mut Progress, decision: &mut Decision) -> bool {
    if !ask_for(image, view, decision) {
        progress.wait(Some(&config_key()), format!("MachineConfig {}", config_key().name), "it is being written");
        return false;
    }
    for pool in pools_selecting(view, &Labels::from_iter([ROLE])).filter(|_| !image.is_empty()) {
        let rendered = Key::new(MACHINE_CONFIGS, "", pool.content()["spec"]["configuration"]["name"].text());
        let is_ours = require(image_in(view, &rendered) == image, "its rendered config has another osImageURL");
        let subject = format!("MachineConfigPool {}", pool.key.name);
        match health(pool, view).and(is_ours) {
            Ok(()) => {}
            Err(Ailment::Waiting(state)) => progress.wait(Some(&pool.key), subject, state),
            Err(Ailment::Failed(why)) => {
                progress.faults.push((Fault::PoolDegraded, format!("{subject}: {why}")));
                progress.wait(Some(&pool.key), subject, why);
            }
        }
    }
    progress.waits.is_empty()
}

/// Nodes that accept no configuration are not waited for.
pub fn health(pool: &Object, view: &View) -> Health {
    let status = &pool.content()["status"];
    let (degraded, updated) = (find_condition(status, "Degraded"), find_condition(status, "Updated"));
    require(status["observedGeneration"].int() >= pool.generation, "its controller has not seen it")?;
    if degraded["status"] == "True" {
        return Err(Ailment::Failed(degraded["message"].text().into()));
    }
    // For a moment after a MachineConfig has changed, the status still tells of the config before.
    require(berth_pools::is_rendered(view, pool), "its config is being rendered")?;
    require(updated["status"] == "True" || updated["reason"] == "NodesNotAccepting", updated["message"].text())
}

pub fn health_of_config(config: &Object, view: &View) -> Health {
    pools_selecting(view, &config.labels).try_for_each(|pool| health_by_name(pool, view))
}

/// A config that is gone no longer tells which pools had it.
pub fn health_of_all(view: &View) -> Health {
    all_pools(view).try_for_each(|pool| health_by_name(pool, view))
}

fn health_by_name(pool: &Object, view: &View) -> Health {
    let named = |state| format!("pool {}: {state}", pool.key.name);
    health(pool, view).map_err(|ailment| match ailment {
        Ailment::Waiting(state) => Ailment::Waiting(named(state)),
        Ailment::Failed(why) => Ailment::Failed(named(why)),
    })
}

fn executable_of(node: &Object) -> String {
    node.content()["metadata"]["annotations"][EXECUTABLE_ANNOTATION].text().into()
}

pub fn has_changed_executable(delta: &Delta) -> bool {
    let before = delta.change.previous.as_deref().map(executable_of);
    delta.change.removed || before != Some(executable_of(&delta.change.object))
}

/// Once an upgrade is over, names the servers and nodes that run another executable than the release's.
pub fn show_exceptions(status: &mut Value, view: &View, now: Time) {
    let (kind, image) = ("ExecutableApplied", Turn::in_status(status).image);
    if image.is_empty() || history::is_under_way(status) {
        return Condition::remove_from(status, kind);
    }
    let servers: Vec<_> = servers::reports(view).into_iter().map(|(_, report)| report).collect();
    let own_nodes: BTreeSet<_> = servers.iter().filter_map(|server| server.node.as_deref()).collect();
    let nodes = view.list(NODES, "").filter(|node| !is_simulated(node));
    let nodes = nodes.filter(|node| !own_nodes.contains(node.key.name.as_str()) && executable_of(node) != image);
    let servers = servers.iter().filter(|server| server.running != image);
    let names: Vec<_> = servers
        .map(|it| format!("server {}", it.name))
        .chain(nodes.map(|it| format!("node {}", it.key.name)))
        .collect();
    let message = format!(
        "These run another executable: {}. Each needs --allow-upgrades, and a joined node also --machine-config and \
         a pool that selects {}",
        listed(names.iter().cloned(), MAX_NAMED, ", "),
        config_key().name,
    );
    let (reason, message) = if names.is_empty() { ("", "") } else { ("NotAllowed", message.as_str()) };
    Condition::new(kind, names.is_empty(), reason, message).set_in(status, now);
}

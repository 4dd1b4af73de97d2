//! The facts about a pool, and which pool a node belongs to.

use berth_api::resource::MACHINE_CONFIG_POOLS;
use berth_api::{JsonExt, Key, Labels, Object, Selector};
use berth_view::View;
use serde::Deserialize;
use serde_json::Value;
use smol_str::SmolStr;

use crate::{MASTER, WORKER};

#[derive(Debug, PartialEq)]
pub struct Pool {
    pub name: SmolStr,
    pub is_paused: bool,
    /// The rendered config that its nodes should have. Empty until there is one.
    pub target: SmolStr,
    configs: Option<Selector>,
    nodes: Option<Selector>,
    max_unavailable: Value,
}

pub enum Home<'a> {
    None,
    Pool(&'a Pool),
    /// Several custom pools select it.
    Contested(Vec<&'a Pool>),
}

impl Pool {
    pub fn of(object: &Object) -> Self {
        let spec = object.content().unset("spec");
        // As in OpenShift, an empty selector selects nothing.
        let selector = |field: &str| Selector::deserialize(&spec[field]).ok().filter(|it| !it.0.is_empty());
        Self {
            name: object.key.name.clone(),
            is_paused: spec["paused"].flag(),
            target: spec["configuration"]["name"].text().into(),
            configs: selector("machineConfigSelector"),
            nodes: selector("nodeSelector").filter(|_| !object.is_deleting()),
            max_unavailable: spec["maxUnavailable"].clone(),
        }
    }

    pub fn key(&self) -> Key {
        Key::new(MACHINE_CONFIG_POOLS, "", self.name.clone())
    }

    pub fn takes(&self, config: &Object) -> bool {
        !is_a_pools(config) && self.configs.as_ref().is_some_and(|selector| selector.matches(&config.labels))
    }

    /// Never 0: `paused` is the way to stop.
    pub fn max_unavailable(&self, size: usize) -> usize {
        self.max_unavailable.scaled(size as i64, false).unwrap_or(1).max(1) as usize
    }
}

pub fn is_a_pools(config: &Object) -> bool {
    config.controller().is_some_and(|owner| owner.kind == "MachineConfigPool")
}

/// `master` beats a custom pool, which beats `worker`.
pub fn home<'a>(pools: impl Iterator<Item = &'a Pool>, labels: &Labels) -> Home<'a> {
    let (mut worker, mut custom) = (None, Vec::new());
    for pool in pools.filter(|pool| pool.nodes.as_ref().is_some_and(|selector| selector.matches(labels))) {
        match pool.name.as_str() {
            MASTER => return Home::Pool(pool),
            WORKER => worker = Some(pool),
            _ => custom.push(pool),
        }
    }
    match custom[..] {
        [] => worker.map_or(Home::None, Home::Pool),
        [pool] => Home::Pool(pool),
        _ => Home::Contested(custom),
    }
}

pub fn pool_of(view: &View, node: &str) -> Option<SmolStr> {
    let pools: Vec<_> = view.list(MACHINE_CONFIG_POOLS, "").map(|pool| Pool::of(pool)).collect();
    match home(pools.iter(), &view.node(node)?.labels) {
        Home::Pool(pool) => Some(pool.name.clone()),
        _ => None,
    }
}

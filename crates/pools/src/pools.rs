//! The decider for all pools: which of its keys a change makes due, and the drains that it runs.

use std::collections::BTreeMap;

use berth_api::resource::{BUDGETS, MACHINE_CONFIG_POOLS, MACHINE_CONFIGS, NODES, PODS};
use berth_api::{Change, Key};
use berth_drain::{Drain, Options};
use berth_view::{Context, Decider, Decision, Delta, Transition, View};
use smol_str::SmolStr;

use crate::pool::{Home, Pool, home};
use crate::rendering::Rendering;
use crate::survey::Member;
use crate::{Notes, Settings};

pub struct Pools {
    pub(crate) settings: Settings,
    pub(crate) pools: BTreeMap<SmolStr, Pool>,
    pub(crate) members: BTreeMap<SmolStr, Member>,
    /// By pool.
    pub(crate) renderings: BTreeMap<SmolStr, Rendering>,
    /// By node.
    pub(crate) drains: BTreeMap<SmolStr, Drain>,
    has_new_sources: bool,
    turns: usize,
}

/// The key under which turns begin.
fn all_pools() -> Key {
    Key::new(MACHINE_CONFIG_POOLS, "", "")
}

impl Pools {
    pub fn new(settings: Settings) -> Self {
        let (pools, members, renderings, drains) = Default::default();
        Self { settings, pools, members, renderings, drains, has_new_sources: false, turns: 0 }
    }

    pub(crate) fn pool_of(&self, member: &Member) -> Option<&Pool> {
        match home(self.pools.values(), &member.node.labels) {
            Home::Pool(pool) => Some(pool),
            _ => None,
        }
    }

    pub(crate) fn members_of<'a>(&'a self, pool: &'a Pool) -> impl Iterator<Item = &'a Member> {
        self.members.values().filter(|member| self.pool_of(member).is_some_and(|own| own.name == pool.name))
    }

    fn wake_pools(&self, due: &mut Vec<Key>) {
        due.extend((!self.pools.is_empty()).then(all_pools));
        due.extend(self.pools.values().map(Pool::key));
    }

    fn observe_node(&mut self, view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let (key, object) = (delta.key(), &delta.change.object);
        let member = delta.node.after.clone().map(|node| Member { node, notes: Notes::of(object) });
        if self.members.get(&key.name) == member.as_ref() {
            return;
        }
        let before = self.members.remove(&key.name).and_then(|before| before.notes.turn);
        let turn = member.as_ref().and_then(|member| member.notes.turn.clone());
        self.turns = self.turns + usize::from(turn.is_some()) - usize::from(before.is_some());
        let is_draining = member.as_ref().is_some_and(|member| member.notes.is_draining());
        self.members.extend(member.map(|member| (key.name.clone(), member)));
        if !is_draining || turn != before {
            self.drains.remove(&key.name);
        }
        match self.drains.get_mut(&key.name) {
            Some(drain) => drain.observe(view, delta, due),
            None if is_draining => drop(self.drains.insert(key.name.clone(), start_drain(view, delta, due))),
            None => {}
        }
        due.push(key.clone());
        // A failure here calls off the other drains.
        due.extend(self.drains.keys().cloned().map(Key::node));
        self.wake_pools(due);
    }

    fn observe_pool(&mut self, delta: &Delta, due: &mut Vec<Key>) {
        let name = &delta.key().name;
        let pool = (!delta.change.removed).then(|| Pool::of(&delta.change.object));
        due.push(delta.key().clone());
        if self.pools.get(name) != pool.as_ref() {
            self.pools.remove(name);
            self.pools.extend(pool.map(|pool| (name.clone(), pool)));
            self.has_new_sources = true;
            due.extend(self.members.keys().cloned().map(Key::node));
            self.wake_pools(due);
        }
    }

    fn render(&mut self, context: &Context) {
        if std::mem::take(&mut self.has_new_sources) && self.settings.renders {
            let mut earlier = std::mem::take(&mut self.renderings);
            for (name, pool) in &self.pools {
                let rendering = Rendering::refresh(earlier.remove(name), pool, context.view, context.now);
                self.renderings.insert(name.clone(), rendering);
            }
        }
    }
}

/// As in OpenShift, pods that have no controller or an emptyDir go too.
fn start_drain(view: &View, node: &Delta, due: &mut Vec<Key>) -> Drain {
    fn added<T>(after: Option<std::sync::Arc<T>>) -> Transition<T> {
        Transition { before: None, after }
    }
    let name = &node.key().name;
    let options =
        Options { nodes: [name.clone()].into(), force: true, delete_emptydir_data: true, ..Options::default() };
    let mut drain = Drain::new(options);
    let change = Change::added(node.change.object.clone());
    drain.observe(view, &Delta { change, pod: added(None), node: added(node.node.after.clone()) }, due);
    for pod in view.pods_on(name) {
        let change = Change::added(pod.object.clone());
        drain.observe(view, &Delta { change, pod: added(Some(pod.clone())), node: added(None) }, due);
    }
    drain
}

impl Decider for Pools {
    fn name(&self) -> &'static str {
        "machineconfigcontroller"
    }

    fn observe(&mut self, view: &View, delta: &Delta, due: &mut Vec<Key>) {
        match delta.key().resource.as_str() {
            NODES => self.observe_node(view, delta, due),
            MACHINE_CONFIG_POOLS => self.observe_pool(delta, due),
            MACHINE_CONFIGS => {
                self.has_new_sources = true;
                self.wake_pools(due);
            }
            BUDGETS if self.turns > 0 => {
                self.drains.values_mut().for_each(|drain| drain.observe(view, delta, due));
                self.wake_pools(due);
            }
            PODS if !self.drains.is_empty() => {
                let mut nodes: Vec<_> = delta.pod.iter().filter_map(|pod| pod.node.clone()).collect();
                nodes.dedup();
                for node in nodes {
                    let Some(drain) = self.drains.get_mut(&node) else { continue };
                    drain.observe(view, delta, due);
                    due.push(Key::node(node));
                    self.wake_pools(due);
                }
            }
            _ => {}
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        self.render(context);
        match key.resource.as_str() {
            NODES => self.advance(key, context),
            PODS => {
                let node = context.view.pod(key).and_then(|pod| pod.node.as_ref());
                let drain = node.and_then(|node| self.drains.get_mut(node));
                drain.map(|drain| drain.decide(key, context)).unwrap_or_default()
            }
            _ if key.name.is_empty() => self.begin_turns(context),
            _ => self.tend_pool(key, context),
        }
    }

    /// A pool's status comes last, since it tells what the drains have found.
    fn priority(&self, _: &View, key: &Key) -> i32 {
        -i32::from(key.resource == MACHINE_CONFIG_POOLS && !key.name.is_empty())
    }
}

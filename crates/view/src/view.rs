//! The whole cluster at one revision, with the indexes that spare decisions from scanning it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use berth_api::resource::{BUDGETS, NODES, PODS};
use berth_api::{Change, Key, Kinds, Labels, Object, ObjectSet, Revision, Selector};
use smol_str::SmolStr;

use crate::{Budget, Node, Pod, Policy, Shape};

#[derive(Clone)]
pub struct View {
    pub kinds: Kinds,
    pub policy: Policy,
    revision: Revision,
    objects: ObjectSet,
    pods: BTreeMap<Key, Arc<Pod>>,
    nodes: BTreeMap<SmolStr, Arc<Node>>,
    budgets: BTreeMap<Key, Budget>,
    by_owner: Index<SmolStr>,
    pods_by_node: Index<SmolStr>,
    /// By namespace first.
    pods_by_shape: BTreeMap<SmolStr, Index<Arc<Shape>>>,
    /// Labelled objects that have no controller, and so may be adopted.
    strays: BTreeSet<Key>,
}

/// A change, with the facts that it replaced and brought.
pub struct Delta {
    pub change: Change,
    pub pod: Transition<Pod>,
    pub node: Transition<Node>,
}

/// Both are `None` for a change to another kind.
pub struct Transition<T> {
    pub before: Option<Arc<T>>,
    pub after: Option<Arc<T>>,
}

impl<T> Transition<T> {
    const NONE: Self = Self { before: None, after: None };

    pub fn iter(&self) -> impl Iterator<Item = &Arc<T>> {
        self.before.iter().chain(&self.after)
    }
}

impl Delta {
    pub fn key(&self) -> &Key {
        &self.change.object.key
    }
}

/// No group in it is empty.
#[derive(Clone)]
struct Index<K>(BTreeMap<K, ObjectSet>);

impl<K: Ord + Clone> Index<K> {
    const fn new() -> Self {
        Self(BTreeMap::new())
    }

    fn put(&mut self, group: &K, object: &Arc<Object>) {
        self.0.entry(group.clone()).or_default().insert(object.clone());
    }

    fn remove(&mut self, group: &K, key: &Key) {
        if self.0.get_mut(group).is_some_and(|objects| objects.remove(key).is_some() && objects.is_empty()) {
            self.0.remove(group);
        }
    }

    fn get(&self, group: &K) -> impl Iterator<Item = &Arc<Object>> + use<'_, K> {
        self.0.get(group).into_iter().flat_map(ObjectSet::iter)
    }
}

impl View {
    /// Also returns each object as a delta, for deciders to observe now that the view is whole.
    pub fn new(kinds: Kinds, revision: Revision, objects: Vec<Arc<Object>>) -> (Self, Vec<Delta>) {
        let mut view = Self {
            kinds,
            policy: Policy::default(),
            revision,
            objects: ObjectSet::default(),
            pods: BTreeMap::new(),
            nodes: BTreeMap::new(),
            budgets: BTreeMap::new(),
            by_owner: Index::new(),
            pods_by_node: Index::new(),
            pods_by_shape: BTreeMap::new(),
            strays: BTreeSet::new(),
        };
        let deltas = objects.into_iter().map(|object| view.apply(Change::added(object))).collect();
        (view, deltas)
    }

    pub fn apply(&mut self, change: Change) -> Delta {
        self.kinds.observe(&change);
        let key = &change.object.key;
        self.revision = self.revision.max(change.object.revision);
        let current = Some(&change.object).filter(|_| !change.removed);
        let previous = match current {
            Some(object) => self.objects.insert(object.clone()),
            None => self.objects.remove(key),
        };
        previous.iter().flat_map(|object| &*object.owners).for_each(|owner| self.by_owner.remove(&owner.uid, key));
        if let Some(object) = current {
            object.owners.iter().for_each(|owner| self.by_owner.put(&owner.uid, object));
        }
        if current.is_some_and(|object| object.controller().is_none() && object.labels != Labels::default()) {
            self.strays.insert(key.clone());
        } else if previous.is_some() {
            self.strays.remove(key);
        }
        // Validation lets in nothing that these cannot read.
        let (mut pod, mut node) = (Transition::NONE, Transition::NONE);
        match key.resource.as_str() {
            PODS => pod = self.replace_pod(key, current.and_then(|object| Pod::of(object).ok())),
            NODES => {
                node.after = current.and_then(|object| Node::of(object).ok()).map(Arc::new);
                node.before = replace(&mut self.nodes, &key.name, node.after.clone());
            }
            BUDGETS => drop(replace(&mut self.budgets, key, current.and_then(|object| Budget::of(object).ok()))),
            _ => {}
        }
        Delta { change, pod, node }
    }

    fn replace_pod(&mut self, key: &Key, pod: Option<Pod>) -> Transition<Pod> {
        let shapes = self.pods_by_shape.entry(key.namespace.clone()).or_insert_with(Index::new);
        let after = pod.map(|pod| {
            let shared = shapes.0.get_key_value(&pod.shape).map(|(shape, _)| shape.clone());
            Arc::new(Pod { shape: shared.unwrap_or(pod.shape), ..pod })
        });
        let before = replace(&mut self.pods, key, after.clone());
        if let Some(pod) = &before {
            shapes.remove(&pod.shape, key);
            pod.node.iter().for_each(|node| self.pods_by_node.remove(node, key));
        }
        if let Some(pod) = &after {
            shapes.put(&pod.shape, &pod.object);
            pod.node.iter().for_each(|node| self.pods_by_node.put(node, &pod.object));
        }
        if shapes.0.is_empty() {
            self.pods_by_shape.remove(&key.namespace);
        }
        Transition { before, after }
    }

    pub fn revision(&self) -> Revision {
        self.revision
    }

    pub fn get(&self, key: &Key) -> Option<&Arc<Object>> {
        self.objects.get(key)
    }

    /// The objects of one resource in one namespace, or the cluster-scoped ones if that is empty.
    pub fn list<'a>(&'a self, resource: &str, namespace: &str) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        let first = Key::new(resource, namespace, "");
        self.objects.starting_at(Bound::Included(&first)).take_while(move |object| same_list(&object.key, &first))
    }

    pub fn strays<'a>(&'a self, resource: &str, namespace: &str) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        let first = Key::new(resource, namespace, "");
        self.strays.range(first.clone()..).take_while(move |key| same_list(key, &first)).filter_map(|key| self.get(key))
    }

    /// The objects that name `uid` as an owner.
    pub fn dependents<'a>(&'a self, uid: &SmolStr) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        self.by_owner.get(uid)
    }

    pub fn pod(&self, key: &Key) -> Option<&Arc<Pod>> {
        self.pods.get(key)
    }

    pub fn pods_on<'a>(&'a self, node: &SmolStr) -> impl Iterator<Item = &'a Arc<Pod>> + use<'a> {
        self.pods_by_node.get(node).filter_map(|object| self.pod(&object.key))
    }

    pub fn pods_matching<'a>(
        &'a self,
        namespace: &str,
        selector: &'a Selector,
    ) -> impl Iterator<Item = &'a Arc<Pod>> + use<'a> {
        let shapes = self.pods_by_shape.get(namespace).into_iter().flat_map(|index| &index.0);
        shapes
            .filter(|(shape, _)| selector.matches(&shape.labels))
            .flat_map(|(_, objects)| objects.iter())
            .filter_map(|object| self.pod(&object.key))
    }

    pub fn node(&self, name: &str) -> Option<&Arc<Node>> {
        self.nodes.get(name)
    }

    pub fn budget(&self, key: &Key) -> Option<&Budget> {
        self.budgets.get(key)
    }

    /// The disruption budgets that cover a pod.
    pub fn budgets_of<'a>(&'a self, pod: &'a Object) -> impl Iterator<Item = &'a Budget> {
        let nearby = self.budgets.range(pod.key.sibling(BUDGETS, "")..);
        let nearby = nearby.take_while(|(key, _)| key.namespace == pod.key.namespace).map(|(_, budget)| budget);
        nearby.filter(|budget| budget.spec.selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels)))
    }
}

fn same_list(one: &Key, other: &Key) -> bool {
    one.resource == other.resource && one.namespace == other.namespace
}

fn replace<K: Ord + Clone, V>(map: &mut BTreeMap<K, V>, key: &K, value: Option<V>) -> Option<V> {
    match value {
        Some(value) => map.insert(key.clone(), value),
        None => map.remove(key),
    }
}

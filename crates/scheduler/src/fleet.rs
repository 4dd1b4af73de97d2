//! The nodes and what is placed on them, laid out so that looking at every node is cheap.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_api::{Key, Labels};
use berth_view::{HostPort, Node, Pod, Shape};
use smol_str::SmolStr;

use crate::related::Relations;

/// A position in `Fleet::slots`.
pub type SlotId = usize;

/// Where the pods of one shape are.
pub type Cohort = BTreeMap<SlotId, Count>;

/// What kube-scheduler's scores take a pod to ask for if it does not say.
pub const ASSUMED_REQUESTS: [(&str, i64); 2] = [("cpu", 100), ("memory", 200 << 20)];

#[derive(Default)]
pub struct Fleet {
    pub slots: Vec<Slot>,
    /// Goes up whenever a node changes or the slots do.
    pub node_version: u64,
    /// Goes up whenever anything that bears on placement changes.
    pub version: u64,
    cohorts: BTreeMap<Arc<Shape>, Cohort>,
    relations: Relations,
    /// Where the pods of each workload are, less those being deleted.
    pub workloads: BTreeMap<SmolStr, BTreeMap<SlotId, i64>>,
    pub nominations: BTreeMap<Key, Nomination>,
    nominations_changed: bool,
    /// How many placed pods have each priority.
    priorities: BTreeMap<i32, i64>,
    slot_ids: BTreeMap<SmolStr, SlotId>,
    vacant: Vec<SlotId>,
    placed: BTreeMap<Key, (Arc<Pod>, SlotId)>,
    namespaces: BTreeMap<SmolStr, Labels>,
    /// The claims that only one pod may use at a time.
    exclusive_claims: BTreeSet<Key>,
    /// How many placed pods name each claim.
    claim_users: BTreeMap<Key, i64>,
}

/// Room on a node that is kept for a pod while its victims leave.
pub struct Nomination {
    pub pod: Arc<Pod>,
    pub node: SmolStr,
    /// Those that are not being deleted yet.
    pub victims: Vec<Arc<Pod>>,
}

/// It outlives its node for as long as pods are bound to that name.
#[derive(Default)]
pub struct Slot {
    pub name: SmolStr,
    pub node: Option<Arc<Node>>,
    pub ports: Vec<HostPort>,
    /// The shares of CPU, memory and pod places that are requested, summed, in millionths.
    pub load: i64,
    /// How many pods leave out each of `ASSUMED_REQUESTS`.
    pub unstated: [i64; 2],
    /// Wide enough that no sum of requests overflows.
    requested: BTreeMap<SmolStr, i128>,
}

#[derive(Clone, Copy, Default)]
pub struct Count {
    pub all: i64,
    /// Not being deleted.
    pub staying: i64,
}

impl Slot {
    pub fn has_room(&self, resource: &str, amount: i64) -> bool {
        amount == 0 || self.requested(resource) + i128::from(amount) <= self.allocatable(resource)
    }

    pub fn requested(&self, resource: &str) -> i128 {
        self.requested.get(resource).copied().unwrap_or(0)
    }

    pub fn allocatable(&self, resource: &str) -> i128 {
        self.node.as_ref().map_or(0, |node| node.allocatable.get(resource).into())
    }

    fn weigh(&mut self) {
        let share =
            |resource| (self.requested(resource) * 1_000_000 / self.allocatable(resource).max(1)).min(1_000_000);
        self.load = (share("cpu") + share("memory") + share("pods")) as i64;
    }
}

impl Fleet {
    pub fn set_node(&mut self, name: &SmolStr, node: Option<Arc<Node>>) {
        let id = self.slot_for(name);
        self.slots[id].node = node;
        self.node_version += 1;
        self.settle(id);
    }

    /// Returns whether the labels of a known namespace changed.
    pub fn set_namespace(&mut self, name: &SmolStr, labels: Option<&Labels>) -> bool {
        let earlier = self.namespaces.remove(name);
        self.namespaces.extend(labels.map(|labels| (name.clone(), labels.clone())));
        self.version += 1;
        earlier.is_some_and(|earlier| Some(&earlier) != labels)
    }

    pub fn set_claim(&mut self, claim: &Key, is_exclusive: bool) {
        self.exclusive_claims.remove(claim);
        self.exclusive_claims.extend(is_exclusive.then(|| claim.clone()));
    }

    pub fn is_taken(&self, claim: &Key) -> bool {
        self.exclusive_claims.contains(claim) && self.claim_users.contains_key(claim)
    }

    pub fn nominate(&mut self, key: &Key, nomination: Option<Nomination>) {
        let claim = |nomination: &Nomination| (nomination.node.clone(), nomination.pod.shape.clone());
        if self.nominations.remove(key).as_ref().map(claim) != nomination.as_ref().map(claim) {
            self.nominations_changed = true;
            self.version += 1;
        }
        self.nominations.extend(nomination.map(|nomination| (key.clone(), nomination)));
    }

    pub fn take_nominations_changed(&mut self) -> bool {
        std::mem::take(&mut self.nominations_changed)
    }

    pub fn nominated_slot(&self, pod: &Key) -> Option<SlotId> {
        self.slot_ids.get(&self.nominations.get(pod)?.node).copied()
    }

    /// The pods whose reserved room in `slot` is closed to `pod`.
    pub fn nominees_before(&self, pod: &Pod, slot: SlotId) -> Vec<Arc<Pod>> {
        let here = self.nominations.values().filter(|it| it.node == self.slots[slot].name).map(|it| &it.pod);
        let waiting = here.filter(|other| other.key != pod.key && !self.has(&other.key));
        waiting.filter(|other| other.shape.priority >= pod.shape.priority).cloned().collect()
    }

    pub fn could_preempt(&self, shape: &Shape) -> bool {
        shape.preempts && self.priorities.keys().next().is_some_and(|lowest| *lowest < shape.priority)
    }

    /// Counts a pod in or out, to see what would fit then. The caller undoes it, so the version stays.
    pub fn suppose(&mut self, pod: &Pod, slot: SlotId, sign: i64) {
        let version = self.version;
        self.count(pod, slot, sign);
        self.version = version;
    }

    pub fn namespace_labels(&self, name: &SmolStr) -> Labels {
        self.namespaces.get(name).cloned().unwrap_or_default()
    }

    /// At least the cohorts that bear on a pod of this shape through affinity, anti-affinity or spread.
    pub fn related(&self, shape: &Shape) -> Vec<(&Arc<Shape>, &Cohort)> {
        self.relations.candidates(shape).into_iter().filter_map(|other| self.cohorts.get_key_value(other)).collect()
    }

    pub fn has(&self, pod: &Key) -> bool {
        self.placed.contains_key(pod)
    }

    /// Whether the pod was placed by a binding that has not been seen yet.
    pub fn is_unconfirmed(&self, pod: &Key) -> bool {
        self.placed.get(pod).is_some_and(|(pod, _)| pod.node.is_none())
    }

    /// Returns whether the pod was already placed and now counts differently.
    pub fn place(&mut self, pod: &Arc<Pod>, node: &SmolStr) -> bool {
        if let Some((known, slot)) = self.placed.get_mut(&pod.key)
            && (&known.shape, known.is_deleting(), &self.slots[*slot].name) == (&pod.shape, pod.is_deleting(), node)
        {
            // A pod that has arrived can be a victim.
            self.version += u64::from(known.node.is_none());
            *known = pod.clone();
            return false;
        }
        let was_placed = self.release(&pod.key);
        let slot = self.slot_for(node);
        self.placed.insert(pod.key.clone(), (pod.clone(), slot));
        self.count(pod, slot, 1);
        was_placed
    }

    /// Returns whether the pod was placed.
    pub fn release(&mut self, key: &Key) -> bool {
        let Some((pod, slot)) = self.placed.remove(key) else { return false };
        self.count(&pod, slot, -1);
        true
    }

    fn count(&mut self, pod: &Pod, slot: SlotId, sign: i64) {
        let (shape, staying) = (&pod.shape, if pod.is_deleting() { 0 } else { sign });
        let ports = &mut self.slots[slot].ports;
        for port in &shape.host_ports {
            match ports.iter().position(|held| held == port).filter(|_| sign < 0) {
                Some(index) => drop(ports.swap_remove(index)),
                None => ports.push(port.clone()),
            }
        }
        add(&mut self.priorities, shape.priority, sign);
        shape.claims(&pod.key).for_each(|(claim, _)| add(&mut self.claim_users, claim, sign));
        for (resource, amount) in shape.requests.iter() {
            *self.slots[slot].requested.entry(resource.clone()).or_default() += i128::from(sign) * i128::from(amount);
        }
        for (pods, (resource, _)) in self.slots[slot].unstated.iter_mut().zip(ASSUMED_REQUESTS) {
            *pods += if shape.requests.get(resource) == 0 { sign } else { 0 };
        }
        let cohort = self.cohorts.entry(shape.clone()).or_default();
        if cohort.is_empty() {
            self.relations.add(shape);
        }
        let count = cohort.entry(slot).or_default();
        *count = Count { all: count.all + sign, staying: count.staying + staying };
        if count.all == 0 {
            cohort.remove(&slot);
        }
        if cohort.is_empty() {
            self.cohorts.remove(shape);
            self.relations.remove(shape);
        }
        if let Some(workload) = shape.workload.as_ref().filter(|_| staying != 0) {
            let counts = self.workloads.entry(workload.clone()).or_default();
            add(counts, slot, staying);
            if counts.is_empty() {
                self.workloads.remove(workload);
            }
        }
        self.settle(slot);
    }

    fn slot_for(&mut self, name: &SmolStr) -> SlotId {
        *self.slot_ids.entry(name.clone()).or_insert_with(|| {
            let id = self.vacant.pop().unwrap_or(self.slots.len());
            self.slots.resize_with(self.slots.len().max(id + 1), Slot::default);
            self.slots[id] = Slot { name: name.clone(), ..Slot::default() };
            self.node_version += 1;
            id
        })
    }

    fn settle(&mut self, id: SlotId) {
        self.version += 1;
        let slot = &mut self.slots[id];
        slot.weigh();
        if slot.node.is_none() && slot.requested("pods") == 0 {
            self.slot_ids.remove(&slot.name);
            self.vacant.push(id);
        }
    }
}

/// Keeps no zeros.
fn add<K: Ord + Clone>(counts: &mut BTreeMap<K, i64>, key: K, amount: i64) {
    let count = counts.entry(key.clone()).or_default();
    *count += amount;
    if *count == 0 {
        counts.remove(&key);
    }
}

//! What a node's network needs to know of the cluster, and no more, so that most updates change nothing.

mod policy;
mod service;

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::sync::Arc;

use berth_api::network::{Cidr, PEER_LABELS, POD_RANGE_LABEL, SERVICE_NAME_LABEL, SYSTEM_NAMESPACE};
use berth_api::resource::{ENDPOINT_SLICES, NAMESPACES, NETWORK_POLICIES, NODES, PODS, SERVICES};
use berth_api::{JsonExt, Key, Labels, Object, Update, ZONE_LABEL, stable_hash};
use parking_lot::RwLock;
use smol_str::SmolStr;

use crate::hub;
use crate::overlay::Tunnels;
pub use policy::{Pod, Policy, PortRange, Rule, Target};
pub use service::{Endpoint, Port, Protocol, Service, Slice};

pub const RESOURCES: [&str; 6] = [NAMESPACES, NODES, NETWORK_POLICIES, PODS, SERVICES, ENDPOINT_SLICES];
/// A pod that is deleted as it starts may still ask to be let in, and should get its answer at once.
const MAX_DEPARTED: usize = 64;

pub type SharedFacts = Arc<RwLock<Facts>>;

#[derive(Default)]
pub struct Facts {
    /// The name of this one.
    pub node: SmolStr,
    pub namespaces: BTreeMap<SmolStr, Labels>,
    pub services: BTreeMap<Key, Service>,
    pub policies: BTreeMap<Key, Policy>,
    /// Those of this node, by UID.
    pub pods: BTreeMap<SmolStr, Pod>,
    /// Pods that are gone from the API. Their rules stay until they are gone from the node too.
    departed: BTreeSet<SmolStr>,
    nodes: BTreeMap<SmolStr, Node>,
    /// By subject, which is a Service or a policy's peer, and then by name.
    slices: BTreeMap<(Key, SmolStr), Slice>,
    subjects: BTreeMap<Key, Key>,
    cluster_uid: SmolStr,
    listed: BTreeSet<&'static str>,
}

#[derive(PartialEq)]
pub struct Node {
    pub range: Option<Cidr>,
    pub zone: Option<SmolStr>,
    address: Option<Ipv4Addr>,
    pub has_tunnel: bool,
}

impl Node {
    fn of(node: &Object) -> Self {
        let value = node.content();
        let ranges = value["spec"]["podCIDRs"].items().iter().filter_map(|range| range.text().parse::<Cidr>().ok());
        let internal = value["status"]["addresses"].items().iter().filter(|address| address["type"] == "InternalIP");
        Self {
            range: ranges.into_iter().find(|range| (8..=30).contains(&range.length)),
            zone: node.labels.get(ZONE_LABEL).cloned(),
            address: internal.into_iter().find_map(|address| address["address"].text().parse().ok()),
            has_tunnel: node.labels.get(POD_RANGE_LABEL).is_some(),
        }
    }
}

/// Whether that changed anything.
fn set<K: Ord + Clone, V: PartialEq>(map: &mut BTreeMap<K, V>, key: &K, value: Option<V>) -> bool {
    let is_new = map.get(key) != value.as_ref();
    match value {
        Some(value) => map.insert(key.clone(), value),
        None => map.remove(key),
    };
    is_new
}

fn subject_of(slice: &Object) -> Option<Key> {
    match PEER_LABELS.map(|label| slice.labels.get(label).cloned()) {
        [Some(namespace), Some(id)] if slice.key.namespace == SYSTEM_NAMESPACE => {
            Some(Key::new(NETWORK_POLICIES, namespace, id))
        }
        _ => Some(slice.key.sibling(SERVICES, slice.labels.get(SERVICE_NAME_LABEL)?.clone())),
    }
}

impl Facts {
    pub fn new(node: &str) -> Self {
        Self { node: node.into(), ..Self::default() }
    }

    /// Whether that changed anything.
    pub fn apply(&mut self, resource: &'static str, update: Update) -> bool {
        match update {
            Update::Put(object) => self.put(&object, true),
            Update::Removed(object) => self.put(&object, false),
            Update::Reset(objects) => {
                match resource {
                    NAMESPACES => self.namespaces.clear(),
                    NODES => self.nodes.clear(),
                    NETWORK_POLICIES => self.policies.clear(),
                    PODS => self.departed.extend(self.pods.keys().cloned()),
                    SERVICES => self.services.clear(),
                    _ => (self.slices, self.subjects) = Default::default(),
                }
                for object in &objects {
                    self.put(object, true);
                }
                self.listed.insert(resource);
                true
            }
        }
    }

    fn put(&mut self, object: &Arc<Object>, exists: bool) -> bool {
        let (key, current) = (&object.key, Some(object).filter(|_| exists));
        match key.resource.as_str() {
            NAMESPACES => {
                if key.name == SYSTEM_NAMESPACE {
                    self.cluster_uid = object.uid.clone();
                }
                set(&mut self.namespaces, &key.name, current.map(|namespace| namespace.labels.clone()))
            }
            NODES => set(&mut self.nodes, &key.name, current.map(|node| Node::of(node))),
            NETWORK_POLICIES => set(&mut self.policies, key, current.map(Policy::of)),
            SERVICES => set(&mut self.services, key, current.map(|service| Service::of(service))),
            PODS if exists => {
                self.departed.remove(&object.uid);
                set(&mut self.pods, &object.uid, Pod::of(object))
            }
            PODS => self.departed.insert(object.uid.clone()),
            _ => {
                let (before, after) = (self.subjects.remove(key), current.and_then(|slice| subject_of(slice)));
                let left = before.filter(|before| Some(before) != after.as_ref());
                let has_left = left.is_some_and(|subject| set(&mut self.slices, &(subject, key.name.clone()), None));
                let Some(subject) = after else { return has_left };
                self.subjects.insert(key.clone(), subject.clone());
                set(&mut self.slices, &(subject, key.name.clone()), Some(Slice::of(object))) || has_left
            }
        }
    }

    pub fn forget_departed(&mut self, holders: &BTreeMap<Ipv4Addr, String>) {
        if self.departed.len() > MAX_DEPARTED {
            for uid in self.departed.extract_if(.., |uid| !holders.values().any(|holder| holder == uid)) {
                self.pods.remove(&uid);
            }
        }
    }

    pub fn is_whole(&self) -> bool {
        self.listed.len() == RESOURCES.len()
    }

    pub fn own_node(&self) -> Option<&Node> {
        self.nodes.get(&self.node)
    }

    pub fn slices_of<'a>(&'a self, subject: &Key) -> impl Iterator<Item = &'a Slice> + use<'a> {
        let subject = subject.clone();
        let from = self.slices.range((subject.clone(), SmolStr::default())..);
        from.take_while(move |((other, _), _)| *other == subject).map(|(_, slice)| slice)
    }

    pub fn policies_of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Policy> {
        let nearby = self.policies.range(Key::new(NETWORK_POLICIES, pod.namespace.clone(), "")..);
        let nearby = nearby.take_while(|(key, _)| key.namespace == pod.namespace).map(|(_, policy)| policy);
        nearby.filter(|policy| policy.pods.matches(&pod.labels))
    }

    /// `None` if there is no node on another machine.
    pub fn tunnels(&self, range: Cidr) -> Option<Tunnels> {
        // A host with no network has no address but the one that its local machines know.
        let host = self.nodes.values().find_map(|node| hub::host_of(node.address?));
        let end_of = |node: &Node| node.address.and_then(|it| if it.is_loopback() { host } else { Some(it) });
        let address = end_of(self.own_node()?)?;
        let ends = self.nodes.values().filter(|node| node.has_tunnel).filter_map(|node| node.range.zip(end_of(node)));
        let is_elsewhere = |(far, machine): &(Cidr, Ipv4Addr)| *machine != address && !far.overlaps(range);
        let peers: BTreeMap<_, _> = ends.filter(is_elsewhere).collect();
        let id = 1 + (stable_hash(self.cluster_uid.as_str()) % 0xff_ffff) as u32;
        (!peers.is_empty()).then_some(Tunnels { id, address, range, peers })
    }
}

//! Lists the pods that NetworkPolicies name as peers, so that no node has to follow all pods.
//!
//! The lists are EndpointSlices in the system namespace, where a policy's author can neither read nor change them.

use std::collections::BTreeMap;

use berth_api::network::{OTHER_PROXY_LABEL, PEER_LABELS, Peer, SYSTEM_NAMESPACE};
use berth_api::resource::{ENDPOINT_SLICES, NAMESPACES, NETWORK_POLICIES, PODS};
use berth_api::{JsonExt, Key, Object};
use berth_view::{Context, Decider, Decision, Delta, View};
use serde_json::{Value, json};

use super::HEADLESS_LABEL;
use super::member::Member;
use super::slices::{Slices, Template, Wanted};

const MANAGER: &str = "network-policy.berth.dev";

/// A peer's key has the namespace of its policies, and its ID for a name.
#[derive(Default)]
pub struct PolicyPeers {
    /// With the number of mentions.
    peers: BTreeMap<Key, (Peer, usize)>,
    slices: Slices,
}

fn peers_of(policy: &Object) -> Vec<(Key, Peer)> {
    let spec = policy.content()["spec"].take();
    let (ingress, egress) = (spec["ingress"].items(), spec["egress"].items());
    let entries = ingress.iter().map(|rule| &rule["from"]).chain(egress.iter().map(|rule| &rule["to"]));
    let peers = entries.flat_map(JsonExt::items).filter_map(Peer::of).chain(egress.iter().filter_map(Peer::implied_by));
    peers.map(|peer| (policy.key.sibling(NETWORK_POLICIES, peer.id.clone()), peer)).collect()
}

fn peer_of(slice: &Object) -> Option<Key> {
    let [namespace, id] = PEER_LABELS.map(|label| slice.labels.get(label).cloned());
    Some(Key::new(NETWORK_POLICIES, namespace?, id?)).filter(|_| slice.key.namespace == SYSTEM_NAMESPACE)
}

fn covers(key: &Key, peer: &Peer, namespace: &Object) -> bool {
    peer.namespaces.as_ref().map_or(namespace.key.name == key.namespace, |selector| selector.matches(&namespace.labels))
}

impl Decider for PolicyPeers {
    fn name(&self) -> &'static str {
        "network-policy-controller"
    }

    fn observe(&mut self, view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let (key, change) = (delta.key(), &delta.change);
        match key.resource.as_str() {
            NETWORK_POLICIES => {
                let before = if change.removed { Some(&change.object) } else { change.previous.as_ref() };
                for (key, _) in before.into_iter().flat_map(|policy| peers_of(policy)) {
                    self.peers.get_mut(&key).into_iter().for_each(|(_, count)| *count = count.saturating_sub(1));
                    due.push(key);
                }
                for (key, peer) in peers_of(&change.object).into_iter().filter(|_| !change.removed) {
                    self.peers.entry(key.clone()).or_insert((peer, 0)).1 += 1;
                    due.push(key);
                }
                self.peers.retain(|_, (_, count)| *count > 0);
            }
            ENDPOINT_SLICES => self.slices.observe(MANAGER, delta, peer_of, due),
            _ if self.peers.is_empty() => {}
            NAMESPACES => {
                let peers = self.peers.iter();
                let affected = peers.filter(|(key, (peer, _))| change.states().any(|it| covers(key, peer, it)));
                due.extend(affected.map(|(key, _)| key.clone()));
            }
            PODS => {
                let place =
                    |pod: &std::sync::Arc<berth_view::Pod>| Some((Member::of(pod)?.address, pod.labels.clone()));
                let [before, after] = [&delta.pod.before, &delta.pod.after].map(|pod| pod.as_ref().and_then(place));
                let namespace = view.get(&Key::namespace(key.namespace.clone()));
                for (_, labels) in before.iter().chain(&after).filter(|_| before != after) {
                    let affected = self.peers.iter().filter(|(key, (peer, _))| {
                        peer.pods.matches(labels) && namespace.is_none_or(|namespace| covers(key, peer, namespace))
                    });
                    due.extend(affected.map(|(key, _)| key.clone()));
                }
            }
            _ => {}
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let view = context.view;
        let Some((peer, _)) = self.peers.get(key) else { return self.slices.remove(key, view).into_iter().collect() };
        let namespaces = view.list(NAMESPACES, "").filter(|namespace| covers(key, peer, namespace));
        let pods = namespaces.flat_map(|namespace| view.pods_matching(&namespace.key.name, &peer.pods));
        let mut wanted = Wanted::default();
        for member in pods.filter_map(|pod| Member::of(pod)).filter(|member| !member.spec.host_network) {
            let mut ports = BTreeMap::<_, Value>::new();
            for port in member.named_ports() {
                let spelled = json!({"name": port.name, "port": port.container_port, "protocol": port.protocol});
                ports.entry(&port.name).or_insert(spelled);
            }
            let mut endpoint = json!({"addresses": [member.address], "conditions": {"ready": true}});
            endpoint.set("nodeName", member.pod.node.as_deref());
            wanted.add(ports.into_values().collect(), endpoint);
        }
        let [namespace_label, id_label] = PEER_LABELS;
        let labels =
            json!({namespace_label: key.namespace, id_label: key.name, OTHER_PROXY_LABEL: "none", HEADLESS_LABEL: ""});
        let stem = &Key::new(ENDPOINT_SLICES, SYSTEM_NAMESPACE, format!("peer-{}-{}", key.name, key.namespace));
        let template = Template { stem, labels, owner: None, keeps_one: false };
        self.slices.update(MANAGER, key, template, wanted, context).into_iter().collect()
    }
}

//! Gives LoadBalancer Services the addresses of nodes. Each port of the nodes goes to the oldest Service that wants it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_api::resource::{ENDPOINT_SLICES, ENDPOINTS, NODES, SERVICES};
use berth_api::{JsonExt, Key, Notice, Object, Write};
use berth_view::{Context, Decider, Decision, Delta, Readiness, View};
use serde_json::{Value, json};
use smol_str::SmolStr;

use super::api_servers::key_of;
use super::slices::service_of;

const EXCLUDED_LABEL: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
const MAX_ADDRESSES: usize = 16;

/// A protocol and a number.
type Port = (SmolStr, i64);

#[derive(Default)]
pub struct Balancers {
    ports: BTreeMap<Key, BTreeSet<Port>>,
    /// Of the nodes that may take traffic, by name.
    addresses: BTreeMap<SmolStr, SmolStr>,
    /// Why a Service waits, as it was last told.
    told: BTreeMap<Key, String>,
}

fn ports_of(ports: &Value) -> BTreeSet<Port> {
    ports.items().iter().map(|port| (port["protocol"].text().into(), port["port"].int())).collect()
}

fn address_of(node: &Object) -> Option<SmolStr> {
    let addresses = node.content()["status"]["addresses"].take();
    let usable = || addresses.items().iter().filter(|it| it["address"].text().parse::<std::net::Ipv4Addr>().is_ok());
    let find = |kind| usable().find(|it| it["type"] == kind);
    Some(find("ExternalIP").or_else(|| find("InternalIP"))?["address"].text().into())
}

impl Decider for Balancers {
    fn name(&self) -> &'static str {
        "service-controller"
    }

    fn observe(&mut self, _view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let (key, change) = (delta.key(), &delta.change);
        let affects_all = match key.resource.as_str() {
            SERVICES => {
                let spec = change.object.content()["spec"].take();
                let is_ours = !change.removed && spec["type"] == "LoadBalancer" && spec["loadBalancerClass"].is_null();
                let before = self.ports.remove(key);
                if is_ours {
                    self.ports.insert(key.clone(), ports_of(&spec["ports"]));
                    due.push(key.clone());
                } else {
                    self.told.remove(key);
                }
                before.as_ref() != self.ports.get(key)
            }
            NODES => {
                let node = delta.node.after.as_ref().filter(|node| node.labels.get(EXCLUDED_LABEL).is_none());
                let address =
                    node.filter(|it| it.readiness == Readiness::Ready).and_then(|_| address_of(&change.object));
                let before = self.addresses.remove(&key.name);
                self.addresses.extend(address.clone().map(|address| (key.name.clone(), address)));
                before != address
            }
            ENDPOINT_SLICES => {
                due.extend(service_of(&change.object).filter(|service| self.ports.contains_key(service)));
                false
            }
            ENDPOINTS => *key == key_of(ENDPOINTS),
            _ => false,
        };
        if affects_all {
            due.extend(self.ports.keys().cloned());
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let (view, mut decision) = (context.view, Decision::default());
        let (Some(service), Some(ports)) = (view.get(key), self.ports.get(key)) else { return decision };
        let value = service.content();
        let current = value["status"]["loadBalancer"]["ingress"].items();
        // Ours always list their ports. Others are left to whoever wrote them.
        if current.iter().any(|entry| entry["ports"].is_null()) {
            return decision;
        }
        let addresses = self.check_ports(view, service).and_then(|()| self.addresses_for(view, key, &value["spec"]));
        let ports: Value = ports.iter().map(|(protocol, port)| json!({"port": port, "protocol": protocol})).collect();
        let entry = |address| json!({"ip": address, "ipMode": "VIP", "ports": ports});
        let ingress: Vec<_> = addresses.iter().flatten().map(entry).collect();
        if ingress != current {
            let status = json!({"loadBalancer": {"ingress": Some(ingress).filter(|all| !all.is_empty())}});
            decision.write(Write::amend(service, json!({"status": status})).through("status"));
        }
        let told = self.told.remove(key);
        if let Err(why) = addresses {
            let is_news = told.as_ref() != Some(&why);
            decision.notices.extend(is_news.then(|| Notice::warning(service, "SyncLoadBalancerFailed", &why)));
            self.told.insert(key.clone(), why);
        }
        decision
    }
}

impl Balancers {
    fn check_ports(&self, view: &View, service: &Object) -> Result<(), String> {
        let api = view.get(&key_of(ENDPOINTS)).map_or(Value::Null, |endpoints| endpoints.content());
        let api_ports = api["subsets"].items().iter().flat_map(|subset| ports_of(&subset["ports"]));
        let mut holders: BTreeMap<Port, Option<&Key>> = api_ports.map(|port| (port, None)).collect();
        let mut rivals: Vec<(&Arc<Object>, _)> =
            self.ports.iter().filter_map(|(key, ports)| Some((view.get(key)?, ports))).collect();
        // Within one second, whichever has its addresses keeps them.
        let has_none = |rival: &Object| rival.content()["status"]["loadBalancer"]["ingress"].items().is_empty();
        rivals.sort_by_cached_key(|(rival, _)| (rival.created, has_none(rival)));
        for (rival, ports) in rivals {
            match (ports.iter().find_map(|port| holders.get_key_value(port)), rival.key == service.key) {
                (None, false) => holders.extend(ports.iter().map(|port| (port.clone(), Some(&rival.key)))),
                (Some(_), false) => {}
                (None, true) => break,
                (Some(((protocol, port), holder)), true) => {
                    let holder = holder.map_or("the API".into(), |it| format!("Service {}/{}", it.namespace, it.name));
                    return Err(format!("Port {port}/{protocol} of the nodes is taken by {holder}; change spec.ports"));
                }
            }
        }
        Ok(())
    }

    fn addresses_for(&self, view: &View, service: &Key, spec: &Value) -> Result<BTreeSet<SmolStr>, String> {
        if let Some(wanted) = spec["loadBalancerIP"].as_str().filter(|wanted| !wanted.is_empty()) {
            let found = self.addresses.values().find(|address| *address == wanted);
            let missing = || format!("No ready node has the address {wanted}; change spec.loadBalancerIP");
            return found.map(|address| [address.clone()].into()).ok_or_else(missing);
        }
        let hosts = (spec["externalTrafficPolicy"] == "Local").then(|| hosts_of(view, service));
        let hosts = hosts.filter(|hosts| !hosts.is_empty());
        let nodes = self.addresses.iter().filter(|(node, _)| hosts.as_ref().is_none_or(|hosts| hosts.contains(*node)));
        Ok(nodes.take(MAX_ADDRESSES).map(|(_, address)| address.clone()).collect())
    }
}

/// The nodes on which a Service has an endpoint that serves.
fn hosts_of(view: &View, service: &Key) -> BTreeSet<SmolStr> {
    let mut hosts = BTreeSet::new();
    for slice in view.list(ENDPOINT_SLICES, &service.namespace).filter(|it| service_of(it).as_ref() == Some(service)) {
        let slice = slice.content();
        let serves = |it: &&Value| it["conditions"]["ready"] != false || it["conditions"]["serving"] == true;
        hosts.extend(slice["endpoints"].items().iter().filter(serves).map(|it| it["nodeName"].text().into()));
    }
    hosts
}

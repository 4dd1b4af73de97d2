//! Leads the addresses and ports of Services, and the host ports of pods, to their endpoints.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, SocketAddrV4};

use berth_api::Key;

use super::{MASQUERADE_BIT, Ruleset, Setup};
use crate::facts::{Endpoint, Facts, Port, Protocol, Service};

const ADDRESSES: (&str, &str) = ("addresses", "type ipv4_addr . inet_proto . inet_service : verdict");
const NODE_PORTS: (&str, &str) = ("node-ports", "type inet_proto . inet_service : verdict");
const CLUSTER_ADDRESSES: (&str, &str) = ("cluster-addresses", "type ipv4_addr");
/// Each endpoint of this node, paired with itself. Unless its source is rewritten, such a request is never answered.
const HAIRPINS: (&str, &str) = ("hairpins", "type ipv4_addr . ipv4_addr");
const CLIENTS: &str = "type ipv4_addr; flags dynamic,timeout; size 65535";

type Backends = BTreeSet<SocketAddrV4>;
type Candidate<'a> = (&'a Endpoint, u16);

/// An address and a port that lead to a chain. No address stands for all of the machine's.
struct Front {
    address: Option<Ipv4Addr>,
    port: u16,
    protocol: Protocol,
    chain: String,
    backends: Backends,
}

struct Builder<'a> {
    rules: &'a mut Ruleset,
    facts: &'a Facts,
    setup: &'a Setup<'a>,
    /// They are claimed last, so that none can take over a cluster address.
    external: Vec<Front>,
}

pub fn add(rules: &mut Ruleset, facts: &Facts, setup: &Setup) {
    for (name, definition) in [ADDRESSES, NODE_PORTS, CLUSTER_ADDRESSES, HAIRPINS] {
        rules.set(name, definition);
    }
    let mut builder = Builder { rules, facts, setup, external: Vec::new() };
    for (address, pod) in setup.pods(facts) {
        pod.ports.iter().for_each(|(port, host)| builder.add_host_port(address, port, *host));
    }
    for (key, service) in facts.services.iter().filter(|(_, service)| !service.has_other_proxy) {
        let Some(address) = service.address else { continue };
        builder.rules.set(CLUSTER_ADDRESSES.0, CLUSTER_ADDRESSES.1).add(address);
        service.ports.iter().for_each(|port| builder.add_port(key, service, port));
    }
    std::mem::take(&mut builder.external).into_iter().for_each(|front| builder.claim(front));
}

fn masquerade(packets: &str) -> String {
    format!("{packets} meta mark set meta mark | {MASQUERADE_BIT}")
}

/// Those that are ready or, for want of any, those that still serve as they go.
fn usable<'a>(candidates: impl Iterator<Item = Candidate<'a>>) -> Vec<Candidate<'a>> {
    let (ready, rest): (Vec<_>, Vec<_>) = candidates.partition(|(endpoint, _)| endpoint.is_ready);
    if ready.is_empty() { rest.into_iter().filter(|(endpoint, _)| endpoint.is_draining).collect() } else { ready }
}

fn backends(candidates: &[Candidate]) -> Backends {
    candidates.iter().map(|(endpoint, port)| SocketAddrV4::new(endpoint.address, *port)).collect()
}

impl Builder<'_> {
    fn claim(&mut self, Front { address, port, protocol, chain, backends }: Front) {
        let ((name, definition), key) = match address {
            Some(address) => (ADDRESSES, format!("{address} . {protocol} . {port}")),
            None => (NODE_PORTS, format!("{protocol} . {port}")),
        };
        if self.rules.set(name, definition).claim(key, format!("goto {chain}")) && protocol == Protocol::Udp {
            self.rules.udp.insert((address, port), backends);
        }
    }

    fn add_hairpin(&mut self, address: Ipv4Addr) {
        self.rules.set(HAIRPINS.0, HAIRPINS.1).add(format!("{address} . {address}"));
    }

    /// Without bridge filtering, a reply from one pod to another would miss its translation.
    fn bridge_detour(&self) -> Option<String> {
        let from_pods = self.setup.range.map(|range| format!("ip saddr {range}")).unwrap_or_default();
        (!self.setup.filters_bridges).then(|| masquerade(&from_pods))
    }

    fn add_host_port(&mut self, pod: Ipv4Addr, &Port { protocol, number, on_node, .. }: &Port, host: Option<Ipv4Addr>) {
        let Some(port) = on_node else { return };
        let (chain, backend) = (format!("host-port/{pod}/{protocol}/{number}"), SocketAddrV4::new(pod, number));
        // A pod may not name another machine's address, and so take its traffic.
        let translation = format!("fib daddr type local meta l4proto {protocol} dnat ip to {backend}");
        self.rules.chain(&chain, self.bridge_detour().into_iter().chain([translation]).collect());
        self.add_hairpin(pod);
        self.external.push(Front { address: host, port, protocol, chain, backends: [backend].into() });
    }

    /// Narrows them to this node's or its zone's, if they all have such hints and some are for here.
    fn preferred<'a>(&self, candidates: Vec<Candidate<'a>>) -> Vec<Candidate<'a>> {
        let places = [Some(&self.facts.node), self.facts.own_node().and_then(|node| node.zone.as_ref())];
        let near = places.iter().enumerate().find_map(|(level, place)| {
            let place = place.filter(|_| candidates.iter().all(|(it, _)| !it.hints[level].is_empty()))?;
            let near: Vec<_> = candidates.iter().copied().filter(|(it, _)| it.hints[level].contains(place)).collect();
            (!near.is_empty()).then_some(near)
        });
        near.unwrap_or(candidates)
    }

    fn add_port(&mut self, key: &Key, service: &Service, port: &Port) {
        let (facts, range, protocol) = (self.facts, self.setup.range, port.protocol);
        let id = format!("{}/{}/{protocol}/{}", key.namespace, key.name, port.number);
        let slices = facts.slices_of(key).filter_map(|slice| Some((slice, slice.port(&port.name, protocol)?)));
        let candidates: Vec<_> =
            slices.flat_map(|(slice, port)| slice.endpoints.iter().map(move |it| (it, port))).collect();
        let is_local =
            |(it, _): &Candidate| it.node == facts.node || range.is_some_and(|range| range.contains(it.address));
        let all = backends(&self.preferred(usable(candidates.iter().copied())));
        let local = backends(&usable(candidates.iter().copied().filter(is_local)));
        candidates.iter().filter(|it| is_local(it)).for_each(|(endpoint, _)| self.add_hairpin(endpoint.address));
        // A flow may go on to an endpoint that takes no new ones.
        let serving: Vec<_> = candidates.into_iter().filter(|(it, _)| it.is_ready || it.is_draining).collect();
        let front = |address, port, chain: &String| Front {
            address,
            port,
            protocol,
            chain: chain.clone(),
            backends: backends(&serving),
        };

        let (to_all, to_local) = (format!("all/{id}"), format!("local/{id}"));
        // An endpoint on another node must answer an outsider through this one.
        let mut choice: Vec<_> = range.map(|range| masquerade(&format!("ip saddr != {range}"))).into_iter().collect();
        choice.extend(self.choice(&id, service, protocol, &all));
        self.rules.chain(&to_all, if all.is_empty() { vec!["goto refuse".into()] } else { choice });
        if service.is_internal_local || service.is_external_local {
            let mut choice = self.choice(&id, service, protocol, &local);
            choice.push(if all.is_empty() { "goto refuse" } else { "drop" }.into());
            self.rules.chain(&to_local, choice);
        }
        self.claim(front(service.address, port.number, if service.is_internal_local { &to_local } else { &to_all }));

        if port.on_node.is_none() && service.external_addresses.is_empty() && service.balancer_addresses.is_empty() {
            return;
        }
        let (outside, mut balancer) = (format!("outside/{id}"), format!("outside/{id}"));
        let entry = if service.is_external_local {
            let insiders =
                range.map(|range| format!("ip saddr {range}")).into_iter().chain(["fib saddr type local".into()]);
            insiders.map(|packets| format!("{packets} goto {to_all}")).chain([format!("goto {to_local}")]).collect()
        } else {
            range.is_none().then(|| masquerade("")).into_iter().chain([format!("goto {to_all}")]).collect()
        };
        self.rules.chain(&outside, entry);
        if let Some(ranges) = &service.source_ranges {
            balancer = format!("balancer/{id}");
            let allowed = ranges.iter().map(|range| format!("ip saddr {range} goto {outside}"));
            self.rules.chain(&balancer, allowed.chain(["drop".into()]).collect());
        }
        self.external.extend(port.on_node.map(|node_port| front(None, node_port, &outside)));
        self.external.extend(service.balancer_addresses.iter().map(|it| front(Some(*it), port.number, &balancer)));
        self.external.extend(service.external_addresses.iter().map(|it| front(Some(*it), port.number, &outside)));
    }

    /// The rules that pick one of `backends`, each as likely as the others.
    fn choice(&mut self, id: &str, service: &Service, protocol: Protocol, backends: &Backends) -> Vec<String> {
        let (mut returning, mut new) = (Vec::from_iter(self.bridge_detour()), Vec::new());
        for (index, backend) in backends.iter().enumerate() {
            let mut action = format!("meta l4proto {protocol} dnat ip to {backend}");
            let fallback = (index + 1 == backends.len() && service.affinity_seconds.is_some()).then(|| action.clone());
            if let Some(seconds) = service.affinity_seconds {
                let clients = format!("clients/{id}/{}/{}", backend.ip(), backend.port());
                self.rules.set(&clients, CLIENTS);
                action = format!("update @{clients} {{ ip saddr timeout {seconds}s }} {action}");
                returning.push(format!("ip saddr @{clients} {action}"));
            }
            new.push(match backends.len() - index {
                1 => action,
                left => format!("numgen random mod {left} 0 {action}"),
            });
            // A rule whose set is full does nothing.
            new.extend(fallback);
        }
        [returning, new].concat()
    }
}

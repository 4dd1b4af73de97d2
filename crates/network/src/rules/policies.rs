//! Gives each pod that a policy isolates a chain for each direction, which returns what is allowed and drops the rest.

use std::net::Ipv4Addr;

use berth_api::network::{Peer, SYSTEM_NAMESPACE};
use berth_api::resource::NETWORK_POLICIES;
use berth_api::{Key, Labels, hashed_suffix};

use super::{Ruleset, Setup};
use crate::dns;
use crate::facts::{Facts, Pod, Port, PortRange, Protocol, Rule, Target};

const CHAINS: &str = "type ipv4_addr : verdict";

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Ingress,
    Egress,
}

struct Builder<'a> {
    rules: &'a mut Ruleset,
    facts: &'a Facts,
    /// The pods whose addresses this node knows at first hand, before their status says so.
    neighbours: Vec<(Ipv4Addr, &'a Pod)>,
    setup: &'a Setup<'a>,
}

/// Policies allow DNS by naming the pods that serve it in Kubernetes, so the name server passes for one of those.
fn name_server() -> Pod {
    let port = |name: &str, protocol| (Port { name: name.into(), protocol, number: dns::PORT, on_node: None }, None);
    Pod {
        namespace: SYSTEM_NAMESPACE.into(),
        labels: Labels::from_iter([("k8s-app", dns::SERVICE_NAME)]),
        ports: vec![port("dns", Protocol::Udp), port("dns-tcp", Protocol::Tcp)],
    }
}

/// Tells whether any pod is isolated for ingress.
pub fn add(rules: &mut Ruleset, facts: &Facts, setup: &Setup) -> bool {
    let name_server = name_server();
    let neighbours = setup.pods(facts).chain([(setup.names.address, &name_server)]).collect();
    let (mut builder, mut isolates_any) = (Builder { rules, facts, neighbours, setup }, false);
    for (direction, map) in [(Direction::Ingress, "ingress"), (Direction::Egress, "egress")] {
        builder.rules.set(map, CHAINS);
        for (address, pod) in setup.pods(facts) {
            let Some(allowed) = builder.allowed(direction, address, pod) else { continue };
            let (chain, returns) = (format!("{map}/{address}"), allowed.iter().map(|it| format!("{it} return")));
            builder.rules.chain(&chain, returns.chain(["drop".into()]).collect());
            builder.rules.set(map, CHAINS).claim(address.to_string(), format!("jump {chain}"));
            isolates_any |= direction == Direction::Ingress;
        }
    }
    isolates_any
}

impl<'a> Builder<'a> {
    /// `None` if the pod is not isolated in that direction.
    fn allowed(&mut self, direction: Direction, address: Ipv4Addr, pod: &'a Pod) -> Option<Vec<String>> {
        let policies = self.facts.policies_of(pod);
        let lists =
            policies.filter_map(|it| if direction == Direction::Ingress { &it.ingress } else { &it.egress }.as_ref());
        let lists = Some(lists.collect::<Vec<_>>()).filter(|lists| !lists.is_empty())?;
        let mut allowed = vec![format!("ip saddr {address} ip daddr {address}")];
        for rule in lists.into_iter().flatten() {
            for target in &rule.targets {
                let addresses = self.addresses(direction, pod, target);
                let ports =
                    rule.ports.iter().filter_map(|port| self.ports(direction, pod, rule, target, port.as_ref()));
                allowed.extend(ports.map(|ports| format!("{addresses} {ports}")));
            }
        }
        Some(allowed)
    }

    fn addresses(&mut self, direction: Direction, pod: &Pod, target: &Target) -> String {
        let field = if direction == Direction::Ingress { "ip saddr" } else { "ip daddr" };
        match target {
            Target::Anyone => String::new(),
            Target::Block { range, except } => {
                except.iter().fold(format!("{field} {range}"), |all, except| format!("{all} {field} != {except}"))
            }
            Target::Pods(peer) => format!("{field} @{}", self.set_of(&pod.namespace, peer, None)),
        }
    }

    /// `None` for a name that the pod does not have.
    fn ports(
        &mut self,
        direction: Direction,
        pod: &Pod,
        rule: &Rule,
        target: &Target,
        port: Option<&(Protocol, PortRange)>,
    ) -> Option<String> {
        let Some((protocol, range)) = port else { return Some(String::new()) };
        Some(match range {
            PortRange::Numbers(first, last) if first == last => format!("{protocol} dport {first}"),
            PortRange::Numbers(first, last) => format!("{protocol} dport {first}-{last}"),
            PortRange::Named(name) if direction == Direction::Ingress => {
                format!("{protocol} dport {}", pod.port(name, *protocol)?)
            }
            PortRange::Named(name) => {
                let peer = if let Target::Pods(peer) = target { peer } else { rule.everyone.as_ref()? };
                format!("ip daddr . {protocol} dport @{}", self.set_of(&pod.namespace, peer, Some((name, *protocol))))
            }
        })
    }

    /// The name of the set of a peer's addresses, each with its number for `port` if one is given.
    fn set_of(&mut self, namespace: &str, peer: &Peer, port: Option<(&str, Protocol)>) -> String {
        let suffix =
            port.map(|(name, protocol)| format!("/{protocol}/{}", hashed_suffix(name, 13))).unwrap_or_default();
        let name = format!("peer/{namespace}/{}{suffix}", peer.id);
        if self.rules.has_set(&name) {
            return name;
        }
        let (facts, range) = (self.facts, self.setup.range);
        let set =
            self.rules.set(&name, if port.is_some() { "type ipv4_addr . inet_service" } else { "type ipv4_addr" });
        let mut add = |address: Ipv4Addr, number_of: &dyn Fn(&str, Protocol) -> Option<u16>| match port {
            None => set.add(address),
            Some((name, protocol)) => {
                number_of(name, protocol).into_iter().for_each(|it| set.add(format!("{address} . {it}")))
            }
        };
        let is_in_scope = |pod: &Pod| match &peer.namespaces {
            None => pod.namespace == namespace,
            Some(selector) => facts.namespaces.get(&pod.namespace).is_some_and(|labels| selector.matches(labels)),
        };
        for (address, pod) in
            self.neighbours.iter().filter(|(_, pod)| is_in_scope(pod) && peer.pods.matches(&pod.labels))
        {
            add(*address, &|name, protocol| pod.port(name, protocol));
        }
        for slice in facts.slices_of(&Key::new(NETWORK_POLICIES, namespace, peer.id.clone())) {
            for endpoint in slice.endpoints.iter().filter(|it| range.is_none_or(|range| !range.contains(it.address))) {
                add(endpoint.address, &|name, protocol| slice.port(name, protocol));
            }
        }
        name
    }
}

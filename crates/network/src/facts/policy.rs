//! NetworkPolicies, and the pods that they apply to. What cannot be read allows nothing.

use std::net::Ipv4Addr;
use std::sync::Arc;

use berth_api::network::{Cidr, Peer};
use berth_api::{JsonExt, Labels, Object, Selector};
use serde::Deserialize;
use serde_json::Value;
use smol_str::SmolStr;

use super::service::{Port, Protocol, port_number};

#[derive(PartialEq)]
pub struct Pod {
    pub namespace: SmolStr,
    pub labels: Labels,
    /// Each with the address of the node that its host port is limited to.
    pub ports: Vec<(Port, Option<Ipv4Addr>)>,
}

impl Pod {
    /// `None` for a pod on the host's network.
    pub fn of(object: &Object) -> Option<Self> {
        let spec = Some(object.content()["spec"].take()).filter(|spec| !spec["hostNetwork"].flag())?;
        let sidecars = spec["initContainers"].items().iter().filter(|container| container["restartPolicy"] == "Always");
        let ports = spec["containers"].items().iter().chain(sidecars).flat_map(|container| container["ports"].items());
        let read = |value: &Value| {
            let (mut port, host) = (Port::of(value, "containerPort", "hostPort")?, value["hostIP"].text());
            let address = host.parse::<Ipv4Addr>().ok();
            port.on_node = port.on_node.filter(|_| host.is_empty() || address.is_some());
            Some((port, address.filter(|address| !address.is_unspecified())))
        };
        Some(Self {
            namespace: object.key.namespace.clone(),
            labels: object.labels.clone(),
            ports: ports.filter_map(read).collect(),
        })
    }

    pub fn port(&self, name: &str, protocol: Protocol) -> Option<u16> {
        self.ports.iter().find(|(port, _)| port.name == name && port.protocol == protocol).map(|(port, _)| port.number)
    }
}

pub struct Policy {
    pub object: Arc<Object>,
    pub pods: Selector,
    /// `None` if the policy does not limit that direction.
    pub ingress: Option<Vec<Rule>>,
    pub egress: Option<Vec<Rule>>,
}

impl PartialEq for Policy {
    fn eq(&self, other: &Self) -> bool {
        self.object.revision == other.object.revision
    }
}

pub struct Rule {
    pub targets: Vec<Target>,
    /// `None` stands for any port of any protocol.
    pub ports: Vec<Option<(Protocol, PortRange)>>,
    /// Whose named ports are meant, where a target is not a set of pods.
    pub everyone: Option<Peer>,
}

pub enum Target {
    Anyone,
    Block { range: Cidr, except: Vec<Cidr> },
    Pods(Peer),
}

pub enum PortRange {
    Numbers(u16, u16),
    Named(SmolStr),
}

impl Policy {
    pub fn of(object: &Arc<Object>) -> Self {
        let spec = object.content()["spec"].take();
        let rules = |kind: &str, list: &str, targets: &str| {
            let is_limited = spec["policyTypes"].items().iter().any(|it| it == kind);
            is_limited.then(|| spec[list].items().iter().map(|rule| Rule::of(rule, targets)).collect())
        };
        Self {
            object: object.clone(),
            pods: Selector::deserialize(&spec["podSelector"]).unwrap_or_default(),
            ingress: rules("Ingress", "ingress", "from"),
            egress: rules("Egress", "egress", "to"),
        }
    }
}

impl Rule {
    fn of(rule: &Value, targets: &str) -> Self {
        let targets = match rule[targets].items() {
            [] => vec![Target::Anyone],
            entries => entries.iter().filter_map(Target::of).collect(),
        };
        let ports = match rule["ports"].items() {
            [] => vec![None],
            ports => {
                ports.iter().filter_map(|port| Some((Protocol::of(port), PortRange::of(port)?))).map(Some).collect()
            }
        };
        Self { targets, ports, everyone: Peer::implied_by(rule) }
    }
}

impl Target {
    fn of(entry: &Value) -> Option<Self> {
        let Some(block) = entry.get("ipBlock") else { return Peer::of(entry).map(Self::Pods) };
        let except = block["except"].items().iter().map(|range| range.text().parse().ok()).collect::<Option<_>>()?;
        Some(Self::Block { range: block["cidr"].text().parse().ok()?, except })
    }
}

impl PortRange {
    fn of(port: &Value) -> Option<Self> {
        Some(match &port["port"] {
            Value::Null => Self::Numbers(0, u16::MAX),
            Value::String(name) => Self::Named(name.into()),
            number => {
                let first = port_number(number)?;
                Self::Numbers(first, port_number(&port["endPort"]).unwrap_or(first).max(first))
            }
        })
    }
}

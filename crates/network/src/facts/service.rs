//! Services and their endpoints. Only IPv4 is read.

use std::fmt;
use std::net::Ipv4Addr;

use berth_api::network::{Cidr, OTHER_PROXY_LABEL};
use berth_api::{JsonExt, Object};
use serde_json::Value;
use smol_str::SmolStr;

const SOURCE_RANGES_ANNOTATION: &str = "service.beta.kubernetes.io/load-balancer-source-ranges";
const USUAL_AFFINITY_SECONDS: i64 = 10_800;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protocol {
    Tcp,
    Udp,
    Sctp,
}

impl Protocol {
    pub fn of(port: &Value) -> Self {
        match port["protocol"].text() {
            "UDP" => Self::Udp,
            "SCTP" => Self::Sctp,
            _ => Self::Tcp,
        }
    }
}

/// As both nftables and DNS spell it.
impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Tcp => "tcp",
            Self::Udp => "udp",
            Self::Sctp => "sctp",
        })
    }
}

#[derive(Clone, PartialEq)]
pub struct Port {
    pub name: SmolStr,
    pub protocol: Protocol,
    pub number: u16,
    /// The port of the node that leads here.
    pub on_node: Option<u16>,
}

pub fn port_number(value: &Value) -> Option<u16> {
    u16::try_from(value.int()).ok().filter(|number| *number > 0)
}

impl Port {
    pub fn of(port: &Value, number: &str, on_node: &str) -> Option<Self> {
        let (number, on_node) = (port_number(&port[number])?, port_number(&port[on_node]));
        Some(Self { name: port["name"].text().into(), protocol: Protocol::of(port), number, on_node })
    }

    fn all(list: &Value) -> Vec<Self> {
        list.items().iter().filter_map(|port| Self::of(port, "port", "nodePort")).collect()
    }
}

#[derive(PartialEq)]
pub struct Service {
    pub address: Option<Ipv4Addr>,
    pub external_name: Option<SmolStr>,
    pub ports: Vec<Port>,
    pub external_addresses: Vec<Ipv4Addr>,
    pub balancer_addresses: Vec<Ipv4Addr>,
    /// Who may use the balancer's addresses, if not everyone.
    pub source_ranges: Option<Vec<Cidr>>,
    pub health_port: Option<u16>,
    pub affinity_seconds: Option<i64>,
    pub is_internal_local: bool,
    pub is_external_local: bool,
    pub has_other_proxy: bool,
}

fn parsed<T: std::str::FromStr>(value: &Value) -> Option<T> {
    value.text().parse().ok()
}

impl Service {
    pub fn of(object: &Object) -> Self {
        let service = object.content();
        let (spec, ingress) = (&service["spec"], service["status"]["loadBalancer"]["ingress"].items());
        let annotated = service["metadata"]["annotations"][SOURCE_RANGES_ANNOTATION].text();
        let mut ranges: Vec<_> = spec["loadBalancerSourceRanges"].items().iter().map(JsonExt::text).collect();
        if ranges.is_empty() {
            ranges.extend(annotated.split(',').filter(|range| !range.trim().is_empty()));
        }
        let seconds = spec["sessionAffinityConfig"]["clientIP"]["timeoutSeconds"].as_i64();
        Self {
            address: parsed(&spec["clusterIP"]),
            external_name: (spec["type"] == "ExternalName").then(|| spec["externalName"].text().into()),
            ports: Port::all(&spec["ports"]),
            external_addresses: spec["externalIPs"].items().iter().filter_map(parsed).collect(),
            balancer_addresses: ingress
                .iter()
                .filter(|it| it["ipMode"] != "Proxy")
                .filter_map(|it| parsed(&it["ip"]))
                .collect(),
            source_ranges: (!ranges.is_empty()).then(|| ranges.iter().filter_map(|range| range.parse().ok()).collect()),
            health_port: port_number(&spec["healthCheckNodePort"]),
            affinity_seconds: (spec["sessionAffinity"] == "ClientIP")
                .then(|| seconds.unwrap_or(USUAL_AFFINITY_SECONDS)),
            is_internal_local: spec["internalTrafficPolicy"] == "Local",
            is_external_local: spec["externalTrafficPolicy"] == "Local",
            has_other_proxy: object.labels.get(OTHER_PROXY_LABEL).is_some(),
        }
    }
}

#[derive(PartialEq)]
pub struct Slice {
    pub ports: Vec<Port>,
    pub endpoints: Vec<Endpoint>,
}

#[derive(PartialEq)]
pub struct Endpoint {
    pub address: Ipv4Addr,
    pub hostname: SmolStr,
    pub node: SmolStr,
    pub is_ready: bool,
    /// It is being deleted, and still serves.
    pub is_draining: bool,
    /// The nodes and the zones whose clients should prefer it.
    pub hints: [Box<[SmolStr]>; 2],
}

impl Slice {
    pub fn of(object: &Object) -> Self {
        let slice = object.content();
        Self {
            ports: Port::all(&slice["ports"]),
            endpoints: slice["endpoints"].items().iter().filter_map(Endpoint::of).collect(),
        }
    }

    /// The number of the port that has this name and protocol.
    pub fn port(&self, name: &str, protocol: Protocol) -> Option<u16> {
        self.ports.iter().find(|port| port.name == name && port.protocol == protocol).map(|port| port.number)
    }
}

impl Endpoint {
    fn of(endpoint: &Value) -> Option<Self> {
        let conditions = &endpoint["conditions"];
        let hints =
            |list: &str| endpoint["hints"][list].items().iter().map(|hint| hint["name"].text().into()).collect();
        Some(Self {
            address: parsed(&endpoint["addresses"][0])?,
            hostname: endpoint["hostname"].text().into(),
            node: endpoint["nodeName"].text().into(),
            is_ready: conditions["ready"] != false,
            is_draining: conditions["terminating"] == true && conditions["serving"] != false,
            hints: ["forNodes", "forZones"].map(hints),
        })
    }
}

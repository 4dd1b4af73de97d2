//! What the network's controllers and the nodes agree on.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::str::FromStr;

use serde::Deserialize;
use serde_json::{Value, json};
use smol_str::SmolStr;

use crate::{JsonExt, Selector, hashed_suffix};

pub const SYSTEM_NAMESPACE: &str = "kube-system";
pub const SERVICE_NAME_LABEL: &str = "kubernetes.io/service-name";
/// Service proxies pass over whatever has it.
pub const OTHER_PROXY_LABEL: &str = "service.kubernetes.io/service-proxy-name";
/// On a node of berth's own pod network: the first address of the range that it would like.
pub const POD_RANGE_LABEL: &str = "berth.dev/pod-range";
/// On a Lease whose holder is the address of a server.
pub const API_SERVER_LABEL: &str = "berth.dev/api-server";
/// On an EndpointSlice that lists the pods of a `Peer`: the namespace of its policy, and its `id`.
pub const PEER_LABELS: [&str; 2] = ["berth.dev/policy-namespace", "berth.dev/policy-peer"];

/// As in a URL.
pub fn authority(host: &str, port: u16) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

/// Whether the host of a URL is this machine.
pub fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// A block of IPv4 addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cidr {
    pub first: Ipv4Addr,
    pub length: u8,
}

impl Cidr {
    pub const POD_RANGE_LENGTH: u8 = 24;

    pub fn around(address: Ipv4Addr, length: u8) -> Self {
        let hosts = u32::MAX.checked_shr(length.into()).unwrap_or(0);
        Self { first: Ipv4Addr::from_bits(address.to_bits() & !hosts), length }
    }

    pub fn contains(self, address: Ipv4Addr) -> bool {
        Self::around(address, self.length) == self
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.contains(other.first) || other.contains(self.first)
    }

    /// Each of the 8,192 ranges that a node may get, all in 10.224.0.0/11, from 10.244.0.0/24 on and round.
    pub fn pod_ranges() -> impl Iterator<Item = Self> + Clone {
        let range = |second, third| Self::around(Ipv4Addr::new(10, second, third, 0), Self::POD_RANGE_LENGTH);
        (244..=255).chain(224..244).flat_map(move |second| (0..=255).map(move |third| range(second, third)))
    }
}

impl FromStr for Cidr {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (address, length) = text.trim().split_once('/').ok_or(())?;
        let length = length.parse().ok().filter(|length| *length <= 32).ok_or(())?;
        Ok(Self::around(address.parse().map_err(drop)?, length))
    }
}

impl fmt::Display for Cidr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.first, self.length)
    }
}

/// The pods that one entry of a NetworkPolicy's `from` or `to` selects.
#[derive(Clone, Debug, PartialEq)]
pub struct Peer {
    /// Equal entries have the same.
    pub id: SmolStr,
    /// `None` for the policy's own.
    pub namespaces: Option<Selector>,
    pub pods: Selector,
}

impl Peer {
    /// `None` for an `ipBlock`.
    pub fn of(entry: &Value) -> Option<Self> {
        let read = |field: &str| entry.get(field).map(Selector::deserialize).transpose().ok();
        let (namespaces, pods) = (read("namespaceSelector")?, read("podSelector")?);
        let id = hashed_suffix(entry.to_string(), 13).into();
        (namespaces.is_some() || pods.is_some()).then(|| Self { id, namespaces, pods: pods.unwrap_or_default() })
    }

    /// Every pod of the cluster, if an egress rule names a port and does not say of which pods.
    pub fn implied_by(rule: &Value) -> Option<Self> {
        let names_port = rule["ports"].items().iter().any(|port| port["port"].is_string());
        let is_open = rule["to"].items().is_empty() || rule["to"].items().iter().any(|to| to["ipBlock"].is_object());
        Self::of(&json!({"namespaceSelector": {}})).filter(|_| names_port && is_open)
    }
}

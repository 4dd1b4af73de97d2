//! The addresses and ports that Services hold, and the records that reserve them.
//!
//! A record is written before its Service, and notes the Service's revision at that moment. That tells a write that is
//! still under way from a Service that has moved on, whose record anyone may take over at once.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use serde_json::{Value, json};

use crate::resource::{IP_ADDRESSES, LEASES, SERVICES};
use crate::{JsonExt, Key, Object, Revision, Time};

const PORT_NAMESPACE: &str = "kube-system";
const PORT_PREFIX: &str = "berth-node-port-";
const RESERVED_AT: &str = "berth.dev/reserved-at";
const SERVICE_REVISION: &str = "berth.dev/service-revision";
/// How long the write of a Service may lag behind its reservation.
const PATIENCE_SECONDS: i64 = 60;

/// Something that only one Service can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Slot {
    Address(Ipv4Addr),
    Port(u16),
}

impl Slot {
    pub fn address(value: &Value) -> Option<Self> {
        value.as_str()?.parse().ok().map(Self::Address)
    }

    pub fn port(value: &Value) -> Option<Self> {
        value.as_u64()?.try_into().ok().map(Self::Port)
    }

    pub fn held_by(service: &Value) -> BTreeSet<Self> {
        let spec = &service["spec"];
        let ports = spec["ports"].items().iter().map(|port| &port["nodePort"]).chain([&spec["healthCheckNodePort"]]);
        ports.filter_map(Self::port).chain(Self::address(&spec["clusterIP"])).collect()
    }

    pub fn recorded_at(key: &Key) -> Option<Self> {
        let slot = match (key.resource.as_str(), key.namespace.as_str()) {
            (IP_ADDRESSES, _) => Self::Address(key.name.parse().ok()?),
            (LEASES, PORT_NAMESPACE) => Self::Port(key.name.strip_prefix(PORT_PREFIX)?.parse().ok()?),
            _ => return None,
        };
        (slot.key() == *key).then_some(slot)
    }

    /// Where its record is: an IPAddress or a Lease.
    pub fn key(self) -> Key {
        match self {
            Self::Address(address) => Key::new(IP_ADDRESSES, "", address.to_string()),
            Self::Port(port) => Key::new(LEASES, PORT_NAMESPACE, format!("{PORT_PREFIX}{port}")),
        }
    }

    /// `revision` is that of the Service now, or 0 if it does not exist yet.
    pub fn record(self, service: &Key, revision: Revision, now: Time) -> Value {
        let Key { namespace, name, .. } = service;
        let mut metadata = json!({"annotations": {RESERVED_AT: now, SERVICE_REVISION: revision.to_string()}});
        let spec = match self {
            Self::Port(_) => json!({"holderIdentity": format!("{namespace}/{name}")}),
            Self::Address(_) => {
                metadata["labels"] = json!({
                    "ipaddress.kubernetes.io/ip-family": "IPv4",
                    "ipaddress.kubernetes.io/managed-by": "ipallocator.k8s.io",
                });
                json!({"parentRef": {"resource": SERVICES, "namespace": namespace, "name": name}})
            }
        };
        json!({"metadata": metadata, "spec": spec})
    }
}

impl From<Slot> for Value {
    fn from(slot: Slot) -> Self {
        match slot {
            Slot::Address(address) => address.to_string().into(),
            Slot::Port(port) => port.into(),
        }
    }
}

/// What a record says.
pub struct Reservation {
    pub service: Key,
    pub revision: Revision,
    made: Time,
}

#[derive(Debug, PartialEq)]
pub enum Standing {
    InUse,
    /// The Service may still be written, until then.
    Pending(Time),
    Stale,
}

impl Reservation {
    /// `None` for an object that somebody else made, which is left alone.
    pub fn of(record: &Object) -> Option<Self> {
        let record = record.value();
        let (notes, parent) = (&record["metadata"]["annotations"], &record["spec"]["parentRef"]);
        let holder = record["spec"]["holderIdentity"].text().split_once('/');
        let (namespace, name) = holder.unwrap_or((parent["namespace"].text(), parent["name"].text()));
        Some(Self {
            service: Key::new(SERVICES, namespace, name),
            revision: notes[SERVICE_REVISION].text().parse().ok()?,
            made: Time::of(&notes[RESERVED_AT])?,
        })
    }

    /// `service` is the one that it names, read no earlier than the record.
    pub fn standing(&self, slot: Slot, service: Option<&Object>, now: Time) -> Standing {
        let deadline = self.made.end_of_second().plus_seconds(PATIENCE_SECONDS);
        match service {
            Some(service) if Slot::held_by(&service.value()).contains(&slot) => Standing::InUse,
            _ if service.map_or(0, |it| it.revision) == self.revision && now < deadline => Standing::Pending(deadline),
            _ => Standing::Stale,
        }
    }
}

/// The addresses of an IPv4 block that a Service may have: all but the first and the last.
pub fn usable_addresses(cidr: &str) -> Option<std::ops::Range<u32>> {
    let (address, length) = cidr.split_once('/')?;
    let hosts = u32::MAX.checked_shr(length.parse().ok()?).filter(|hosts| *hosts > 0)?;
    let first = address.parse::<Ipv4Addr>().ok()?.to_bits() & !hosts;
    Some(first + 1..first | hosts)
}

/// The Service that stands for the API itself. It has the first address of the cluster's range.
pub fn kubernetes_service() -> (Key, Value) {
    let service = json!({
        "metadata": {"labels": {"component": "apiserver", "provider": "kubernetes"}},
        "spec": {"clusterIP": "10.96.0.1", "ports": [{"name": "https", "port": 443, "targetPort": 6443}]},
    });
    (Key::new(SERVICES, "default", "kubernetes"), service)
}

//! Where the proxy of a pod, a Service or a node leads.

use std::net::IpAddr;
use std::sync::atomic::{AtomicUsize, Ordering};

use berth_api::network::SERVICE_NAME_LABEL;
use berth_api::resource::{ENDPOINT_SLICES, NODES, PODS};
use berth_api::{JsonExt, Key, Labels, Query, Reason, Selector, Status};
use berth_store::Store;
use serde_json::Value;

use crate::nodes;

const HTTP_PORT: u16 = 80;

/// Takes a Service's endpoints in turn.
static TURN: AtomicUsize = AtomicUsize::new(0);

/// `[SCHEME:]NAME[:PORT]`.
pub struct Wanted<'a> {
    pub key: Key,
    pub is_https: bool,
    /// A name or a number, or empty.
    port: &'a str,
}

pub enum Backend {
    Address(IpAddr, u16),
    /// The agent of the node.
    Agent,
}

impl<'a> Wanted<'a> {
    pub fn parse(key: &'a Key) -> Result<Self, Status> {
        let (scheme, name, port) = match key.name.split(':').collect::<Vec<_>>()[..] {
            [name] => ("", name, ""),
            [name, port] => ("", name, port),
            [scheme @ ("" | "http" | "https"), name, port] => (scheme, name, port),
            _ => {
                let message = format!("{:?} must be NAME, NAME:PORT, http:NAME:PORT or https:NAME:PORT", key.name);
                return Err(Reason::BadRequest.because(message));
            }
        };
        Ok(Self { key: Key { name: name.into(), ..key.clone() }, is_https: scheme == "https", port })
    }

    pub fn find(&self, store: &Store) -> Result<Backend, Status> {
        let object = store.get(&self.key).ok_or_else(|| Status::not_found(&self.key))?.value();
        let (address, port) = match self.key.resource.as_str() {
            PODS => (object["status"]["podIP"].text().to_owned(), self.pod_port(&object)?),
            NODES
                if self.port.is_empty()
                    || nodes::agent_port(&object).is_some_and(|port| self.port.parse() == Ok(port)) =>
            {
                return Ok(Backend::Agent);
            }
            NODES => {
                (nodes::address(&object).unwrap_or_default().into(), self.port.parse().map_err(|_| self.no_port())?)
            }
            _ => self.endpoint(store, &object)?,
        };
        let refuse = |why| Err(Reason::BadRequest.because(format!("{} {:?} {why}", self.key.resource, self.key.name)));
        match address.parse::<IpAddr>().map(|address| address.to_canonical()) {
            Ok(address) if is_elsewhere(address) => Ok(Backend::Address(address, port)),
            Ok(_) => refuse(format!("has the address {address}, which is not allowed")),
            Err(_) => refuse("has no address".into()),
        }
    }

    fn no_port(&self) -> Status {
        Reason::BadRequest.because(format!("{} {:?} has no port {:?}", self.key.resource, self.key.name, self.port))
    }

    fn pod_port(&self, pod: &Value) -> Result<u16, Status> {
        let containers = ["containers", "initContainers"].into_iter().flat_map(|list| pod["spec"][list].items());
        let mut declared = containers.flat_map(|container| container["ports"].items());
        let found = match self.port {
            "" => declared.next().map_or(Some(HTTP_PORT), |port| number(&port["containerPort"])),
            name => name.parse().ok().or_else(|| number(&declared.find(|port| port["name"] == name)?["containerPort"])),
        };
        found.ok_or_else(|| self.no_port())
    }

    fn endpoint(&self, store: &Store, service: &Value) -> Result<(String, u16), Status> {
        let (Key { namespace, name, .. }, ports) = (&self.key, service["spec"]["ports"].items());
        let unavailable = |why| Reason::ServiceUnavailable.because(why);
        let is_wanted = |port: &&Value| match self.port.parse::<u16>() {
            Ok(wanted) => port["port"] == wanted && port["protocol"] == "TCP",
            Err(_) => port["name"].text() == self.port || self.port.is_empty() && ports.len() == 1,
        };
        let port = ports.iter().find(is_wanted);
        let port =
            port.ok_or_else(|| unavailable(format!("no service port {:?} found for service {name:?}", self.port)))?;
        let labels = Selector::exactly(&Labels::from_iter([(SERVICE_NAME_LABEL, name.clone())]));
        let slices = store.list(&Query { namespace: namespace.clone(), labels, ..Query::all(ENDPOINT_SLICES) }).items;
        let slices: Vec<_> = slices.iter().map(|slice| slice.value()).collect();
        let mut ready = Vec::new();
        for slice in &slices {
            let same = slice["ports"].items().iter().find(|it| it["name"].text() == port["name"].text());
            let endpoints = slice["endpoints"].items().iter().filter(|it| it["conditions"]["ready"] != false);
            ready.extend(endpoints.filter_map(|endpoint| Some((endpoint, number(&same?["port"])?))));
        }
        let first = TURN.fetch_add(1, Ordering::Relaxed) % ready.len().max(1);
        ready.rotate_left(first);
        let found = ready.iter().find(|(endpoint, _)| is_pod(store, namespace, endpoint));
        let found = found.map(|(endpoint, port)| (endpoint["addresses"][0].text().to_owned(), *port));
        found.ok_or_else(|| unavailable(format!("no endpoints available for service {name:?}")))
    }
}

fn number(port: &Value) -> Option<u16> {
    port.as_u64()?.try_into().ok()
}

/// Whoever can write endpoints must not be able to point the server at any address they like.
fn is_pod(store: &Store, namespace: &str, endpoint: &Value) -> bool {
    let pod = store.get(&Key::new(PODS, namespace, endpoint["targetRef"]["name"].text()));
    pod.is_some_and(|pod| {
        let (status, address) = (pod.value().unset("status"), &endpoint["addresses"][0]);
        status["podIP"] == *address || status["podIPs"].items().iter().any(|it| it["ip"] == *address)
    })
}

/// Loopback and link-local addresses would lead to what only the server's own machine may reach.
fn is_elsewhere(address: IpAddr) -> bool {
    let is_local = match address {
        IpAddr::V4(address) => address.is_link_local() || address.is_broadcast(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    !(is_local || address.is_loopback() || address.is_unspecified() || address.is_multicast())
}

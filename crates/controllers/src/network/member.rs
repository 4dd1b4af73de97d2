//! A pod as an endpoint.

use std::net::Ipv4Addr;

use berth_api::JsonExt;
use berth_view::Pod;
use serde::Deserialize;
use serde_json::{Value, json};
use smol_str::SmolStr;

pub struct Member<'a> {
    pub pod: &'a Pod,
    pub address: Ipv4Addr,
    pub spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Document {
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub hostname: SmolStr,
    pub subdomain: SmolStr,
    pub host_network: bool,
    containers: Vec<Container>,
    init_containers: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    restart_policy: SmolStr,
    ports: Vec<Port>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Port {
    pub name: SmolStr,
    pub protocol: SmolStr,
    pub container_port: u16,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    #[serde(rename = "podIP")]
    address: SmolStr,
}

impl<'a> Member<'a> {
    /// `None` unless the pod holds an address that an endpoint may have.
    pub fn of(pod: &'a Pod) -> Option<Self> {
        let Document { spec, status } = Some(pod).filter(|pod| !pod.is_finished())?.decode().ok()?;
        let address: Ipv4Addr = status.address.parse().ok()?;
        let is_special =
            address.is_loopback() || address.is_unspecified() || address.is_link_local() || address.is_multicast();
        (!is_special).then_some(Self { pod, address, spec })
    }

    pub fn named_ports(&self) -> impl Iterator<Item = &Port> {
        let sidecars = self.spec.init_containers.iter().filter(|container| container.restart_policy == "Always");
        let ports = self.spec.containers.iter().chain(sidecars).flat_map(|container| &container.ports);
        ports.filter(|port| !port.name.is_empty())
    }

    /// Where a Service's ports lead in this pod. One whose target the pod does not name is left out.
    pub fn targets(&self, ports: &[Value]) -> Vec<Value> {
        let target = |port: &Value| {
            let is_named = |it: &&Port| port["targetPort"] == *it.name && port["protocol"] == *it.protocol;
            let named = || self.named_ports().find(is_named).map(|it| it.container_port.into());
            let number = port["targetPort"].as_i64().or_else(named)?;
            let mut target = json!({"name": port["name"].text(), "port": number, "protocol": port["protocol"]});
            target.set("appProtocol", port["appProtocol"].clone());
            Some(target)
        };
        ports.iter().filter_map(target).collect()
    }

    /// The fields that Endpoints and EndpointSlices spell alike.
    pub fn description(&self, service: &str) -> Value {
        let (key, Spec { hostname, subdomain, .. }) = (&self.pod.key, &self.spec);
        let mut fields =
            json!({"targetRef": {"kind": "Pod", "namespace": key.namespace, "name": key.name, "uid": self.pod.uid}});
        fields.set("nodeName", self.pod.node.as_deref());
        fields.set("hostname", Some(hostname.as_str()).filter(|name| !name.is_empty() && subdomain == service));
        fields
    }
}

//! Calls to other servers. The registry works out where they go, and whoever runs it makes them.

use std::time::Duration;

use async_trait::async_trait;
use base64::Engine;
use berth_api::network::SERVICE_NAME_LABEL;
use berth_api::resource::{ENDPOINT_SLICES, ENDPOINTS, PODS, SERVICES};
use berth_api::{JsonExt, Key, Labels, Query, Selector, find_condition};
use berth_store::Store;
use serde::Deserialize;
use serde_json::Value;

use super::schema::format::Url;
use crate::Registry;

#[async_trait]
pub trait Outbound: Send + Sync {
    /// Posts JSON, and returns the JSON of a successful answer.
    async fn post(&self, to: &Destination, path: &str, body: &Value, timeout: Duration) -> Result<Value, String>;
}

/// An HTTPS server.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Destination {
    /// Hosts and ports, any one of which will do.
    pub addresses: Vec<(String, u16)>,
    /// The name on its certificate.
    pub name: String,
    /// The port that was asked for, which a Service may map to another.
    pub port: u16,
    /// PEM. If it is empty, the machine's own authorities are trusted.
    pub authorities: Vec<u8>,
    pub is_unverified: bool,
}

/// Why a Service leads nowhere.
pub struct Unreachable {
    pub reason: &'static str,
    pub message: String,
}

impl Registry {
    /// Until this is called, every webhook counts as unreachable.
    pub fn call_out_through(&self, outbound: Box<dyn Outbound>) {
        drop(self.extensions.outbound.set(outbound));
    }

    /// Where a webhook's `clientConfig` or an APIService's `spec` leads now.
    pub fn destination(&self, config: &Value) -> Result<Destination, Unreachable> {
        let (addresses, name, port) = match Url::parse(config["url"].text()).map(|url| url.name_and_port()) {
            Some((name, port)) => {
                let port = port.parse().unwrap_or(443);
                (vec![(name.to_owned(), port)], name.to_owned(), port)
            }
            None => {
                let service = &config["service"];
                let key = Key::new(SERVICES, service["namespace"].text(), service["name"].text());
                let port = port_of(&service["port"]).unwrap_or(443);
                (resolve(&self.store, &key, port)?, format!("{}.{}.svc", key.name, key.namespace), port)
            }
        };
        let authorities = base64::prelude::BASE64_STANDARD.decode(config["caBundle"].text()).unwrap_or_default();
        Ok(Destination { addresses, name, port, authorities, is_unverified: config["insecureSkipTLSVerify"].flag() })
    }

    pub(super) async fn call_webhook(&self, config: &Value, review: &Value, seconds: u64) -> Result<Value, String> {
        let outbound = self.extensions.outbound.get().ok_or("this server makes no calls")?;
        let to = self.destination(config).map_err(|unreachable| unreachable.message)?;
        let path = Url::parse(config["url"].text()).map_or(config["service"]["path"].text(), |url| url.path);
        let path = format!("/{}?timeout={seconds}s", path.trim_start_matches('/'));
        outbound.post(&to, &path, review, Duration::from_secs(seconds)).await
    }
}

fn port_of(number: &Value) -> Option<u16> {
    number.as_u64()?.try_into().ok()
}

fn resolve(store: &Store, key: &Key, number: u16) -> Result<Vec<(String, u16)>, Unreachable> {
    let fail = |reason, what: &str| Unreachable {
        reason,
        message: format!("service/{} in {:?} {what}", key.name, key.namespace),
    };
    let spec = store.get(key).ok_or_else(|| fail("ServiceNotFound", "is not present"))?.value().unset("spec");
    if spec["type"] == "ExternalName" {
        return Ok(vec![(spec["externalName"].text().into(), number)]);
    }
    let port = spec["ports"].items().iter().find(|port| port["port"] == number && port["protocol"] != "UDP");
    let port = port.ok_or_else(|| fail("ServicePortError", &format!("is not listening on port {number}")))?;
    let list = |resource: &str, labels: Labels| {
        let query =
            Query { namespace: key.namespace.clone(), labels: Selector::exactly(&labels), ..Query::all(resource) };
        store.list(&query).items.into_iter().filter(|object| !object.is_deleting()).map(|object| object.value())
    };
    let at = |host: &Value, ports: &Value| {
        let named = ports.items().iter().find(|it| it["name"].text() == port["name"].text())?;
        Some((host.as_str()?.to_owned(), port_of(&named["port"])?))
    };
    let mut found = Vec::new();
    for slice in list(ENDPOINT_SLICES, Labels::from_iter([(SERVICE_NAME_LABEL, key.name.clone())])) {
        let ready = slice["endpoints"].items().iter().filter(|endpoint| endpoint["conditions"]["ready"] != false);
        found.extend(ready.filter_map(|endpoint| at(&endpoint["addresses"][0], &slice["ports"])));
    }
    if let Some(endpoints) = store.get(&key.sibling(ENDPOINTS, key.name.clone())).filter(|_| found.is_empty()) {
        for subset in endpoints.value()["subsets"].items() {
            found.extend(subset["addresses"].items().iter().filter_map(|address| at(&address["ip"], &subset["ports"])));
        }
    }
    if let Some(labels) = Labels::deserialize(&spec["selector"]).ok().filter(|_| found.is_empty()) {
        found.extend(list(PODS, labels).filter_map(|pod| pod_address(&pod, port)));
    }
    if found.is_empty() { Err(fail("MissingEndpoints", "has no endpoints available")) } else { Ok(found) }
}

fn pod_address(pod: &Value, port: &Value) -> Option<(String, u16)> {
    let mut declared = pod["spec"]["containers"].items().iter().flat_map(|container| container["ports"].items());
    let number = match &port["targetPort"] {
        name @ Value::String(_) => &declared.find(|declared| declared["name"] == *name)?["containerPort"],
        number if number.int() > 0 => number,
        _ => &port["port"],
    };
    let is_ready = find_condition(&pod["status"], "Ready")["status"] == "True";
    Some((pod["status"]["podIP"].as_str().filter(|_| is_ready)?.into(), port_of(number)?))
}

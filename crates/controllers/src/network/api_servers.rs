//! Makes the servers, each of which holds a Lease, the endpoints of the `kubernetes` Service.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use berth_api::network::{API_SERVER_LABEL, SERVICE_NAME_LABEL, SYSTEM_NAMESPACE};
use berth_api::resource::{ENDPOINT_SLICES, ENDPOINTS, LEASES, SERVICES};
use berth_api::{JsonExt, Key, Time, Write};
use berth_view::{Context, Decider, Decision, Delta, View};
use serde_json::{Value, json};

use super::SKIP_MIRROR_LABEL;
use super::mirroring::mirrored;
use super::slices::{Slices, Template, service_of};

const MANAGER: &str = "api-servers.berth.dev";

#[derive(Default)]
pub struct ApiServers {
    leases: BTreeSet<Key>,
    slices: Slices,
}

pub fn key_of(resource: &str) -> Key {
    Key::new(resource, "default", "kubernetes")
}

impl Decider for ApiServers {
    fn name(&self) -> &'static str {
        "kubernetes-endpoints-controller"
    }

    fn observe(&mut self, _view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let (key, change) = (delta.key(), &delta.change);
        match key.resource.as_str() {
            LEASES if key.namespace == SYSTEM_NAMESPACE => {
                let was_listed = self.leases.remove(key);
                let is_listed = !change.removed && change.object.labels.get(API_SERVER_LABEL).is_some();
                self.leases.extend(is_listed.then(|| key.clone()));
                due.extend((was_listed || is_listed).then(|| key_of(SERVICES)));
            }
            ENDPOINTS if *key == key_of(ENDPOINTS) => due.push(key_of(SERVICES)),
            ENDPOINT_SLICES => self.slices.observe(MANAGER, delta, service_of, due),
            _ => {}
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let (view, mut decision) = (context.view, Decision::default());
        if *key != key_of(SERVICES) {
            return decision;
        }
        let mut by_port = BTreeMap::<u16, BTreeSet<_>>::new();
        for lease in self.leases.iter().filter_map(|key| view.get(key)) {
            let spec = lease.content()["spec"].take();
            // The only server of a cluster does not renew its Lease, which has no duration.
            let renewed = Time::of(&spec["renewTime"]).unwrap_or(lease.created);
            let end = spec["leaseDurationSeconds"].as_i64().map(|seconds| renewed.plus_seconds(seconds));
            if end.is_some_and(|end| end <= context.now) {
                decision.write(Write::delete_with(lease, berth_api::DeleteOptions::of_unchanged(lease)));
            } else if let Ok(address) = spec["holderIdentity"].text().parse::<SocketAddr>() {
                by_port.entry(address.port()).or_default().insert(address.ip());
                end.into_iter().for_each(|end| decision.wake_by(end));
            }
        }
        // Some server is running this, so the last ones known are a better guess than none.
        if by_port.is_empty() {
            return decision;
        }
        let subsets = by_port.iter().map(|(port, addresses)| {
            let addresses: Value = addresses.iter().map(|address| json!({"ip": address})).collect();
            json!({"addresses": addresses, "ports": [{"name": "https", "port": port, "protocol": "TCP"}]})
        });
        let subsets: Vec<_> = subsets.collect();
        let endpoints = json!({"metadata": {"labels": {SKIP_MIRROR_LABEL: "true"}}, "subsets": subsets});
        match view.get(&key_of(ENDPOINTS)) {
            Some(current) if current.content()["subsets"].items() == subsets => {}
            Some(current) => decision.write(Write::amend(current, endpoints)),
            None => decision.write(Write::create(key_of(ENDPOINTS), endpoints)),
        }
        let (stem, labels) = (&key_of(ENDPOINT_SLICES), json!({SERVICE_NAME_LABEL: key.name}));
        let template = Template { stem, labels, owner: None, keeps_one: true };
        let writes = self.slices.update(MANAGER, key, template, mirrored(&subsets), context);
        writes.into_iter().for_each(|write| decision.write(write));
        decision
    }
}

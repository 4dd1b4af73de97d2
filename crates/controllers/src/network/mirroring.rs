//! Copies hand-made Endpoints into EndpointSlices, which are all that proxies and DNS read.

use berth_api::network::SERVICE_NAME_LABEL;
use berth_api::resource::{ENDPOINT_SLICES, ENDPOINTS, SERVICES};
use berth_api::{JsonExt, Key};
use berth_view::{Context, Decider, Decision, Delta, View};
use serde_json::{Value, json};

use super::endpoints::selector_of;
use super::slices::{Slices, Template, Wanted, service_of};
use super::{SKIP_MIRROR_LABEL, is_leaving, spelled};

const MANAGER: &str = "endpointslicemirroring-controller.k8s.io";

#[derive(Default)]
pub struct Mirroring(Slices);

impl Decider for Mirroring {
    fn name(&self) -> &'static str {
        "endpoint-slice-mirroring-controller"
    }

    fn observe(&mut self, _view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let key = delta.key();
        match key.resource.as_str() {
            SERVICES | ENDPOINTS => due.push(key.sibling(SERVICES, key.name.clone())),
            ENDPOINT_SLICES => self.0.observe(MANAGER, delta, service_of, due),
            _ => {}
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let view = context.view;
        let is_hand_made = view.get(key).is_some_and(|service| selector_of(service).is_none());
        let endpoints = view.get(&key.sibling(ENDPOINTS, key.name.clone()));
        let endpoints =
            endpoints.filter(|it| is_hand_made && it.labels.get(SKIP_MIRROR_LABEL).is_none_or(|skip| skip != "true"));
        let Some(endpoints) = endpoints else { return self.0.remove(key, view).into_iter().collect() };
        if is_leaving(view, endpoints) {
            return Decision::default();
        }
        let mut labels = spelled(&endpoints.labels);
        labels.set(SERVICE_NAME_LABEL, key.name.as_str());
        let template = Template { stem: key, labels, owner: Some(endpoints), keeps_one: false };
        let wanted = mirrored(endpoints.content()["subsets"].items());
        self.0.update(MANAGER, key, template, wanted, context).into_iter().collect()
    }
}

pub fn mirrored(subsets: &[Value]) -> Wanted {
    let mut wanted = Wanted::default();
    for subset in subsets {
        let mut ports = subset["ports"].items().to_vec();
        ports.iter_mut().for_each(|port| port.or_set("name", ""));
        for (list, is_ready) in [("addresses", true), ("notReadyAddresses", false)] {
            for mut endpoint in subset[list].items().iter().cloned() {
                let address = endpoint.unset("ip");
                endpoint.set("addresses", vec![address]);
                endpoint.set("conditions", json!({"ready": is_ready}));
                wanted.add(ports.clone(), endpoint);
            }
        }
    }
    wanted
}

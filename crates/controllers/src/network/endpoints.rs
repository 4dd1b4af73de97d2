//! Lists the pods that each Service selects, in EndpointSlices and in Endpoints.

use std::collections::BTreeMap;

use berth_api::network::SERVICE_NAME_LABEL;
use berth_api::resource::{ENDPOINT_SLICES, ENDPOINTS, NODES, PODS, SERVICES};
use berth_api::{JsonExt, Key, Labels, Object, Selector, Write};
use berth_view::{Context, Decider, Decision, Delta, Pod, View};
use serde::Deserialize;
use serde_json::{Value, json};
use smol_str::SmolStr;

use super::member::Member;
use super::slices::{Slices, Template, Wanted, service_of};
use super::{HEADLESS_LABEL, is_leaving, spelled};

const MANAGER: &str = "endpointslice-controller.k8s.io";
const ENDPOINTS_MANAGER_LABEL: &str = "endpoints.kubernetes.io/managed-by";
const ENDPOINTS_MANAGER: &str = "endpoint-controller";
const OVER_CAPACITY: &str = "endpoints.kubernetes.io/over-capacity";
const ENDPOINTS_CAPACITY: usize = 1000;

#[derive(Default)]
pub struct ServiceEndpoints {
    selectors: BTreeMap<Key, Selector>,
    slices: Slices,
    /// By Service, the UID of the Endpoints that it left behind. Even hand-made ones go with it.
    orphans: BTreeMap<Key, SmolStr>,
}

/// `None` for a Service whose endpoints are somebody else's to write.
pub fn selector_of(service: &Object) -> Option<Selector> {
    let spec = &service.content()["spec"];
    let selector = Selector::exactly(&Labels::deserialize(&spec["selector"]).ok()?);
    (spec["type"] != "ExternalName" && !selector.0.is_empty()).then_some(selector)
}

impl Decider for ServiceEndpoints {
    fn name(&self) -> &'static str {
        "endpoint-slice-controller"
    }

    fn observe(&mut self, view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let (key, change) = (delta.key(), &delta.change);
        match key.resource.as_str() {
            SERVICES => {
                self.selectors.remove(key);
                self.orphans.remove(key);
                if change.removed {
                    let left = view.get(&key.sibling(ENDPOINTS, key.name.clone()));
                    self.orphans.extend(left.map(|endpoints| (key.clone(), endpoints.uid.clone())));
                } else {
                    self.selectors.extend(selector_of(&change.object).map(|selector| (key.clone(), selector)));
                }
                due.push(key.clone());
            }
            ENDPOINTS => {
                let service = key.sibling(SERVICES, key.name.clone());
                if change.removed {
                    self.orphans.remove(&service);
                }
                due.push(service);
            }
            ENDPOINT_SLICES => self.slices.observe(MANAGER, delta, service_of, due),
            PODS => {
                for pod in delta.pod.iter() {
                    let mut services = self.services_of(pod).peekable();
                    if services.peek().is_some() && Member::of(pod).is_some() {
                        due.extend(services);
                    }
                }
            }
            NODES => {
                let [before, after] = [&delta.node.before, &delta.node.after].map(|node| node.as_ref()?.zone());
                if before != after {
                    view.pods_on(&key.name).for_each(|pod| due.extend(self.services_of(pod)));
                }
            }
            _ => {}
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let view = context.view;
        let (Some(service), Some(selector)) = (view.get(key), self.selectors.get(key)) else {
            let is_orphan = |endpoints: &&std::sync::Arc<Object>| {
                let is_ours = endpoints.labels.get(ENDPOINTS_MANAGER_LABEL).is_some_and(|it| it == ENDPOINTS_MANAGER);
                view.get(key).is_none() && (is_ours || self.orphans.get(key) == Some(&endpoints.uid))
            };
            let orphan = view.get(&key.sibling(ENDPOINTS, key.name.clone())).filter(is_orphan);
            let removal = orphan.filter(|it| !it.is_deleting()).map(|endpoints| Write::delete(endpoints));
            return self.slices.remove(key, view).into_iter().chain(removal).collect();
        };
        if is_leaving(view, service) {
            return Decision::default();
        }
        let spec = service.content()["spec"].take();
        let mut members: Vec<_> =
            view.pods_matching(&key.namespace, selector).filter_map(|it| Member::of(it)).collect();
        members.sort_by_key(|member| (member.address, &member.pod.object.key.name));
        let mut labels = spelled(&service.labels);
        labels.set(HEADLESS_LABEL, (spec["clusterIP"] == "None").then_some(""));
        let endpoints = write_endpoints(view, key, &spec, &members, labels.clone());

        let mut wanted = Wanted::default();
        for member in &members {
            wanted.add(member.targets(spec["ports"].items()), endpoint(view, key, &spec, member));
        }
        labels.set(SERVICE_NAME_LABEL, key.name.as_str());
        let template = Template { stem: key, labels, owner: Some(service), keeps_one: true };
        self.slices.update(MANAGER, key, template, wanted, context).into_iter().chain(endpoints).collect()
    }
}

impl ServiceEndpoints {
    fn services_of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = Key> {
        let nearby = self.selectors.range(pod.key.sibling(SERVICES, "")..);
        let nearby = nearby.take_while(|(key, _)| key.namespace == pod.key.namespace);
        nearby.filter(|(_, selector)| selector.matches(&pod.labels)).map(|(key, _)| key.clone())
    }
}

fn endpoint(view: &View, service: &Key, spec: &Value, member: &Member) -> Value {
    let (pod, mut endpoint) = (member.pod, member.description(&service.name));
    let is_ready = spec["publishNotReadyAddresses"].flag() || pod.is_healthy();
    let zone = pod.node.as_ref().and_then(|name| view.node(name)?.zone());
    endpoint.set("addresses", json!([member.address]));
    endpoint.set(
        "conditions",
        json!({"ready": is_ready, "serving": pod.ready_since.is_some(), "terminating": pod.is_deleting()}),
    );
    endpoint.set("zone", zone.map(SmolStr::as_str));
    if let Some(preference) = spec["trafficDistribution"].as_str() {
        let hint = |name: Option<&SmolStr>| name.map(|name| json!([{"name": name}]));
        let mut hints = Value::Null;
        hints.set("forZones", hint(zone));
        hints.set("forNodes", hint(pod.node.as_ref().filter(|_| preference == "PreferSameNode")));
        endpoint.set("hints", hints);
    }
    endpoint
}

/// Whether some were left out, too.
fn subsets(service: &Key, spec: &Value, members: &[Member]) -> (Vec<Value>, bool) {
    let (publishes_all, ports) = (spec["publishNotReadyAddresses"].flag(), spec["ports"].items());
    let mut listed: Vec<_> = members.iter().filter(|member| publishes_all || !member.pod.is_deleting()).collect();
    let is_ready = |member: &Member| publishes_all || member.pod.is_healthy();
    listed.sort_by_key(|member| !is_ready(member));
    let mut subsets = BTreeMap::<String, Value>::new();
    for member in listed.iter().take(ENDPOINTS_CAPACITY) {
        let mut targets = member.targets(ports);
        if targets.is_empty() && !ports.is_empty() {
            continue;
        }
        targets.iter_mut().filter(|port| port["name"] == "").for_each(|port| drop(port.unset("name")));
        let mut address = member.description(&service.name);
        address.set("ip", member.address.to_string());
        let subset = subsets.entry(json!(targets).to_string()).or_default();
        subset.push_to(if is_ready(member) { "addresses" } else { "notReadyAddresses" }, address);
        subset.set("ports", Some(targets).filter(|targets| !targets.is_empty()));
    }
    (subsets.into_values().collect(), listed.len() > ENDPOINTS_CAPACITY)
}

fn write_endpoints(view: &View, service: &Key, spec: &Value, members: &[Member], mut labels: Value) -> Option<Write> {
    let key = service.sibling(ENDPOINTS, service.name.clone());
    let (current, (subsets, is_truncated)) = (view.get(&key), subsets(service, spec, members));
    let old = current.map_or_else(|| json!({}), |current| current.content());
    let mut new = old.clone();
    labels.set(ENDPOINTS_MANAGER_LABEL, ENDPOINTS_MANAGER);
    new["metadata"].set("labels", labels);
    let mut annotations = new["metadata"].unset("annotations");
    annotations.set(OVER_CAPACITY, is_truncated.then_some("truncated"));
    new["metadata"].set("annotations", Some(annotations).filter(|it| it.entries().next().is_some()));
    new.set("subsets", Some(subsets).filter(|subsets| !subsets.is_empty()));
    match current {
        Some(current) => (new != old).then(|| Write::update(current, new)),
        None => Some(Write::create(key, new)),
    }
}

//! Brings the objects of older API versions up to today's, as far as decisions read them.

use std::sync::Arc;

use berth_api::resource::{AUTOSCALERS, BUDGETS, DEFINITIONS, ENDPOINT_SLICES, EVENTS, INGRESSES};
use berth_api::{HOSTNAME_LABEL, JsonExt, Kind, Kinds, ZONE_LABEL};
use serde_json::{Value, json};

pub const BETA_ZONE_LABEL: &str = "failure-domain.beta.kubernetes.io/zone";

/// The fields of an `events.k8s.io` Event, with their names in the core group.
const EVENT_FIELDS: [(&str, &str); 7] = [
    ("regarding", "involvedObject"),
    ("note", "message"),
    ("reportingController", "reportingComponent"),
    ("deprecatedSource", "source"),
    ("deprecatedCount", "count"),
    ("deprecatedFirstTimestamp", "firstTimestamp"),
    ("deprecatedLastTimestamp", "lastTimestamp"),
];

/// The kind under which an object of any version is kept.
pub fn kind_of<'a>(kinds: &'a Kinds, api_version: &str, kind: &str) -> Option<&'a Arc<Kind>> {
    let api_version = match (api_version, kind) {
        ("extensions/v1beta1", "Deployment" | "ReplicaSet" | "DaemonSet") => "apps/v1",
        ("extensions/v1beta1", "Ingress" | "NetworkPolicy") => "networking.k8s.io/v1",
        _ => api_version,
    };
    kinds.by_resource(&kinds.by_kind(api_version, kind)?.storage)
}

pub fn convert(kind: &Kind, object: &mut Value) {
    if object["apiVersion"] == kind.api_version.as_str() {
        return;
    }
    match kind.storage.as_str() {
        EVENTS => EVENT_FIELDS.iter().for_each(|(old, new)| rename(object, old, new)),
        ENDPOINT_SLICES => object.items_in("endpoints").iter_mut().for_each(endpoint),
        resource => {
            let Some(spec) = object.get_mut("spec") else { return };
            match resource {
                BUDGETS => budget(spec),
                AUTOSCALERS => autoscaler(spec),
                DEFINITIONS => definition(spec),
                INGRESSES => ingress(spec),
                _ => workload(spec),
            }
        }
    }
}

fn rename(object: &mut Value, old: &str, new: &str) {
    let value = object.unset(old);
    object.or_set(new, value);
}

/// An empty selector covered no pod, where today it covers all.
fn budget(spec: &mut Value) {
    let selector = &spec["selector"];
    if selector["matchLabels"].entries().next().is_none() && selector["matchExpressions"].items().is_empty() {
        spec.unset("selector");
    }
}

/// The selector could be left out.
fn workload(spec: &mut Value) {
    if let Some(labels) = spec.pointer("/template/metadata/labels").cloned() {
        spec.or_set("selector", json!({"matchLabels": labels}));
    }
}

fn autoscaler(spec: &mut Value) {
    if let Some(percent) = spec.unset("targetCPUUtilizationPercentage").as_i64() {
        spec.push_to(
            "metrics",
            json!({"type": "Resource", "resource": {"name": "cpu", "targetAverageUtilization": percent}}),
        );
    }
    for resource in spec.items_in("metrics").iter_mut().filter_map(|metric| metric.get_mut("resource")) {
        match (resource.unset("targetAverageUtilization"), resource.unset("targetAverageValue")) {
            (Value::Null, Value::Null) => {}
            (Value::Null, amount) => resource.set("target", json!({"type": "AverageValue", "averageValue": amount})),
            (percent, _) => resource.set("target", json!({"type": "Utilization", "averageUtilization": percent})),
        }
    }
}

fn definition(spec: &mut Value) {
    let (version, subresources) = (spec.unset("version"), spec.unset("subresources"));
    spec.or_set("versions", json!([{"name": version, "served": true, "storage": true}]));
    spec.or_set("scope", "Namespaced");
    spec.items_in("versions").iter_mut().for_each(|version| version.or_set("subresources", subresources.clone()));
}

fn endpoint(endpoint: &mut Value) {
    let topology = endpoint.unset("topology");
    endpoint.or_set("nodeName", topology[HOSTNAME_LABEL].clone());
    endpoint.or_set("zone", topology[ZONE_LABEL].clone());
}

fn ingress(spec: &mut Value) {
    let convert = |backend: &mut Value| {
        let (Value::String(name), port) = (backend.unset("serviceName"), backend.unset("servicePort")) else { return };
        let port = if port.is_string() { json!({"name": port}) } else { json!({"number": port}) };
        backend.set("service", json!({"name": name, "port": port}));
    };
    rename(spec, "backend", "defaultBackend");
    spec.get_mut("defaultBackend").into_iter().for_each(convert);
    let rules = spec.items_in("rules").iter_mut().filter_map(|rule| rule.get_mut("http"));
    rules.flat_map(|http| http.items_in("paths")).filter_map(|path| path.get_mut("backend")).for_each(convert);
}

//! What an object counts for in a ResourceQuota. Admission and the controller that recounts share it.

mod amounts;

use serde::Deserialize;
use serde_json::Value;

use crate::resource::*;
use crate::{JsonExt, Quantity, Requirement};
pub use amounts::Usage;

/// These are counted under their bare name, as well as under `count/NAME`.
const COUNTED_BY_NAME: [&str; 6] =
    [CONFIG_MAPS, PERSISTENT_VOLUME_CLAIMS, REPLICATION_CONTROLLERS, RESOURCE_QUOTAS, SECRETS, SERVICES];
const COMPUTE: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];
const STORAGE_CLASS_INFIX: &str = ".storageclass.storage.k8s.io/";
const DEVICE_CLASS_SUFFIX: &str = ".deviceclass.resource.k8s.io/devices";
/// The most devices that one claim can get.
const ALL_DEVICES: i64 = 32;

/// The resource whose objects use up the entry `name` of a quota.
pub fn resource_behind(name: &str) -> &str {
    match name {
        _ if COUNTED_BY_NAME.contains(&name) => name,
        "services.loadbalancers" | "services.nodeports" => SERVICES,
        _ if name == "requests.storage" || name.contains(STORAGE_CLASS_INFIX) => PERSISTENT_VOLUME_CLAIMS,
        _ if name.ends_with(DEVICE_CLASS_SUFFIX) => RESOURCE_CLAIMS,
        _ => name.strip_prefix("count/").unwrap_or(PODS),
    }
}

/// The finalizer that keeps an object of `resource` for as long as it is in use.
pub fn protection(resource: &str) -> Option<&'static str> {
    match resource {
        PERSISTENT_VOLUME_CLAIMS => Some("kubernetes.io/pvc-protection"),
        PERSISTENT_VOLUMES => Some("kubernetes.io/pv-protection"),
        VOLUME_ATTRIBUTES_CLASSES => Some("kubernetes.io/vac-protection"),
        _ => None,
    }
}

pub fn usage(resource: &str, object: &Value) -> Usage {
    let (mut usage, spec) = (Usage::default(), &object["spec"]);
    usage.set(format!("count/{resource}"), Quantity::whole(1));
    if COUNTED_BY_NAME.contains(&resource) {
        usage.set(resource, Quantity::whole(1));
    }
    match resource {
        PODS if !["Succeeded", "Failed"].contains(&object["status"]["phase"].text()) => add_pod(&mut usage, spec),
        SERVICES => add_service(&mut usage, spec),
        PERSISTENT_VOLUME_CLAIMS => add_claim(&mut usage, object),
        RESOURCE_CLAIMS => add_devices(&mut usage, spec),
        _ => {}
    }
    usage
}

fn add_pod(usage: &mut Usage, spec: &Value) {
    usage.set(PODS, Quantity::whole(1));
    let (mut requests, mut limits) = (pod_total(spec, "requests"), pod_total(spec, "limits"));
    let overhead = Usage::of(&spec["overhead"]);
    requests.add(&overhead);
    limits.add(&overhead.only(|name| limits.get(name).is_some()));
    for (name, amount) in requests.iter() {
        usage.set(format!("requests.{name}"), amount);
        if COMPUTE.contains(&name) || name.starts_with("hugepages-") {
            usage.set(name, amount);
        }
    }
    for (name, amount) in limits.iter().filter(|(name, _)| COMPUTE.contains(name)) {
        usage.set(format!("limits.{name}"), amount);
    }
}

/// The most that a pod's containers have at any moment, of their `requests` or their `limits`.
pub fn pod_total(spec: &Value, part: &str) -> Usage {
    let of = |holder: &Value| Usage::of(&holder["resources"][part]);
    let (mut running, mut peak) = (Usage::default(), Usage::default());
    for container in spec["initContainers"].items() {
        let mut during = running.clone();
        during.add(&of(container));
        peak.raise_to(&during);
        if container["restartPolicy"] == "Always" {
            running = during;
        }
    }
    spec["containers"].items().iter().for_each(|container| running.add(&of(container)));
    running.raise_to(&peak);
    of(spec).iter().for_each(|(name, amount)| running.set(name, amount));
    running
}

fn add_service(usage: &mut Usage, spec: &Value) {
    let is_balancer = spec["type"] == "LoadBalancer";
    let all_get_one = spec["type"] == "NodePort" || is_balancer && spec["allocateLoadBalancerNodePorts"] != false;
    let ports = spec["ports"].items().iter().filter(|port| all_get_one || port["nodePort"].int() != 0);
    usage.set("services.nodeports", Quantity::whole(ports.count() as i64));
    usage.set("services.loadbalancers", Quantity::whole(is_balancer.into()));
}

fn add_claim(usage: &mut Usage, claim: &Value) {
    let sizes = [&claim["spec"]["resources"]["requests"], &claim["status"]["allocatedResources"]];
    let size = sizes.iter().filter_map(|sizes| Quantity::of(&sizes["storage"])).max_by_key(|size| size.nanos());
    let size = size.unwrap_or(Quantity::whole(0));
    usage.set("requests.storage", size);
    if let Some(class) = storage_class(claim) {
        usage.set(format!("{class}{STORAGE_CLASS_INFIX}requests.storage"), size);
        usage.set(format!("{class}{STORAGE_CLASS_INFIX}{PERSISTENT_VOLUME_CLAIMS}"), Quantity::whole(1));
    }
}

pub fn storage_class(claim: &Value) -> Option<&str> {
    let annotation = claim["metadata"]["annotations"]["volume.beta.kubernetes.io/storage-class"].as_str();
    annotation.or(claim["spec"]["storageClassName"].as_str())
}

fn add_devices(usage: &mut Usage, spec: &Value) {
    for request in spec["devices"]["requests"].items() {
        let mut most = Usage::default();
        for choice in request["firstAvailable"].items().iter().chain(request.get("exactly")) {
            let count = if choice["allocationMode"] == "All" { ALL_DEVICES } else { choice["count"].int() };
            let name = format!("{}{DEVICE_CLASS_SUFFIX}", choice["deviceClassName"].text());
            most.raise_to(&Usage::from_iter([(name.as_str(), Quantity::whole(count))]));
        }
        usage.add(&most);
    }
}

/// Whether the quota with this spec applies to `object`.
pub fn in_scope(quota: &Value, resource: &str, object: &Value) -> bool {
    let mut expressions = quota["scopeSelector"]["matchExpressions"].items().iter();
    quota["scopes"].items().iter().all(|scope| meets(scope.text(), &Value::Null, resource, &object["spec"]))
        && expressions.all(|it| meets(it["scopeName"].text(), it, resource, &object["spec"]))
}

fn meets(scope: &str, expression: &Value, resource: &str, spec: &Value) -> bool {
    let selects = |class: &Value| {
        let operator = Deserialize::deserialize(&expression["operator"]).unwrap_or(crate::Operator::Exists);
        let values = expression["values"].items().iter().map(|value| value.text().into()).collect();
        let class = class.as_str().filter(|class| !class.is_empty()).map(Into::into);
        Requirement { key: scope.into(), operator, values }.accepts(class.as_ref())
    };
    match (resource, scope) {
        (PODS, "Terminating") => !spec["activeDeadlineSeconds"].is_null(),
        (PODS, "NotTerminating") => spec["activeDeadlineSeconds"].is_null(),
        (PODS, "BestEffort") => is_best_effort(spec),
        (PODS, "NotBestEffort") => !is_best_effort(spec),
        (PODS, "PriorityClass") => selects(&spec["priorityClassName"]),
        (PODS, "CrossNamespacePodAffinity") => looks_across_namespaces(spec),
        (PERSISTENT_VOLUME_CLAIMS, "VolumeAttributesClass") => selects(&spec["volumeAttributesClassName"]),
        _ => false,
    }
}

fn is_best_effort(spec: &Value) -> bool {
    let is_unstated =
        |total: Usage| ["cpu", "memory"].iter().filter_map(|name| total.get(name)).all(|it| it.nanos() == 0);
    is_unstated(pod_total(spec, "requests")) && is_unstated(pod_total(spec, "limits"))
}

fn looks_across_namespaces(spec: &Value) -> bool {
    ["podAffinity", "podAntiAffinity"].iter().map(|name| &spec["affinity"][name]).any(|affinity| {
        let preferred = affinity["preferredDuringSchedulingIgnoredDuringExecution"].items().iter();
        let required = affinity["requiredDuringSchedulingIgnoredDuringExecution"].items().iter();
        let mut terms = required.chain(preferred.map(|weighted| &weighted["podAffinityTerm"]));
        terms.any(|term| !term["namespaces"].items().is_empty() || !term["namespaceSelector"].is_null())
    })
}

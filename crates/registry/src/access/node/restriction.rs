//! A node changes only what is its own, and nothing that would draw other pods or their secrets to it.

use berth_api::resource::*;
use berth_api::{JsonExt, Query, Status};
use berth_view::storage::DATA_FINALIZER;
use serde_json::Value;

use super::graph::{is_mirror, references};
use super::node_of;
use crate::access::ISSUER;
use crate::call::Call;

/// The labels in Kubernetes' own domains by which a node describes itself.
const DESCRIPTIVE: [&str; 10] = [
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/instance-type",
    "beta.kubernetes.io/os",
    "failure-domain.beta.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
    "kubernetes.io/arch",
    "kubernetes.io/hostname",
    "kubernetes.io/os",
    "topology.kubernetes.io/region",
    "topology.kubernetes.io/zone",
];
/// What resizing a file system changes in a claim's status.
const RESIZE_FIELDS: [&str; 4] = ["allocatedResourceStatuses", "allocatedResources", "capacity", "conditions"];

type Verdict = Result<(), String>;

/// Whether only an administrator may put this label on a node.
pub fn is_protected_label(label: &str) -> bool {
    let domain = label.split_once('/').map_or("", |(domain, _)| domain);
    let is_under =
        |parent: &str| domain.strip_suffix(parent).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    ["kubernetes.io", "k8s.io"].into_iter().any(is_under)
        && !["kubelet.kubernetes.io", "node.kubernetes.io"].into_iter().any(is_under)
        && !DESCRIPTIVE.contains(&label)
}

/// Whether it is a pool's word on a node, which opens configs to it and decides when other nodes are drained.
fn is_pools_annotation(name: &str) -> bool {
    let shared = name.strip_prefix("machineconfiguration.openshift.io/");
    name.starts_with("pool.berth.dev/") || matches!(shared, Some("desiredConfig" | "desiredDrain" | "lastAppliedDrain"))
}

/// `new` is null for a deletion.
pub fn restrict_node(call: &Call, new: &Value, old: Option<&Value>) -> Result<(), Status> {
    let Some(node) = node_of(&call.options.user) else { return Ok(()) };
    let is_bound = |object: &Value| object.is_null() || object["spec"]["nodeName"] == node;
    let verdict = match (call.key.resource.as_str(), call.subresource, old) {
        (NODES | CSI_NODES | LEASES, ..) if call.key.name != node => Err("can only change its own".into()),
        (NODES, ..) => check_node(new, old),
        (PODS, "", None) => check_mirror(call, node, new),
        (PODS, "eviction", _) => {
            let pod = call.registry.store.get(&call.key).ok_or_else(|| Status::not_found(&call.key))?;
            require(is_bound(&pod.content()), "can only evict pods with spec.nodeName set to itself")
        }
        (PODS, _, Some(old)) if !is_bound(old) => Err("can only change pods with spec.nodeName set to itself".into()),
        (PODS, "", Some(_)) if new.is_null() => Ok(()),
        (PODS, "status", Some(old)) => {
            keeps(new, old, &["metadata.labels", "metadata.ownerReferences", "status.resourceClaimStatuses"])
        }
        (PODS, ..) => Err("can only change the status of a pod".into()),
        (SERVICE_ACCOUNTS, "token", _) => check_token(call, node, &new["spec"]),
        (PERSISTENT_VOLUME_CLAIMS, _, Some(old)) => check_claim(new, old),
        (PERSISTENT_VOLUMES, _, Some(old)) => check_volume(new, old),
        (RESOURCE_SLICES, ..) => require(is_bound(new) && old.is_none_or(is_bound), "can only change its own"),
        _ => Ok(()),
    };
    verdict.map_err(|why| Status::forbidden(&call.key, format!("node {node:?} {why}")))
}

fn require(holds: bool, why: &str) -> Verdict {
    if holds { Ok(()) } else { Err(why.into()) }
}

fn keeps(new: &Value, old: &Value, paths: &[&str]) -> Verdict {
    let differs = |path: &&&str| {
        let [new, old] = [new, old].map(|object| path.split('.').fold(object, |value, field| &value[field]));
        new != old
    };
    paths.iter().find(differs).map_or(Ok(()), |path| Err(format!("is not allowed to modify {path}")))
}

/// A node may register with taints, which only keep pods away.
fn check_node(new: &Value, old: Option<&Value>) -> Verdict {
    require(!new.is_null(), "is not allowed to delete itself")?;
    old.map_or(Ok(()), |old| keeps(new, old, &["spec.taints", "metadata.ownerReferences"]))?;
    let old = old.unwrap_or(&Value::Null);
    keeps(new, old, &["spec.podCIDR", "spec.podCIDRs", "spec.configSource"])?;
    keeps_marks(new, old, "label", is_protected_label)?;
    keeps_marks(new, old, "annotation", is_pools_annotation)
}

fn keeps_marks(new: &Value, old: &Value, kind: &str, is_protected: fn(&str) -> bool) -> Verdict {
    let [now, before] = [new, old].map(|node| &node["metadata"][format!("{kind}s")]);
    let mut names = now.entries().chain(before.entries()).map(|(name, _)| name);
    let changed = names.find(|name| now[name] != before[name] && is_protected(name));
    changed.map_or(Ok(()), |name| Err(format!("is not allowed to modify the {kind} {name}")))
}

fn check_mirror(call: &Call, node: &str, pod: &Value) -> Verdict {
    require(is_mirror(pod), "can only create mirror pods")?;
    require(pod["spec"]["nodeName"] == node, "can only create pods with spec.nodeName set to itself")?;
    let is_node = |owner: &Value| owner["kind"] == "Node" && owner["name"] == node && owner["controller"].flag();
    let owners = pod["metadata"]["ownerReferences"].items();
    require(matches!(owners, [owner] if is_node(owner)), "can only create pods that it controls")?;
    references(&call.key, pod).first().map_or(Ok(()), |key| Err(format!("cannot create a pod that refers to {key}")))
}

fn check_token(call: &Call, node: &str, spec: &Value) -> Verdict {
    let (store, bound) = (&call.registry.store, &spec["boundObjectRef"]);
    let pod = store.get(&call.key.sibling(PODS, bound["name"].text())).filter(|_| bound["kind"] == "Pod");
    let pod = pod.filter(|pod| bound["uid"].text() == pod.uid).map(|pod| pod.content()).unwrap_or_default();
    require(pod["spec"]["nodeName"] == node, "can only request tokens bound, by name and UID, to one of its pods")?;
    let sources = pod["spec"]["volumes"].items().iter().flat_map(|volume| volume["projected"]["sources"].items());
    let is_projected =
        |audience| sources.clone().any(|source| source["serviceAccountToken"].get("audience") == Some(audience));
    let is_for_driver = |audience: &Value| {
        let is_asked =
            |driver: Value| driver["spec"]["tokenRequests"].items().iter().any(|it| it["audience"] == *audience);
        store.list(&Query::all(CSI_DRIVERS)).items.iter().any(|driver| is_asked(driver.content()))
    };
    let mut audiences = spec["audiences"].items().iter();
    let unasked =
        audiences.find(|audience| *audience != ISSUER && !is_projected(*audience) && !is_for_driver(audience));
    unasked.map_or(Ok(()), |audience| {
        Err(format!("cannot request the audience {audience}, which the pod does not ask for"))
    })
}

fn check_volume(new: &Value, old: &Value) -> Verdict {
    let rest = |volume: &Value| {
        let mut volume = volume.clone();
        let mut finalizers = volume["metadata"].unset("finalizers").items().to_vec();
        finalizers.retain(|name| name != DATA_FINALIZER);
        (volume, finalizers)
    };
    require(rest(new) == rest(old), "can only set and clear its own finalizer on a volume")
}

fn check_claim(new: &Value, old: &Value) -> Verdict {
    let rest = |claim: &Value| {
        let mut status = claim["status"].clone();
        RESIZE_FIELDS.iter().for_each(|field| drop(status.unset(field)));
        status
    };
    keeps(
        new,
        old,
        &["spec", "metadata.labels", "metadata.annotations", "metadata.finalizers", "metadata.ownerReferences"],
    )?;
    require(rest(new) == rest(old), "can only report the size of a claim")
}

//! The defaults of pods and pod templates.

use std::collections::BTreeSet;

use berth_api::JsonExt;
use serde_json::{Value, json};

use crate::validate::{MAX_SUMS, claim_spec_defaults, round_to_millis, total_of_containers, volume_source_defaults};

/// What a pod gets and a template does not.
pub fn pod(pod: &mut Value) {
    let spec = &mut pod["spec"];
    pod_spec(spec);
    spec.or_set("enableServiceLinks", true);
    if spec["terminationGracePeriodSeconds"].int() < 0 {
        spec.set("terminationGracePeriodSeconds", 1);
    }
    let host_network = spec.get("hostNetwork").is_some();
    each_container(spec, |container| {
        for (name, limit) in container["resources"].get("limits").cloned().unwrap_or_default().entries() {
            container["resources"]["requests"].or_set(name, limit.clone());
        }
        for port in container.items_in("ports").iter_mut().filter(|_| host_network) {
            port.or_set("hostPort", port["containerPort"].clone());
        }
    });
    if let Some(resources) = spec.get("resources") {
        spec["resources"] = pod_resources(resources.clone(), spec);
    }
    inside(pod, "/status", addresses);
}

fn pod_resources(mut resources: Value, spec: &Value) -> Value {
    if resources.get("limits").or(resources.get("requests")).is_none() {
        return resources;
    }
    let containers = spec["containers"].items().iter().chain(spec["initContainers"].items());
    let limited = containers.flat_map(|container| container["resources"]["limits"].entries());
    let huge_pages: BTreeSet<_> = limited.map(|(name, _)| name).filter(|name| name.starts_with("hugepages-")).collect();
    for name in huge_pages.into_iter().take(MAX_SUMS) {
        if resources["requests"].get(name).is_none() {
            resources["limits"].or_set(name, total_of_containers(spec, "limits", name));
        }
    }
    let Some(limits) = resources.get("limits").filter(|limits| !limits.is_null()).cloned() else { return resources };
    for name in ["cpu", "memory"] {
        resources["requests"].or_set(name, total_of_containers(spec, "requests", name));
    }
    for (name, limit) in
        limits.entries().filter(|(name, _)| matches!(name.as_str(), "cpu" | "memory") || name.starts_with("hugepages-"))
    {
        resources["requests"].or_set(name, limit.clone());
    }
    resources
}

/// `podIP` is the first of `podIPs`, and wins where they disagree.
fn addresses(status: &mut Value) {
    let first = status.pointer("/podIPs/0/ip").cloned();
    match status.get("podIP").cloned() {
        Some(address) if first.as_ref() != Some(&address) => status.set("podIPs", json!([{"ip": address}])),
        _ => status.set("podIP", first),
    }
}

pub fn pod_spec(spec: &mut Value) {
    spec.or_set("dnsPolicy", "ClusterFirst");
    spec.or_set("restartPolicy", "Always");
    spec.or_set("schedulerName", "default-scheduler");
    spec.or_set("securityContext", json!({}));
    spec.or_set("terminationGracePeriodSeconds", 30);
    let account = spec.get("serviceAccountName").or(spec.get("serviceAccount")).cloned();
    spec.set("serviceAccountName", account.clone());
    spec.set("serviceAccount", account);
    each_container(spec, container);
    spec.items_in("ephemeralContainers").iter_mut().for_each(container);
    inside(spec, "/resources", round_to_millis);
    spec.items_in("volumes").iter_mut().for_each(volume);
}

pub fn each_container(spec: &mut Value, visit: impl Fn(&mut Value)) {
    spec.items_in("initContainers").iter_mut().for_each(&visit);
    spec.items_in("containers").iter_mut().for_each(&visit);
}

fn container(container: &mut Value) {
    container.or_set("imagePullPolicy", pull_policy(container["image"].text()));
    container.or_set("terminationMessagePath", "/dev/termination-log");
    container.or_set("terminationMessagePolicy", "File");
    container.items_in("ports").iter_mut().for_each(|port| port.or_set("protocol", "TCP"));
    inside(container, "/resources", round_to_millis);
    for variable in container.items_in("env") {
        inside(variable, "/valueFrom/fieldRef", field_reference);
    }
    for path in ["/livenessProbe", "/readinessProbe", "/startupProbe"] {
        inside(container, path, probe);
    }
    inside(container, "/lifecycle/postStart/httpGet", http_get);
    inside(container, "/lifecycle/preStop/httpGet", http_get);
}

pub fn inside(parent: &mut Value, pointer: &str, default: impl Fn(&mut Value)) {
    parent.pointer_mut(pointer).into_iter().for_each(default);
}

fn pull_policy(image: &str) -> &'static str {
    let (name, digest) = image.split_once('@').unwrap_or((image, ""));
    let (repository, tag) = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((name, ""));
    let (host, path) = repository.split_once('/').unwrap_or(("", repository));
    let is_part = |part: &str| {
        part.starts_with(char::is_alphanumeric)
            && part.ends_with(char::is_alphanumeric)
            && part.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"._-".contains(&byte))
    };
    let is_reference = path.split('/').all(is_part)
        && (path == repository || host.to_lowercase().split(':').all(is_part))
        && (digest.is_empty() || digest.len() >= "sha256:".len() + 64);
    if is_reference && (tag == "latest" || repository == image) { "Always" } else { "IfNotPresent" }
}

fn field_reference(reference: &mut Value) {
    reference.or_set("apiVersion", "v1");
}

fn probe(probe: &mut Value) {
    for (field, default) in
        [("timeoutSeconds", 1), ("periodSeconds", 10), ("successThreshold", 1), ("failureThreshold", 3)]
    {
        probe.or_set(field, default);
    }
    inside(probe, "/httpGet", http_get);
    inside(probe, "/grpc", |grpc| grpc.or_set("service", ""));
}

fn http_get(action: &mut Value) {
    action.or_set("path", "/");
    action.or_set("scheme", "HTTP");
}

fn volume(volume: &mut Value) {
    if volume.entries().all(|(field, _)| field == "name") {
        volume.set("emptyDir", json!({}));
    }
    for path in ["/configMap", "/secret", "/downwardAPI", "/projected"] {
        inside(volume, path, |source| source.or_set("defaultMode", 0o644));
    }
    volume_source_defaults(volume);
    inside(volume, "/downwardAPI", downward_files);
    inside(volume, "/ephemeral/volumeClaimTemplate/spec", claim_spec_defaults);
    for source in volume.get_mut("projected").into_iter().flat_map(|projected| projected.items_in("sources")) {
        inside(source, "/downwardAPI", downward_files);
        inside(source, "/serviceAccountToken", |token| token.or_set("expirationSeconds", 3600));
    }
}

fn downward_files(source: &mut Value) {
    source.items_in("items").iter_mut().for_each(|item| inside(item, "/fieldRef", field_reference));
}

//! The defaults that pods and pod templates share.

use berth_api::JsonExt;
use serde_json::{Value, json};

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
    for variable in container.items_in("env") {
        inside(variable, "/valueFrom/fieldRef", field_reference);
    }
    for path in ["/livenessProbe", "/readinessProbe", "/startupProbe"] {
        inside(container, path, probe);
    }
    inside(container, "/lifecycle/postStart/httpGet", http_get);
    inside(container, "/lifecycle/preStop/httpGet", http_get);
}

fn inside(parent: &mut Value, pointer: &str, default: impl Fn(&mut Value)) {
    parent.pointer_mut(pointer).into_iter().for_each(default);
}

fn pull_policy(image: &str) -> &'static str {
    let (name, digest) = image.split_once('@').unwrap_or((image, ""));
    match name.rsplit('/').next().and_then(|last| last.split_once(':')) {
        Some((_, "latest")) => "Always",
        None if digest.is_empty() && !name.is_empty() => "Always",
        _ => "IfNotPresent",
    }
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
    inside(volume, "/hostPath", |source| source.or_set("type", ""));
    inside(volume, "/downwardAPI", |source| {
        source.items_in("items").iter_mut().for_each(|item| inside(item, "/fieldRef", field_reference));
    });
}

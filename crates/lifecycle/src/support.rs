//! Settings that the node cannot honour. None is ignored: the pod is held back, or gets a warning.

use berth_api::JsonExt;
use serde_json::Value;

/// Running without these would be unsafe or plainly wrong.
const REFUSED: [&str; 17] = [
    "hostIPC",
    "hostNetwork",
    "hostPID",
    "hostUsers",
    "resourceClaims",
    "resources.limits",
    "restartPolicy",
    "runtimeClassName",
    "securityContext.appArmorProfile",
    "securityContext.privileged",
    "securityContext.procMount",
    "securityContext.seLinuxOptions",
    "securityContext.seccompProfile",
    "securityContext.sysctls",
    "shareProcessNamespace",
    "volumeDevices",
    "volumeMounts",
];

const WARNED: [&str; 13] = [
    "activeDeadlineSeconds",
    "dnsConfig",
    "hostnameOverride",
    "imagePullSecrets",
    "lifecycle",
    "livenessProbe",
    "readinessProbe",
    "resources.limits.ephemeral-storage",
    "setHostnameAsFQDN",
    "startupProbe",
    "stdin",
    "subdomain",
    "tty",
];

pub fn refused(spec: &Value) -> Vec<String> {
    in_use(spec, &REFUSED)
}

pub fn warned(spec: &Value) -> Vec<String> {
    let with_host_port =
        containers(spec).filter(|(_, it)| it["ports"].items().iter().any(|port| !port["hostPort"].is_null()));
    in_use(spec, &WARNED)
        .into_iter()
        .chain(with_host_port.map(|(path, _)| format!("{path}.ports[].hostPort")))
        .collect()
}

fn containers(spec: &Value) -> impl Iterator<Item = (String, &Value)> {
    ["initContainers", "containers"].into_iter().flat_map(move |list| {
        spec[list]
            .items()
            .iter()
            .enumerate()
            .map(move |(index, container)| (format!("spec.{list}[{index}]"), container))
    })
}

/// Admission adds this volume to nearly every pod, so refusing it would refuse them all. It is not mounted.
fn is_api_access(spec: &Value, name: &str) -> bool {
    name.starts_with("kube-api-access-")
        && spec["volumes"].items().iter().any(|volume| volume["name"] == name && volume["projected"].is_object())
}

fn in_use(spec: &Value, fields: &[&str]) -> Vec<String> {
    let mut found = Vec::new();
    for (path, holder) in [("spec".to_owned(), spec)].into_iter().chain(containers(spec)) {
        for field in fields {
            let value = field.split('.').fold(holder, |value, name| &value[name]);
            let asks_for_something = match *field {
                _ if value.is_null() => false,
                "restartPolicy" => path != "spec",
                "resources.limits" => path == "spec",
                "hostUsers" => value == false,
                "volumeMounts" => !value.items().iter().all(|mount| is_api_access(spec, mount["name"].text())),
                _ => {
                    value != false
                        && value != ""
                        && value != "Default"
                        && value["type"] != "Unconfined"
                        && *value != serde_json::json!({})
                }
            };
            found.extend(asks_for_something.then(|| format!("{path}.{field}")));
        }
    }
    found
}

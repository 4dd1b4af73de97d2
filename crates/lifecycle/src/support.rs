//! Settings that the node cannot or may not honour. None is ignored: the pod is held back or rejected.

use berth_api::JsonExt;
use serde_json::Value;

use crate::{Machine, Pod, Rejection};

/// The older way to ask for a profile.
const APPARMOR_ANNOTATION: &str = "container.apparmor.security.beta.kubernetes.io/";

/// These cannot affect another pod or the machine.
const SAFE_SYSCTLS: [&str; 12] = [
    "kernel.shm_rmid_forced",
    "net.ipv4.ip_local_port_range",
    "net.ipv4.ip_local_reserved_ports",
    "net.ipv4.ip_unprivileged_port_start",
    "net.ipv4.ping_group_range",
    "net.ipv4.tcp_fin_timeout",
    "net.ipv4.tcp_keepalive_intvl",
    "net.ipv4.tcp_keepalive_probes",
    "net.ipv4.tcp_keepalive_time",
    "net.ipv4.tcp_rmem",
    "net.ipv4.tcp_syncookies",
    "net.ipv4.tcp_wmem",
];

/// The beginnings of the sysctls that belong to a namespace, with the field that gives that namespace up.
const NAMESPACED_SYSCTLS: [(&str, &str); 5] = [
    ("net.", "hostNetwork"),
    ("fs.mqueue.", "hostIPC"),
    ("kernel.msg", "hostIPC"),
    ("kernel.sem", "hostIPC"),
    ("kernel.shm", "hostIPC"),
];

/// The error names every field that the pod cannot run with.
pub fn check_pod(pod: &Pod) -> Result<(), String> {
    let document = pod.object.content();
    let of_containers = (0..pod.containers.len())
        .flat_map(|index| unsupported(&pod.path_of(index), pod.container_in(&document, index)));
    let annotations = document["metadata"]["annotations"].entries();
    let profiles = annotations.filter(|(key, value)| key.starts_with(APPARMOR_ANNOTATION) && *value != "unconfined");
    let profiles = profiles.map(|(key, _)| format!("metadata.annotations[{key}]"));
    refuse(unsupported("spec", &document["spec"]).into_iter().chain(of_containers).chain(profiles).collect())
}

pub fn check_container(pod: &Pod, document: &Value, index: usize) -> Result<(), String> {
    refuse(unsupported(&pod.path_of(index), pod.container_in(document, index)))
}

fn refuse(fields: Vec<String>) -> Result<(), String> {
    if fields.is_empty() { Ok(()) } else { Err(format!("this node does not support {}", fields.join(", "))) }
}

/// `holder` is the spec of a pod or of a container.
fn unsupported(path: &str, holder: &Value) -> Vec<String> {
    let context = &holder["securityContext"];
    let checks = [
        ("hostUsers", holder["hostUsers"] == false),
        ("resourceClaims", !holder["resourceClaims"].items().is_empty()),
        ("runtimeClassName", !holder["runtimeClassName"].text().is_empty()),
        ("securityContext.appArmorProfile", !["", "Unconfined"].contains(&context["appArmorProfile"]["type"].text())),
        ("securityContext.procMount", context["procMount"] == "Unmasked"),
        ("securityContext.seLinuxOptions", context["seLinuxOptions"].entries().any(|(_, value)| value != "")),
        ("securityContext.seccompProfile of the type Localhost", context["seccompProfile"]["type"] == "Localhost"),
        ("volumeDevices", !holder["volumeDevices"].items().is_empty()),
    ];
    checks.into_iter().filter(|(_, is_used)| *is_used).map(|(field, _)| format!("{path}.{field}")).collect()
}

/// A sysctl's name may be written with slashes, and then its dots are part of a name, as in a link's.
pub fn dotted(name: &str) -> String {
    let swap = |character| match character {
        '/' => '.',
        '.' => '/',
        other => other,
    };
    if name.chars().find(|it| ['.', '/'].contains(it)) == Some('/') {
        name.chars().map(swap).collect()
    } else {
        name.into()
    }
}

fn check_sysctl(name: &str, spec: &Value, machine: &Machine) -> Result<(), String> {
    let allows = |pattern: &String| pattern.strip_suffix('*').map_or(pattern == name, |stem| name.starts_with(stem));
    match NAMESPACED_SYSCTLS.iter().find(|(beginning, _)| name.starts_with(beginning)) {
        None => Err("would change the whole machine".into()),
        Some((_, field)) if spec[field].flag() => Err(format!("cannot be set together with spec.{field}")),
        _ if SAFE_SYSCTLS.contains(&name) || machine.allowed_sysctls.iter().any(allows) => Ok(()),
        _ => Err("is not allowlisted; start the node with --allowed-unsafe-sysctls".into()),
    }
}

impl Pod {
    /// What the machine has against the pod, whatever else runs on it.
    pub fn check_against(&self, machine: &Machine) -> Result<(), Rejection> {
        let spec = self.object.content().unset("spec");
        if let Some(system) = spec["os"]["name"].as_str().filter(|name| *name != "linux") {
            let message = format!("spec.os.name is {system}, and this node runs linux");
            return Err(Rejection { reason: "PodOSNotSupported".into(), message });
        }
        for (position, sysctl) in spec["securityContext"]["sysctls"].items().iter().enumerate() {
            check_sysctl(&dotted(sysctl["name"].text()), &spec, machine).map_err(|why| Rejection {
                reason: "SysctlForbidden".into(),
                message: format!(
                    "forbidden sysctl in spec.securityContext.sysctls[{position}]: {} {why}",
                    sysctl["name"]
                ),
            })?;
        }
        Ok(())
    }
}

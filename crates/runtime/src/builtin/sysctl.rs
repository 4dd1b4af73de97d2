//! A pod's kernel settings.

use std::fs::File;
use std::io::Write;

use berth_lifecycle::{Fault, Sandbox};

/// As under containerd, any user may bind a low port and send pings: the namespace is the pod's own.
const NETWORK_DEFAULTS: [(&str, &str); 2] =
    [("net/ipv4/ip_unprivileged_port_start", "0"), ("net/ipv4/ping_group_range", "0 2147483647")];
const OF_IPC: [&str; 4] = ["kernel/shm", "kernel/msg", "kernel/sem", "fs/mqueue/"];

/// The calling thread is in the pod's namespaces.
pub fn apply(Sandbox { sysctls, namespaces, .. }: &Sandbox) -> Result<(), Fault> {
    for (path, value) in NETWORK_DEFAULTS.iter().filter(|_| !namespaces.host_network) {
        write(path, value).ok();
    }
    sysctls.iter().try_for_each(|(name, value)| {
        let refuse = |why: &str| {
            Fault::Config(format!("cannot set {name} to {value:?}: {why}; change spec.securityContext.sysctls"))
        };
        let path = path_of(name);
        let is_of_ipc = OF_IPC.iter().any(|prefix| path.starts_with(prefix));
        let is_own = (path.starts_with("net/") && !namespaces.host_network) || (is_of_ipc && !namespaces.host_ipc);
        if !is_own || path.contains("..") {
            return Err(refuse("that would change the whole node"));
        }
        write(&path, value).map_err(|error| refuse(&error.to_string()))
    })
}

/// Whichever of `.` and `/` comes first separates the parts, and the other stands for a dot.
fn path_of(name: &str) -> String {
    if name.chars().find(|c| "./".contains(*c)) == Some('/') {
        return name.into();
    }
    name.split('.').map(|part| part.replace('/', ".")).collect::<Vec<_>>().join("/")
}

fn write(path: &str, value: &str) -> std::io::Result<()> {
    File::options().write(true).open(format!("/proc/sys/{path}"))?.write_all(value.as_bytes())
}

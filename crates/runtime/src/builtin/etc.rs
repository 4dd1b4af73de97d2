//! The files that a pod finds in `/etc`.

use std::net::IpAddr;

use berth_lifecycle::{Resolver, Sandbox};

/// Tools look for the comments that Kubernetes puts there.
pub fn hosts(sandbox: &Sandbox, address: IpAddr) -> String {
    let mut text = if sandbox.namespaces.host_network {
        let own = std::fs::read_to_string("/etc/hosts").unwrap_or_default();
        format!("# Kubernetes-managed hosts file (host network).\n{own}")
    } else {
        let short_name = sandbox.domain_name.as_ref().and_then(|name| name.split('.').next());
        let names: Vec<_> =
            sandbox.domain_name.as_deref().into_iter().chain([short_name.unwrap_or(&sandbox.hostname)]).collect();
        format!(
            "# Kubernetes-managed hosts file.\n127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n\
             fe00::0\tip6-localnet\nfe00::0\tip6-mcastprefix\nfe00::1\tip6-allnodes\nfe00::2\tip6-allrouters\n\
             {address}\t{}\n",
            names.join("\t")
        )
    };
    if !sandbox.host_aliases.is_empty() {
        text += &format!("\n# Entries added by HostAliases.\n{}\n", sandbox.host_aliases.join("\n"));
    }
    text
}

pub fn resolv_conf(Resolver { servers, searches, options }: &Resolver) -> String {
    let line = |key: &str, words: &[String]| (!words.is_empty()).then(|| format!("{key} {}\n", words.join(" ")));
    let servers = servers.iter().map(|server| format!("nameserver {server}\n"));
    line("search", searches).into_iter().chain(servers).chain(line("options", options)).collect()
}

pub fn hostname(sandbox: &Sandbox) -> String {
    let of_node = || rustix::system::uname().nodename().to_string_lossy().into_owned();
    (if sandbox.namespaces.host_network { of_node() } else { sandbox.hostname.clone() }) + "\n"
}

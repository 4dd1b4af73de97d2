//! Turns a pod into the request for what its containers share.

use std::net::IpAddr;

use berth_api::JsonExt;
use serde::Deserialize;
use serde_json::Value;

use crate::launch::texts;
use crate::{Fault, Machine, Namespaces, Pod, Processes, Resolver, Sandbox, pod, support};

const CLUSTER_DOMAIN: &str = "cluster.local";
/// The kernel's limit.
const MAX_HOSTNAME_BYTES: usize = 64;
/// Resolvers read no more.
const MAX_SERVERS: usize = 3;
const MAX_SEARCHES: usize = 32;

impl Pod {
    pub fn sandbox(&self, machine: &Machine) -> Result<Sandbox, Fault> {
        let document = self.object.content();
        let (spec, (hostname, domain_name)) = (&document["spec"], names(&document, machine));
        if hostname.len() > MAX_HOSTNAME_BYTES && !machine.is_simulated && !spec["hostNetwork"].flag() {
            let advice = "shorten spec.hostname or spec.subdomain, or unset spec.setHostnameAsFQDN";
            return Err(Fault::Config(format!("the host name {hostname} is longer than 64 characters; {advice}")));
        }
        let alias = |alias: &Value| format!("{}\t{}", alias["ip"].text(), texts(&alias["hostnames"]).join("\t"));
        let sysctl = |sysctl: &Value| (support::dotted(sysctl["name"].text()), sysctl["value"].text().into());
        Ok(Sandbox {
            pod: self.object.clone(),
            pod_uid: self.object.uid.clone(),
            hostname,
            domain_name,
            host_aliases: spec["hostAliases"].items().iter().map(alias).collect(),
            resolver: resolver(spec, &self.object.key.namespace, machine),
            namespaces: namespaces(spec),
            sysctls: spec["securityContext"]["sysctls"].items().iter().map(sysctl).collect(),
            node_address: machine.address,
            resources: pod::Resources::deserialize(&spec["resources"]).unwrap_or_default().allotment.enforced(),
        })
    }
}

/// The host name, and the full name in DNS if there is one.
pub fn names(document: &Value, machine: &Machine) -> (String, Option<String>) {
    let (metadata, spec) = (&document["metadata"], &document["spec"]);
    if spec["hostNetwork"].flag() {
        return (machine.name.to_string(), None);
    }
    let name = spec["hostname"].as_str().filter(|name| !name.is_empty()).unwrap_or(metadata["name"].text());
    let short = name[..name.floor_char_boundary(63)].trim_end_matches(['-', '.']);
    let subdomain = spec["subdomain"].as_str().filter(|name| !name.is_empty());
    let full = subdomain.map(|it| format!("{short}.{it}.{}.svc.{CLUSTER_DOMAIN}", metadata["namespace"].text()));
    (full.clone().filter(|_| spec["setHostnameAsFQDN"].flag()).unwrap_or_else(|| short.into()), full)
}

pub fn namespaces(spec: &Value) -> Namespaces {
    let processes = match (spec["hostPID"].flag(), spec["shareProcessNamespace"].flag()) {
        (true, _) => Processes::Host,
        (_, true) => Processes::Pod,
        _ => Processes::Own,
    };
    Namespaces { host_network: spec["hostNetwork"].flag(), host_ipc: spec["hostIPC"].flag(), processes }
}

fn resolver(spec: &Value, namespace: &str, machine: &Machine) -> Resolver {
    let is_on_host = spec["hostNetwork"].flag();
    let mut resolver = match (spec["dnsPolicy"].text(), machine.name_server) {
        ("None", _) => Resolver::default(),
        ("ClusterFirstWithHostNet", Some(server)) => of_cluster(server, namespace, machine),
        ("ClusterFirst", Some(server)) if !is_on_host => of_cluster(server, namespace, machine),
        _ if is_on_host => machine.resolver.clone(),
        _ => of_machine(machine),
    };
    let config = &spec["dnsConfig"];
    add_new(&mut resolver.servers, texts(&config["nameservers"]), MAX_SERVERS);
    add_new(&mut resolver.searches, texts(&config["searches"]), MAX_SEARCHES);
    for option in config["options"].items() {
        let name = option["name"].text();
        resolver.options.retain(|known| known.split(':').next() != Some(name));
        resolver.options.push(match option["value"].text() {
            "" => name.into(),
            value => format!("{name}:{value}"),
        });
    }
    resolver
}

fn of_cluster(server: IpAddr, namespace: &str, machine: &Machine) -> Resolver {
    let mut searches = [&format!("{namespace}.svc."), "svc.", ""].map(|it| format!("{it}{CLUSTER_DOMAIN}")).to_vec();
    add_new(&mut searches, machine.resolver.searches.clone(), MAX_SEARCHES);
    Resolver { servers: vec![server.to_string()], searches, options: vec!["ndots:5".into()] }
}

/// A pod cannot reach a stub on the machine's loopback, but the cluster's DNS forwards to it.
fn of_machine(machine: &Machine) -> Resolver {
    let mut resolver = machine.resolver.clone();
    resolver.servers.retain(|server| !server.parse().is_ok_and(|address: IpAddr| address.is_loopback()));
    if resolver.servers.is_empty() {
        resolver.servers.extend(machine.name_server.map(|server| server.to_string()));
    }
    resolver
}

fn add_new(list: &mut Vec<String>, more: Vec<String>, most: usize) {
    for item in more {
        if !list.contains(&item) {
            list.push(item);
        }
    }
    list.truncate(most);
}

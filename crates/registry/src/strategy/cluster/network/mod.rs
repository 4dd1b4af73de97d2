//! The networking kinds besides Service.

pub mod addresses;
pub mod endpoints;
pub mod ingress;
pub mod policy;

use std::collections::BTreeSet;

use berth_api::{JsonExt, check_subdomain};
use serde_json::Value;

use super::checks::Syntax;
use super::ip;
use crate::validate::{Field, Problems};

fn host_name(host: &str) -> Syntax {
    if ip::parse(host).is_some() { Err("must be a DNS name, not an IP address") } else { check_subdomain(host) }
}

/// Checks the `status.loadBalancer` of a Service or an Ingress.
pub fn balancer_addresses(balancer: &Field, problems: &mut Problems) {
    for ingress in balancer.each("ingress") {
        ingress.present("ip").map(|address| ip::address(&address, problems));
        problems.text(&ingress.at("hostname"), host_name);
    }
}

pub fn balancer_hosts(object: &Value) -> Vec<&str> {
    let ingresses = object["status"]["loadBalancer"]["ingress"].items().iter();
    let hosts: BTreeSet<_> = ingresses.filter_map(|it| it["ip"].as_str().or(it["hostname"].as_str())).collect();
    hosts.into_iter().collect()
}

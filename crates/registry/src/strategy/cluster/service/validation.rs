//! The rules for a Service, apart from those for its cluster addresses.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::{JsonExt, check_label_key, check_name, check_subdomain};

use super::{allows_node_ports, is_balanced, is_external, is_headless, needs_address, needs_health_check};
use crate::strategy::cluster::checks::*;
use crate::strategy::cluster::ip::{self, Block};
use crate::validate::{Field, Problems, label_map};

const SOURCE_RANGES: &str = "service.beta.kubernetes.io/load-balancer-source-ranges";
const TOPOLOGY_HINTS: &str = "service.kubernetes.io/topology-aware-hints";
const TOPOLOGY_MODE: &str = "service.kubernetes.io/topology-mode";

pub fn service(service: &Field, problems: &mut Problems) {
    let spec = service.at("spec");
    problems.one_of(&spec.at("type"), &["ClusterIP", "ExternalName", "LoadBalancer", "NodePort"]);
    if allows_node_ports(&spec) && is_headless(&spec) {
        spec.each("clusterIPs").for_each(|none| problems.invalid(&none, "a Service of this type cannot be headless"));
    }
    if !needs_address(&spec) {
        let name = spec.at("externalName");
        match name.text().strip_suffix('.').unwrap_or(name.text()) {
            "" => problems.missing(&name, ""),
            host => problems.text(&name, |_| check_subdomain(host)),
        }
    }
    ports(&spec, is_new(service), problems);
    label_map(&spec.at("selector"), problems);
    problems.one_of(&spec.at("sessionAffinity"), &["ClientIP", "None"]);
    if spec["sessionAffinity"] == "ClientIP" {
        problems.within(&spec.at("sessionAffinityConfig.clientIP.timeoutSeconds"), 1..=86400);
    }
    for address in spec.each("externalIPs") {
        ip::routable(&address, problems);
    }
    traffic(&spec, problems);
    balancer(&spec, problems);
    annotations(service, problems);
    ignored_fields(&spec, problems);
}

fn ports(spec: &Field, is_new: bool, problems: &mut Problems) {
    if needs_address(spec) && !is_headless(spec) {
        problems.required(&spec.at("ports"));
    }
    for port in spec.each("ports") {
        if spec["ports"].items().len() > 1 {
            problems.required(&port.at("name"));
        }
        problems.text(&port.at("name"), check_name);
        port_number(&port.at("port"), problems);
        port_number(&port.at("nodePort"), problems);
        problems.one_of(&port.at("protocol"), PROTOCOLS);
        port_number_or_name(&port.at("targetPort"), problems);
        problems.text(&port.at("appProtocol"), check_label_key);
        if spec["type"] == "ClusterIP" {
            absent(&port.at("nodePort"), "may not be used when `type` is 'ClusterIP'", problems);
        }
    }
    problems.unique(spec.each("ports").map(|port| port.at("name")));
    distinct(spec.each("ports"), |port| format!("{}/{}", port["port"], port["protocol"]), problems);
    let (mut seen, mut users) = (BTreeSet::new(), BTreeMap::new());
    for port in spec.each("ports") {
        let Some(number) = port.present("nodePort") else { continue };
        if !seen.insert((number.int(), port.value["protocol"].text())) {
            problems.duplicate(&number);
        } else if *users.entry(number.int()).or_insert(port["port"].int()) != port["port"].int() && is_new {
            problems.invalid(&number, "provided port is already allocated to another port of this Service");
        } else if *number == spec["healthCheckNodePort"] {
            problems.invalid(&spec.at("healthCheckNodePort"), "is also one of the node ports");
        }
    }
}

fn traffic(spec: &Field, problems: &mut Problems) {
    match spec.present("externalTrafficPolicy") {
        Some(policy) if is_external(spec) => problems.one_of(&policy, &["Cluster", "Local"]),
        Some(policy) => problems.invalid(&policy, "may only be set for externally-accessible services"),
        None => {}
    }
    match spec.present("healthCheckNodePort") {
        Some(port) if needs_health_check(spec) => port_number(&port, problems),
        Some(port) => problems.invalid(&port, "needs type LoadBalancer and externalTrafficPolicy Local"),
        None => {}
    }
    problems.one_of(&spec.at("internalTrafficPolicy"), &["Cluster", "Local"]);
    problems.one_of(&spec.at("trafficDistribution"), &["PreferClose", "PreferSameZone", "PreferSameNode"]);
}

fn balancer(spec: &Field, problems: &mut Problems) {
    // Kubernetes spells this path with a capital.
    let ranges = Field { value: &spec.value["loadBalancerSourceRanges"], ..spec.at("LoadBalancerSourceRanges") };
    for (index, value) in ranges.items().iter().enumerate() {
        Block::check(&Field { value, path: format!("{}[{index}]", ranges.path) }, problems);
    }
    problems.text(&spec.at("loadBalancerClass"), check_label_key);
    if !is_balanced(spec) {
        for field in [ranges, spec.at("allocateLoadBalancerNodePorts"), spec.at("loadBalancerClass")] {
            absent(&field, "may only be used when `type` is 'LoadBalancer'", problems);
        }
    }
}

fn annotations(service: &Field, problems: &mut Problems) {
    let (annotations, spec) = (service.at("metadata.annotations"), &service["spec"]);
    let ranges = annotations.entry(SOURCE_RANGES);
    if !ranges.is_null() && spec["loadBalancerSourceRanges"].is_null() {
        if !is_balanced(spec) {
            problems.forbidden(&ranges, "may only be used when `type` is 'LoadBalancer'");
        }
        let text = ranges.text().trim();
        if !text.is_empty() && text.split(',').any(|range| Block::parse(range.trim()).is_none()) {
            problems.invalid(&ranges, "must be CIDR values with commas between them");
        }
    }
    let (hints, mode) = (annotations.entry(TOPOLOGY_HINTS), annotations.entry(TOPOLOGY_MODE));
    if !hints.is_null() {
        problems.warn(&hints, format_args!("deprecated; use {TOPOLOGY_MODE}"));
        if !mode.is_null() && mode.value != hints.value {
            problems.invalid(&mode, format_args!("must match {TOPOLOGY_HINTS} when both are set"));
        }
    }
}

fn ignored_fields(spec: &Field, problems: &mut Problems) {
    let (has, headless) = (|name: &str| !spec[name].is_null(), is_headless(spec));
    let ignored = [
        (headless && has("loadBalancerIP"), "spec.loadBalancerIP is ignored for headless services"),
        (headless && has("externalIPs"), "spec.externalIPs is ignored for headless services"),
        (headless && spec["sessionAffinity"] != "None", "spec.SessionAffinity is ignored for headless services"),
        (!needs_address(spec) && has("externalIPs"), "spec.externalIPs is ignored when spec.type is \"ExternalName\""),
        (
            needs_address(spec) && has("externalName"),
            "spec.externalName is ignored when spec.type is not \"ExternalName\"",
        ),
    ];
    problems.warnings.extend(ignored.into_iter().filter(|(applies, _)| *applies).map(|(_, warning)| warning.into()));
}

pub fn status(service: &Field, problems: &mut Problems) {
    let balancer = service.at("status.loadBalancer");
    if !is_balanced(&service["spec"]) {
        return absent(&balancer.at("ingress"), "may only be used when `spec.type` is 'LoadBalancer'", problems);
    }
    crate::strategy::cluster::network::balancer_addresses(&balancer, problems);
    for ingress in balancer.each("ingress") {
        match ingress.present("ipMode") {
            Some(mode) if ingress["ip"].is_null() => problems.forbidden(&mode, "needs `ip` to be set"),
            Some(mode) => problems.one_of(&mode, &["Proxy", "VIP"]),
            None => {}
        }
    }
}

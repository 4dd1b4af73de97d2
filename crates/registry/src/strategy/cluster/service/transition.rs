//! What an update keeps, drops and may not change.

use berth_api::JsonExt;
use serde_json::Value;

use super::{allows_node_ports, gets_node_ports, is_balanced, is_external, needs_address, needs_health_check};
use crate::validate::{Field, Problems};

/// A manifest that never named its address or ports can be sent again.
pub fn keep_allocations(spec: &mut Value, old: &Value) {
    if needs_address(spec) && needs_address(old) {
        spec.or_set("clusterIP", old["clusterIP"].clone());
        spec.or_set("clusterIPs", old["clusterIPs"].clone());
    }
    if spec["clusterIP"] != old["clusterIP"] && spec["clusterIPs"] == old["clusterIPs"] {
        spec.set("clusterIPs", spec.get("clusterIP").map(|address| vec![address.clone()]));
    }
    if gets_node_ports(spec) && gets_node_ports(old) {
        let named = node_ports(spec);
        for port in spec.items_in("ports") {
            let earlier = old["ports"].items().iter().find(|earlier| earlier["name"] == port["name"]);
            let number = earlier.and_then(|earlier| earlier["nodePort"].as_i64());
            port.or_set("nodePort", number.filter(|number| !named.contains(number)));
        }
    }
    if needs_health_check(spec) && needs_health_check(old) {
        spec.or_set("healthCheckNodePort", old["healthCheckNodePort"].clone());
    }
}

/// A change of type takes with it the fields that only the old type had, unless the client changed them too.
pub fn drop_leftovers(spec: &mut Value, old: &Value) {
    type Needs = fn(&Value) -> bool;
    let dependents: [(Needs, &[&str]); 4] = [
        (needs_address, &["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"]),
        (needs_health_check, &["healthCheckNodePort"]),
        (is_balanced, &["allocateLoadBalancerNodePorts", "loadBalancerClass"]),
        (is_external, &["externalTrafficPolicy"]),
    ];
    for (needs, fields) in dependents {
        for field in fields {
            if needs(old) && !needs(spec) && spec[field] == old[field] {
                spec.unset(field);
            }
        }
    }
    let earlier = node_ports(old);
    if allows_node_ports(old) && !allows_node_ports(spec) && node_ports(spec).is_subset(&earlier) {
        spec.items_in("ports").iter_mut().for_each(|port| drop(port.unset("nodePort")));
    }
}

fn node_ports(spec: &Value) -> std::collections::BTreeSet<i64> {
    spec["ports"].items().iter().filter_map(|port| port["nodePort"].as_i64()).collect()
}

pub fn check(spec: &Field, old: &Value, problems: &mut Problems) {
    if needs_address(spec) && needs_address(old) {
        for (address, earlier) in spec.each("clusterIPs").zip(old["clusterIPs"].items()) {
            if address.value != earlier {
                problems.invalid(&address, "may not change once set");
            }
        }
    }
    if is_balanced(spec) && is_balanced(old) && spec["loadBalancerClass"] != old["loadBalancerClass"] {
        problems.invalid(&spec.at("loadBalancerClass"), "may not change once set");
    }
    let health_check = spec.at("healthCheckNodePort");
    if needs_health_check(spec) && needs_health_check(old) && *health_check != old["healthCheckNodePort"] {
        problems.forbidden(&health_check, "field is immutable");
    }
}

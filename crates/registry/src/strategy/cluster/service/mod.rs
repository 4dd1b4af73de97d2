//! Service. Its address and node ports come from `admission::allocation`.

mod columns;
mod families;
mod transition;
mod validation;

use berth_api::{JsonExt, Time};
use serde_json::{Value, json};

use super::checks::{Syntax, service_name};
use crate::strategy::Strategy;
use crate::table::Column;
use crate::validate::{Field, Problems};

const DEFAULT_AFFINITY_SECONDS: i64 = 3 * 3600;

pub struct Service;

impl Strategy for Service {
    fn default(&self, service: &mut Value) {
        let spec = &mut service["spec"];
        spec.or_set("type", "ClusterIP");
        spec.or_set("sessionAffinity", "None");
        match spec["sessionAffinity"].text() {
            "None" => drop(spec.unset("sessionAffinityConfig")),
            "ClientIP" => spec["sessionAffinityConfig"]["clientIP"].or_set("timeoutSeconds", DEFAULT_AFFINITY_SECONDS),
            _ => {}
        }
        for port in spec.items_in("ports") {
            port.or_set("protocol", "TCP");
            if port["targetPort"].int() == 0 && port["targetPort"].text().is_empty() {
                port.set("targetPort", port["port"].clone());
            }
        }
        if is_external(spec) {
            spec.or_set("externalTrafficPolicy", "Cluster");
        }
        if needs_address(spec) {
            spec.or_set("internalTrafficPolicy", "Cluster");
        }
        if is_balanced(spec) {
            spec.or_set("allocateLoadBalancerNodePorts", true);
            for ingress in service["status"]["loadBalancer"].items_in("ingress") {
                ingress.or_set("ipMode", ingress.get("ip").map(|_| "VIP"));
            }
        }
    }

    fn prepare(&self, service: &mut Value, old: Option<&Value>, _now: Time) {
        let (spec, earlier) = (&mut service["spec"], old.map_or(&Value::Null, |old| &old["spec"]));
        if old.is_some() {
            transition::keep_allocations(spec, earlier);
            transition::drop_leftovers(spec, earlier);
        }
        if needs_address(spec) {
            families::settle(spec, earlier);
        } else {
            spec.unset("internalTrafficPolicy");
        }
        if is_balanced(earlier) && !is_balanced(spec) {
            service["status"].set("loadBalancer", json!({}));
        }
    }

    fn check_name(&self, name: &str) -> Syntax {
        service_name(name)
    }

    fn validate(&self, service: &Field, problems: &mut Problems) {
        validation::service(service, problems);
        families::check(&service.at("spec"), problems);
    }

    fn validate_update(&self, service: &Field, old: &Value, problems: &mut Problems) {
        transition::check(&service.at("spec"), &old["spec"], problems);
    }

    fn validate_status(&self, service: &Field, _old: &Value, problems: &mut Problems) {
        validation::status(service, problems);
    }

    fn creates_on_update(&self) -> bool {
        true
    }

    fn returns_deleted_object(&self) -> bool {
        true
    }

    fn columns(&self) -> &[Column] {
        columns::ALL
    }
}

pub fn needs_address(spec: &Value) -> bool {
    spec["type"] != "ExternalName"
}

/// Whether the server picks the node ports that the client left out.
pub fn gets_node_ports(spec: &Value) -> bool {
    spec["type"] == "NodePort" || (is_balanced(spec) && spec["allocateLoadBalancerNodePorts"] != false)
}

pub fn needs_health_check(spec: &Value) -> bool {
    is_balanced(spec) && spec["externalTrafficPolicy"] == "Local"
}

fn is_balanced(spec: &Value) -> bool {
    spec["type"] == "LoadBalancer"
}

fn is_headless(spec: &Value) -> bool {
    spec["clusterIP"] == "None"
}

fn allows_node_ports(spec: &Value) -> bool {
    spec["type"] == "NodePort" || is_balanced(spec)
}

fn is_external(spec: &Value) -> bool {
    allows_node_ports(spec) || (spec["type"] == "ClusterIP" && !spec["externalIPs"].is_null())
}

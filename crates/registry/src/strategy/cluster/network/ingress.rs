//! Ingress and IngressClass.

use berth_api::{JsonExt, check_name, check_subdomain};
use serde_json::Value;

use super::{balancer_addresses, balancer_hosts, host_name};
use crate::strategy::Strategy;
use crate::strategy::cluster::checks::*;
use crate::table::{Column, text_or};
use crate::validate::{Field, Problems};

const CLASS_ANNOTATION: &str = "kubernetes.io/ingress.class";

pub struct Ingress;

impl Strategy for Ingress {
    fn validate(&self, ingress: &Field, problems: &mut Problems) {
        let spec = ingress.at("spec");
        match spec.present("defaultBackend") {
            Some(default) => backend(&default, problems),
            None if spec["rules"].is_null() => problems.invalid(&spec, "needs `defaultBackend` or `rules`"),
            None => {}
        }
        for rule in spec.each("rules") {
            problems.text(&rule.at("host"), |host| wildcard(host).map_or_else(|| host_name(host), check_subdomain));
            if let Some(http) = rule.present("http") {
                problems.required(&http.at("paths"));
                http.each("paths").for_each(|each| path(&each, problems));
            }
        }
        for tls in spec.each("tls") {
            for host in tls.each("hosts") {
                problems.text(&host, |host| check_subdomain(wildcard(host).unwrap_or(host)));
            }
            problems.text(&tls.at("secretName"), check_subdomain);
        }
        problems.text(&spec.at("ingressClassName"), check_subdomain);
        // An Ingress that exists may be halfway from the annotation to the field.
        if is_new(ingress) {
            class_annotation(ingress, problems);
        }
    }

    fn validate_status(&self, ingress: &Field, _old: &Value, problems: &mut Problems) {
        balancer_addresses(&ingress.at("status.loadBalancer"), problems);
    }

    fn has_generation(&self) -> bool {
        true
    }

    fn columns(&self) -> &[Column] {
        const {
            &[
                Column::NAME,
                Column::new("Class", |ingress, _| text_or(&ingress["spec"]["ingressClassName"], "<none>")),
                Column::new("Hosts", |ingress, _| {
                    let hosts = ingress["spec"]["rules"].items().iter().filter_map(|rule| rule["host"].as_str());
                    abridged(&hosts.collect::<Vec<_>>(), 3, "*")
                }),
                Column::new("Address", |ingress, _| listed(&balancer_hosts(ingress), "")),
                Column::new("Ports", |it, _| if it["spec"]["tls"].is_null() { "80" } else { "80, 443" }.into()),
                Column::AGE,
            ]
        }
    }
}

fn wildcard(host: &str) -> Option<&str> {
    host.strip_prefix("*.")
}

fn class_annotation(ingress: &Field, problems: &mut Problems) {
    let value = &ingress["metadata"]["annotations"][CLASS_ANNOTATION];
    let annotation = Field { value, path: format!("annotations.{CLASS_ANNOTATION}") };
    match ingress["spec"].get("ingressClassName") {
        _ if value.is_null() => {}
        None => problems
            .warnings
            .push(format!("annotation {CLASS_ANNOTATION:?} is deprecated, please use 'spec.ingressClassName' instead")),
        Some(class) if class != value => problems.invalid(&annotation, "must match spec.ingressClassName"),
        Some(_) => {}
    }
}

fn path(entry: &Field, problems: &mut Problems) {
    let (path, path_type) = (entry.at("path"), entry.at("pathType"));
    if path_type.is_null() {
        return problems.missing(&path_type, "pathType must be specified");
    }
    problems.one_of(&path_type, &["Exact", "ImplementationSpecific", "Prefix"]);
    let (text, is_literal) = (path.text(), ["Exact", "Prefix"].contains(&path_type.text()));
    if (is_literal || (*path_type == "ImplementationSpecific" && !text.is_empty())) && !text.starts_with('/') {
        problems.invalid(&path, "must be an absolute path");
    }
    let inside = ["//", "/./", "/../", "%2f", "%2F"].into_iter().filter(|part| text.contains(part));
    let at_end = ["/..", "/."].into_iter().filter(|part| text.ends_with(part));
    for part in inside.chain(at_end).filter(|_| is_literal) {
        problems.invalid(&path, format_args!("must not have '{part}' there"));
    }
    backend(&entry.at("backend"), problems);
}

fn backend(backend: &Field, problems: &mut Problems) {
    match (backend.present("resource"), backend.present("service")) {
        (Some(resource), None) => reference(&resource, problems),
        (None, Some(service)) => {
            problems.required_text(&service.at("name"), service_name);
            match (service.present("port.name"), service.present("port.number")) {
                (Some(name), None) => problems.text(&name, check_port_name),
                (None, Some(number)) => port_number(&number, problems),
                (None, None) => problems.missing(backend, "port name or number is required"),
                _ => problems.invalid(backend, "cannot set both port name and port number"),
            }
        }
        _ => problems.invalid(backend, "needs either `resource` or `service`"),
    }
}

fn reference(reference: &Field, problems: &mut Problems) {
    problems.text(&reference.at("apiGroup"), check_subdomain);
    problems.required_text(&reference.at("kind"), check_path_segment);
    problems.required_text(&reference.at("name"), check_path_segment);
}

pub struct IngressClass;

impl Strategy for IngressClass {
    fn default(&self, class: &mut Value) {
        if let Some(parameters) = class["spec"].get_mut("parameters") {
            parameters.or_set("scope", "Cluster");
        }
    }

    fn validate(&self, class: &Field, problems: &mut Problems) {
        let controller = class.at("spec.controller");
        at_most_length(&controller, 250, problems);
        problems.required_text(&controller, |name| {
            let is_allowed = |c: char| c.is_ascii_alphanumeric() || "/-._~%!$&'()*+,;=:".contains(c);
            let parts = name.split_once('/').filter(|(_, path)| !path.is_empty() && path.chars().all(is_allowed));
            check_subdomain(parts.ok_or("must be a domain and a path, such as example.com/ingress")?.0)
        });
        let Some(parameters) = class.present("spec.parameters") else { return };
        reference(&parameters, problems);
        problems.one_of(&parameters.at("scope"), &["Cluster", "Namespace"]);
        match parameters["scope"].text() {
            "Namespace" => problems.required_text(&parameters.at("namespace"), check_name),
            "Cluster" => absent(&parameters.at("namespace"), "may not be set when `scope` is 'Cluster'", problems),
            _ => {}
        }
    }

    fn validate_update(&self, class: &Field, old: &Value, problems: &mut Problems) {
        frozen(class, old, &["spec.controller"], problems);
    }

    fn has_generation(&self) -> bool {
        true
    }

    fn columns(&self) -> &[Column] {
        const {
            &[
                Column::NAME,
                Column::new("Controller", |class, _| class["spec"]["controller"].text().into()),
                Column::new("Parameters", |class, _| {
                    let Some(it) = class["spec"].get("parameters") else { return "<none>".into() };
                    let group = it["apiGroup"].as_str().map(|group| format!(".{group}")).unwrap_or_default();
                    format!("{}{group}/{}", it["kind"].text(), it["name"].text()).into()
                }),
                Column::AGE,
            ]
        }
    }
}

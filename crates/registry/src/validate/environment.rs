//! A container's environment, and references to the fields of its pod.

use berth_api::{JsonExt, check_label_key, check_subdomain};

use super::syntax::{check_data_key, rule};
use super::{Field, Problems, Syntax};

const POD_FIELDS: [&str; 9] = [
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
    "spec.nodeName",
    "spec.serviceAccountName",
    "status.hostIP",
    "status.hostIPs",
    "status.podIP",
    "status.podIPs",
];
const BYTE_DIVISORS: [&str; 13] = ["1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei"];

pub fn check(container: &Field, problems: &mut Problems) {
    for variable in container.each("env") {
        problems.required_text(&variable.at("name"), check_variable);
        if let Some(source) = variable.present("valueFrom") {
            value_source(&source, problems);
            if !variable["value"].is_null() {
                problems.invalid(&source, "may not be specified when `value` is not empty");
            }
        }
    }
    for source in container.each("envFrom") {
        problems.text(&source.at("prefix"), check_variable);
        let references: Vec<_> = ["configMapRef", "secretRef"].iter().filter_map(|name| source.present(name)).collect();
        for reference in &references {
            problems
                .required_text(&reference.at("name"), |name| check_subdomain(name.strip_suffix('-').unwrap_or(name)));
        }
        if references.len() != 1 {
            problems.invalid_value(&container.at("envFrom"), &source, "must have one of configMapRef and secretRef");
        }
    }
}

fn check_variable(name: &str) -> Syntax {
    rule(name.bytes().all(|byte| (b' '..=b'~').contains(&byte) && byte != b'='), "must be printable ASCII without '='")
}

fn value_source(source: &Field, problems: &mut Problems) {
    if source.entries().count() != 1 {
        problems.invalid(source, "must have one of fieldRef, resourceFieldRef, configMapKeyRef and secretKeyRef");
    }
    if let Some(reference) = source.present("fieldRef").filter(|it| it["fieldPath"] != "spec.host") {
        field_reference(&reference, &POD_FIELDS, problems);
    }
    source.present("resourceFieldRef").inspect(|reference| resource_reference(reference, problems));
    for reference in ["configMapKeyRef", "secretKeyRef"].iter().filter_map(|name| source.present(name)) {
        problems.required_text(&reference.at("name"), check_subdomain);
        problems.required_text(&reference.at("key"), check_data_key);
    }
}

/// Besides the `allowed` fields, it may name one label or annotation.
pub fn field_reference(reference: &Field, allowed: &[&str], problems: &mut Problems) {
    let path = reference.at("fieldPath");
    if reference["apiVersion"] != "v1" {
        return problems.invalid_value(&path, &reference["apiVersion"], "the apiVersion must be v1");
    }
    let key = match path.text().strip_suffix("']").and_then(|rest| rest.split_once("['")) {
        Some(("metadata.labels", key)) => key.to_owned(),
        Some(("metadata.annotations", key)) => key.to_lowercase(),
        _ => return problems.required_one_of(&path, allowed),
    };
    problems.text(&reference.holding(&key.into()), check_label_key);
}

pub fn resource_reference(reference: &Field, problems: &mut Problems) {
    let resource = reference.at("resource");
    let divisors: &[_] = match resource.text().split_once('.') {
        Some(("limits" | "requests", "cpu")) => &["1m", "1"],
        Some(("limits" | "requests", "memory" | "ephemeral-storage")) => &BYTE_DIVISORS,
        Some(("limits" | "requests", name)) if name.starts_with("hugepages-") => &BYTE_DIVISORS,
        _ => {
            return problems.invalid(
                &resource,
                "must be limits. or requests. and then cpu, memory, ephemeral-storage or hugepages-SIZE",
            );
        }
    };
    if reference["divisor"] != "0" {
        problems.one_of(&reference.at("divisor"), divisors);
    }
}

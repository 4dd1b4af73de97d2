//! One container of a pod.

use std::collections::BTreeSet;

use berth_api::{JsonExt, Quantity, check_label_key, check_name};

use super::{Field, Problems};

pub fn check(container: &Field, volumes: &BTreeSet<&str>, problems: &mut Problems) {
    problems.required_text(&container.at("name"), check_name);
    problems.required(&container.at("image"));
    problems.one_of(&container.at("imagePullPolicy"), &["Always", "IfNotPresent", "Never"]);
    problems.one_of(&container.at("terminationMessagePolicy"), &["File", "FallbackToLogsOnError"]);
    for port in container.each("ports") {
        problems.within(&port.at("containerPort"), 1..=65535);
        problems.within(&port.at("hostPort"), 1..=65535);
        problems.one_of(&port.at("protocol"), &["SCTP", "TCP", "UDP"]);
        problems.text(&port.at("name"), check_port_name);
    }
    problems.unique(container.each("ports").map(|port| port.at("name")));
    for mount in container.each("volumeMounts") {
        problems.required(&mount.at("mountPath"));
        if problems.required(&mount.at("name")) && !volumes.contains(mount["name"].text()) {
            problems.not_found(&mount.at("name"));
        }
    }
    for probe in ["livenessProbe", "readinessProbe", "startupProbe"].iter().filter_map(|name| container.present(name)) {
        problems.one_choice(&probe, |name| name.ends_with("Seconds") || name.ends_with("Threshold"), "handler type");
    }
    if let Some(context) = container.present("securityContext") {
        identities(&context, problems);
    }
    environment(container, problems);
    resources(&container.at("resources"), problems);
}

fn check_port_name(name: &str) -> Result<(), &'static str> {
    if name.len() > 15 || name.contains("--") || !name.contains(|c: char| c.is_ascii_lowercase()) {
        return Err("must have at most 15 characters, a letter among them, and no \"--\"");
    }
    check_name(name)
}

fn environment(container: &Field, problems: &mut Problems) {
    let check_variable = |name: &str| match name.bytes().all(|byte| (b' '..=b'~').contains(&byte) && byte != b'=') {
        true => Ok(()),
        false => Err("must be printable ASCII without '='"),
    };
    for variable in container.each("env") {
        problems.required_text(&variable.at("name"), check_variable);
        if let Some(source) = variable.present("valueFrom") {
            problems.one_choice(&source, |_| false, "source");
            if !variable["value"].is_null() {
                problems.invalid(&source, "may not be specified when value is not empty");
            }
        }
    }
    for source in container.each("envFrom") {
        problems.text(&source.at("prefix"), check_variable);
        problems.one_choice(&source, |name| name == "prefix", "source");
    }
}

pub fn identities(context: &Field, problems: &mut Problems) {
    let single = ["runAsUser", "runAsGroup", "fsGroup"].map(|name| context.at(name));
    single
        .into_iter()
        .chain(context.each("supplementalGroups"))
        .for_each(|id| problems.within(&id, 0..=i32::MAX.into()));
}

pub fn resources(resources: &Field, problems: &mut Problems) {
    for amounts in ["limits", "requests"].iter().filter_map(|name| resources.present(name)) {
        problems.non_negative_quantities(&amounts);
        for (name, amount) in amounts.each_entry() {
            let standard = ["cpu", "memory", "ephemeral-storage"].contains(&name) || name.starts_with("hugepages-");
            if !standard && (!name.contains('/') || check_label_key(name).is_err()) {
                problems.invalid_value(
                    &amount,
                    &name.into(),
                    "must be a standard resource or have a domain, as in example.com/gpu",
                );
            }
            if name == "memory" && amount.text().ends_with('m') {
                problems.warn(&amount, format_args!("{} is in thousandths of a byte; did you mean Mi?", *amount));
            }
        }
    }
    let requests = resources.at("requests");
    for (name, request) in requests.entries() {
        let limit = &resources["limits"][name];
        if Quantity::of(request)
            .zip(Quantity::of(limit))
            .is_some_and(|(request, limit)| request.millis() > limit.millis())
        {
            problems.invalid_value(
                &requests,
                request,
                format_args!("must be less than or equal to {name} limit of {}", limit.text()),
            );
        }
    }
}

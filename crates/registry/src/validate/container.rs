//! The containers of a pod.

use std::collections::BTreeSet;

use berth_api::{JsonExt, check_name};
use serde_json::Value;

use super::pod::all_containers;
use super::syntax::check_port_name;
use super::volume::Volumes;
use super::{Field, Problems, environment, mounts, probe, resources, security};

const ONLY_WHILE_RUNNING: [&str; 4] = ["lifecycle", "livenessProbe", "readinessProbe", "startupProbe"];

pub fn check_all(spec: &Field, volumes: &Volumes, claims: &BTreeSet<&str>, problems: &mut Problems) {
    problems.required(&spec.at("containers"));
    problems.unique(all_containers(spec).map(|container| container.at("name")));
    all_containers(spec).for_each(|container| common(&container, spec, volumes, claims, problems));

    let grace_seconds = spec["terminationGracePeriodSeconds"].int();
    for container in spec.each("containers") {
        probe::check(&container, grace_seconds, problems);
    }
    host_ports(spec.each("containers"), problems);
    for container in spec.each("initContainers") {
        if container["restartPolicy"] == "Always" {
            probe::check(&container, grace_seconds, problems);
        } else {
            problems.all_forbidden(&container, &ONLY_WHILE_RUNNING, "needs restartPolicy Always in an init container");
        }
        host_ports([container], problems);
    }
    if !spec["ephemeralContainers"].is_null() {
        let targets = spec["containers"].items().iter().chain(spec["initContainers"].items());
        let targets = targets.map(|container| container["name"].text()).collect();
        spec.each("ephemeralContainers").for_each(|container| ephemeral(&container, &targets, problems));
    }
}

fn common(container: &Field, spec: &Value, volumes: &Volumes, claims: &BTreeSet<&str>, problems: &mut Problems) {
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
    for policy in container["resizePolicy"].items() {
        problems.required_one_of(&container.child("resizePolicy", &policy["resourceName"]), &["cpu", "memory"]);
        let may_restart = spec["restartPolicy"] != "Never";
        let allowed: &[_] = if may_restart { &["NotRequired", "RestartContainer"] } else { &["NotRequired"] };
        problems.required_one_of(&container.child("resizePolicy", &policy["restartPolicy"]), allowed);
    }
    problems.unique(container.each("resizePolicy").map(|policy| policy.holding(&policy.value["resourceName"])));
    container.present("securityContext").inspect(|context| security::of_container(context, spec, problems));
    environment::check(container, problems);
    mounts::check(container, volumes, problems);
    resources::of_container(&container.at("resources"), claims, problems);
}

/// `containers` run at the same time.
fn host_ports<'a>(containers: impl IntoIterator<Item = Field<'a>>, problems: &mut Problems) {
    let mut taken = BTreeSet::new();
    for port in containers.into_iter().flat_map(|container| container.each("ports")) {
        let (address, protocol) = (port.value["hostIP"].text(), port.value["protocol"].text());
        if let Some(number) = port.present("hostPort").filter(|number| !taken.insert((address, protocol, number.int())))
        {
            problems.duplicate(&number);
        }
    }
}

fn ephemeral(container: &Field, targets: &BTreeSet<&str>, problems: &mut Problems) {
    const WHY: &str = "cannot be set for an ephemeral container";
    if let Some(target) = container.present("targetContainerName").filter(|name| !targets.contains(name.text())) {
        problems.not_found(&target);
    }
    problems.all_forbidden(container, &ONLY_WHILE_RUNNING, WHY);
    problems.all_forbidden(container, &["ports", "resizePolicy"], WHY);
    if container["resources"].entries().next().is_some() {
        problems.forbidden(&container.at("resources"), WHY);
    }
    container.each("volumeMounts").for_each(|mount| problems.all_forbidden(&mount, &["subPath", "subPathExpr"], WHY));
}

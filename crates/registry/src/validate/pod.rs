//! The spec of a pod or a pod template.

use std::collections::BTreeSet;
use std::net::IpAddr;

use berth_api::{JsonExt, check_label_key, check_name, check_subdomain};

use super::{Field, Problems, container, placement};

pub fn pod_spec(spec: &Field, problems: &mut Problems) {
    for volume in spec.each("volumes") {
        problems.required_text(&volume.at("name"), check_name);
        problems.one_choice(&volume, |name| name == "name", "volume type");
    }
    problems.unique(spec.each("volumes").map(|volume| volume.at("name")));

    let volumes: BTreeSet<_> = spec["volumes"].items().iter().map(|volume| volume["name"].text()).collect();
    let containers = || spec.each("containers").chain(spec.each("initContainers"));
    problems.required(&spec.at("containers"));
    problems.unique(containers().map(|container| container.at("name")));
    containers().for_each(|each| container::check(&each, &volumes, problems));
    if let Some(ephemeral) = spec.present("ephemeralContainers") {
        problems.forbidden(&ephemeral, "cannot be set here");
    }

    problems.one_of(&spec.at("restartPolicy"), &["Always", "OnFailure", "Never"]);
    problems.within(&spec.at("activeDeadlineSeconds"), 1..=i32::MAX.into());
    for name in ["nodeName", "serviceAccountName", "priorityClassName", "runtimeClassName"] {
        problems.text(&spec.at(name), check_subdomain);
    }
    for gate in spec.each("readinessGates") {
        problems.text(&gate.at("conditionType"), check_label_key);
    }
    if let Some(context) = spec.present("securityContext") {
        container::identities(&context, problems);
    }
    container::resources(&spec.at("resources"), problems);
    problems.non_negative_quantities(&spec.at("overhead"));
    names_and_dns(spec, problems);
    placement::check(spec, problems);
}

fn names_and_dns(spec: &Field, problems: &mut Problems) {
    let check_address = |text: &str| text.parse::<IpAddr>().map(drop).map_err(|_| "must be an IP address");
    problems.text(&spec.at("hostname"), check_name);
    problems.text(&spec.at("subdomain"), check_name);
    problems.one_of(&spec.at("dnsPolicy"), &["ClusterFirstWithHostNet", "ClusterFirst", "Default", "None"]);
    if spec["dnsPolicy"] == "None" && spec["dnsConfig"]["nameservers"].is_null() {
        problems.missing(&spec.at("dnsConfig.nameservers"), "must be given when dnsPolicy is None");
    }
    spec.each("dnsConfig.nameservers").for_each(|server| problems.text(&server, check_address));
    for alias in spec.each("hostAliases") {
        problems.text(&alias.at("ip"), check_address);
        alias.each("hostnames").for_each(|name| problems.text(&name, check_subdomain));
    }
}

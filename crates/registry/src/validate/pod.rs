//! What pods and pod templates share.

use berth_api::{JsonExt, check_label_key, check_name, check_subdomain};
use serde_json::Value;

use super::syntax::{check_address, check_search_domain};
use super::{
    Field, Problems, advice, annotations, container, labels_and_annotations, placement, resources, security, volume,
};

pub fn all_containers<'a>(spec: &Field<'a>) -> impl Iterator<Item = Field<'a>> + use<'a> {
    spec.each("containers").chain(spec.each("initContainers")).chain(spec.each("ephemeralContainers"))
}

pub fn pod(pod: &Field, problems: &mut Problems) {
    let spec = pod.at("spec");
    annotations::check(&pod.at("metadata.annotations"), &spec, problems);
    pod_spec(&spec, pod["metadata"]["name"].text(), &[], problems);
    advice::give(pod, problems);
}

/// Its pods also get a volume for each of `claim_templates`.
pub fn pod_template(template: &Field, claim_templates: &[Value], problems: &mut Problems) {
    let (metadata, spec) = (template.holding(&template["metadata"]), template.at("spec"));
    labels_and_annotations(&metadata, problems);
    annotations::check(&metadata.at("annotations"), &spec, problems);
    pod_spec(&spec, "", claim_templates, problems);
    problems.all_forbidden(&spec, &["ephemeralContainers"], "cannot be set in a template");
    advice::give(template, problems);
}

fn pod_spec(spec: &Field, pod_name: &str, claim_templates: &[Value], problems: &mut Problems) {
    let volumes = volume::volumes(spec, pod_name, claim_templates, problems);
    let claims = resources::of_pod(spec, problems);
    container::check_all(spec, &volumes, &claims, problems);

    problems.one_of(&spec.at("restartPolicy"), &["Always", "OnFailure", "Never"]);
    problems.one_of(&spec.at("preemptionPolicy"), &["PreemptLowerPriority", "Never"]);
    problems.within(&spec.at("activeDeadlineSeconds"), 1..=i32::MAX.into());
    for name in ["nodeName", "serviceAccountName", "priorityClassName", "runtimeClassName"] {
        problems.text(&spec.at(name), check_subdomain);
    }
    for gate in spec.each("readinessGates") {
        problems.text(&gate.at("conditionType"), check_label_key);
    }
    security::of_pod(spec, problems);
    network(spec, problems);
    spec.present("dnsConfig").inspect(|config| dns(config, problems));
    placement::check(spec, problems);
}

fn network(spec: &Field, problems: &mut Problems) {
    problems.text(&spec.at("hostname"), check_name);
    problems.text(&spec.at("subdomain"), check_name);
    problems.one_of(&spec.at("dnsPolicy"), &["ClusterFirstWithHostNet", "ClusterFirst", "Default", "None"]);
    if spec["dnsPolicy"] == "None" && spec["dnsConfig"]["nameservers"].is_null() {
        let field = spec.at(if spec["dnsConfig"].is_null() { "dnsConfig" } else { "dnsConfig.nameservers" });
        problems.missing(&field, "a name server must be given when dnsPolicy is None");
    }
    for alias in spec.each("hostAliases") {
        problems.required_text(&alias.at("ip"), check_address);
        alias.each("hostnames").for_each(|name| problems.text(&name, check_subdomain));
    }
    if spec["hostNetwork"].flag() {
        for port in spec.each("containers").flat_map(|container| container.each("ports")) {
            if let Some(number) = port.present("hostPort").filter(|number| **number != port["containerPort"]) {
                problems.invalid(&number, "must match containerPort when hostNetwork is true");
            }
        }
    }
}

fn dns(config: &Field, problems: &mut Problems) {
    problems.at_most_items(&config.at("nameservers"), 3);
    config.each("nameservers").for_each(|server| problems.text(&server, check_address));
    let searches = config.at("searches");
    problems.at_most_items(&searches, 32);
    let line_bytes: usize = searches.items().iter().map(|domain| domain.text().len() + 1).sum();
    problems.at_most_bytes(&searches, line_bytes.saturating_sub(1), 2048);
    config.each("searches").for_each(|domain| problems.text(&domain, check_search_domain));
    for option in config.each("options").filter(|option| option["name"].is_null()) {
        problems.missing(&option, "must have a name");
    }
}

//! Warnings about pods and templates that are valid but probably not what was meant.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use berth_api::JsonExt;

use super::annotations::{APPARMOR_PREFIX, SECCOMP_OF_POD, SECCOMP_PREFIX, apparmor_profile};
use super::placement::{PREFERRED, REQUIRED};
use super::pod::all_containers;
use super::{Field, Problems, millis};

const RETIRED_VOLUMES: [&str; 9] =
    ["cephfs", "flocker", "gitRepo", "glusterfs", "photonPersistentDisk", "quobyte", "rbd", "scaleIO", "storageos"];
const RETIRED_ANNOTATIONS: [&str; 3] = [
    "scheduler.alpha.kubernetes.io/critical-pod",
    "security.alpha.kubernetes.io/sysctls",
    "security.alpha.kubernetes.io/unsafe-sysctls",
];
const RETIRED_LABELS: [(&str, &str); 6] = [
    ("beta.kubernetes.io/arch", "kubernetes.io/arch"),
    ("beta.kubernetes.io/instance-type", "node.kubernetes.io/instance-type"),
    ("beta.kubernetes.io/os", "kubernetes.io/os"),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
    ("failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("node-role.kubernetes.io/master", "node-role.kubernetes.io/control-plane"),
];

pub fn give(pod: &Field, problems: &mut Problems) {
    let spec = pod.at("spec");
    annotations(&pod.at("metadata.annotations"), &spec, problems);
    placement(&spec, problems);
    spec.each("volumes").for_each(|each| volume(&each, problems));
    all_containers(&spec).for_each(|each| container(&each, problems));
    ports(&spec, problems);
    repeated(spec.each("hostAliases").map(|alias| (alias.value["ip"].text(), alias.at("ip"))), problems);
    repeated(spec.each("imagePullSecrets").map(|it| (it.value["name"].text(), it.at("name"))), problems);
    for secret in spec.each("imagePullSecrets").filter(|secret| secret["name"].text().is_empty()) {
        problems.warn(&secret.at("name"), "is empty");
    }
    for address in spec.each("hostAliases").map(|alias| alias.at("ip")).chain(spec.each("dnsConfig.nameservers")) {
        if !address.text().parse::<IpAddr>().is_ok_and(|parsed| parsed == parsed.to_canonical()) {
            problems.warn(
                &address,
                format_args!("{} is not in the standard form, and programs read it differently", *address),
            );
        }
    }
    if spec["terminationGracePeriodSeconds"].int() < 0 {
        problems.warn(&spec.at("terminationGracePeriodSeconds"), "is negative, and will be treated as 1");
    }
}

fn repeated<'a>(named: impl Iterator<Item = (&'a str, Field<'a>)>, problems: &mut Problems) {
    let mut seen = BTreeSet::new();
    for (name, field) in named.filter(|(name, _)| !seen.insert(*name)) {
        problems.warn(&field, format_args!("repeats {name:?}, so one of the two may be lost"));
    }
}

fn annotations(annotations: &Field, spec: &Field, problems: &mut Problems) {
    for (key, annotation) in annotations.each_entry() {
        let differs_from_pod =
            || apparmor_profile(annotation.text()).as_ref() != Some(&spec["securityContext"]["appArmorProfile"]);
        if RETIRED_ANNOTATIONS.contains(&key) {
            problems.warn(&annotation, "no longer has any effect");
        } else if key == SECCOMP_OF_POD || key.starts_with(SECCOMP_PREFIX) {
            problems.warn(&annotation, "no longer has any effect; use the seccompProfile field");
        } else if key.starts_with(APPARMOR_PREFIX) && differs_from_pod() {
            problems.warn(&annotation, "is deprecated; use the appArmorProfile field");
        }
    }
}

fn placement(spec: &Field, problems: &mut Problems) {
    let mut node_label = |key: &str, field: &Field| {
        if let Some((_, successor)) = RETIRED_LABELS.iter().find(|(retired, _)| *retired == key) {
            problems.warn(field, format_args!("{key} is deprecated; use {successor}"));
        }
    };
    spec.at("nodeSelector").each_entry().for_each(|(key, entry)| node_label(key, &entry));
    if let Some(affinity) = spec.present("affinity.nodeAffinity") {
        let preferred = affinity.each(PREFERRED).map(|term| term.at("preference"));
        let terms = affinity.at(REQUIRED).each("nodeSelectorTerms").chain(preferred);
        terms.flat_map(|term| term.each("matchExpressions")).for_each(|it| node_label(it["key"].text(), &it.at("key")));
    }
    let constraints = || spec.each("topologySpreadConstraints");
    constraints().for_each(|it| node_label(it["topologyKey"].text(), &it.at("topologyKey")));
    let affinities = ["affinity.podAffinity", "affinity.podAntiAffinity"].into_iter().filter_map(|it| spec.present(it));
    let terms =
        affinities.flat_map(|it| it.each(REQUIRED).chain(it.each(PREFERRED).map(|it| it.at("podAffinityTerm"))));
    for term in terms.chain(constraints()).filter(|term| term["labelSelector"].is_null()) {
        problems.warn(&term.at("labelSelector"), "is absent, so it matches no pod");
    }
}

fn volume(volume: &Field, problems: &mut Problems) {
    for source in RETIRED_VOLUMES.iter().filter_map(|name| volume.present(name)) {
        problems.warn(&source, "this type of volume is no longer supported");
    }
    if let Some(claim) = volume.present("ephemeral.volumeClaimTemplate.spec.resources.requests") {
        whole_bytes(&claim.entry("storage"), problems);
    }
    for source in volume.each("projected.sources").filter(|source| source.entries().next().is_none()) {
        problems.warn(&source, "names nothing to project");
    }
    let projections = volume["projected"]["sources"].items().iter().flat_map(|source| source.entries());
    let files =
        volume.entries().chain(projections).flat_map(|(_, source)| source["items"].items().iter().chain([source]));
    let mut paths: Vec<_> =
        files.filter_map(|file| file["path"].as_str()).map(|it| format!("{}/", it.trim_end_matches('/'))).collect();
    paths.sort();
    if let Some(pair) = paths.windows(2).find(|pair| pair[1].starts_with(&pair[0])) {
        let path = pair[0].trim_end_matches('/');
        problems.warn(volume, format_args!("overlapping paths: more than one file is at or below {path:?}"));
    }
}

fn whole_bytes(amount: &Field, problems: &mut Problems) {
    if millis(amount) % 1000 != 0 {
        problems.warn(amount, format_args!("{} is in thousandths of a byte; did you mean Mi?", **amount));
    }
}

fn container(container: &Field, problems: &mut Problems) {
    for amounts in ["resources.limits", "resources.requests"].iter().filter_map(|path| container.present(path)) {
        let in_bytes = amounts.each_entry().filter(|(name, _)| matches!(*name, "memory" | "ephemeral-storage"));
        in_bytes.for_each(|(_, amount)| whole_bytes(&amount, problems));
    }
    repeated(container.each("env").map(|variable| (variable.value["name"].text(), variable)), problems);
}

fn ports(spec: &Field, problems: &mut Problems) {
    let (mut numbers, mut names) = (BTreeMap::new(), BTreeMap::new());
    let containers = spec.each("initContainers").chain(spec.each("containers"));
    for port in containers.flat_map(|container| container.each("ports")) {
        let value = port.value;
        if !value["hostIP"].is_null() && value["hostPort"].is_null() {
            problems.warn(&port, "hostIP has no effect without hostPort");
        }
        if let Some(other) = numbers.insert((value["containerPort"].int(), value["protocol"].text()), port.path.clone())
        {
            problems.warn(&port, format_args!("has the same containerPort as {other}"));
        }
        if let Some(other) = value["name"].as_str().and_then(|name| names.insert(name, port.path.clone())) {
            problems.warn(&port, format_args!("has the same name as {other}; services and probes find only one"));
        }
    }
}

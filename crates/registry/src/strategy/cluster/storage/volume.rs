//! PersistentVolume.

use berth_api::{JsonExt, Time, check_name, check_subdomain};
use serde_json::{Value, json};

use super::{attributes_class, class_of, modes, state};
use crate::strategy::Strategy;
use crate::strategy::cluster::checks::*;
use crate::table::{Column, text_or};
use crate::validate::claim::access_modes;
use crate::validate::placement::node_selector;
use crate::validate::syntax::check_no_parent;
use crate::validate::volume::volume_source;
use crate::validate::{Field, Problems, volume_source_defaults};

/// Of two in one volume, the later one is reported.
const SOURCES: [&str; 22] = [
    "hostPath",
    "gcePersistentDisk",
    "awsElasticBlockStore",
    "glusterfs",
    "flocker",
    "nfs",
    "rbd",
    "quobyte",
    "cephfs",
    "iscsi",
    "cinder",
    "fc",
    "flexVolume",
    "azureFile",
    "vsphereVolume",
    "photonPersistentDisk",
    "portworxVolume",
    "azureDisk",
    "scaleIO",
    "local",
    "storageos",
    "csi",
];
const OUTDATED: [&str; 6] = ["cephfs", "photonPersistentDisk", "scaleIO", "storageos", "glusterfs", "rbd"];

pub struct Volume;

impl Strategy for Volume {
    fn default(&self, volume: &mut Value) {
        let spec = &mut volume["spec"];
        spec.or_set("persistentVolumeReclaimPolicy", "Retain");
        spec.or_set("volumeMode", "Filesystem");
        round_amounts(spec, &["capacity"]);
        volume_source_defaults(spec);
        volume["status"].or_set("phase", "Pending");
    }

    fn prepare(&self, volume: &mut Value, old: Option<&Value>, now: Time) {
        const SINCE: &str = "lastPhaseTransitionTime";
        let Some(old) = old else { return volume.set("status", json!({"phase": "Pending", SINCE: now})) };
        let (status, earlier) = (&mut volume["status"], &old["status"]);
        status.or_set(SINCE, earlier[SINCE].clone());
        if status["phase"] != earlier["phase"] && status[SINCE] == earlier[SINCE] {
            status.set(SINCE, now);
        }
    }

    fn validate(&self, volume: &Field, problems: &mut Problems) {
        let (spec, capacity) = (volume.at("spec"), volume.at("spec.capacity"));
        problems.required(&capacity);
        if capacity["storage"].is_null() || capacity.entries().count() > 1 {
            among(&capacity, &["storage"], problems);
        }
        for (_, amount) in capacity.each_entry().filter(|(_, amount)| nanos(amount) <= Some(0)) {
            problems.invalid(&amount, "must be greater than zero");
        }
        access_modes(&spec.at("accessModes"), problems);
        reclaim_policy(&spec, problems);
        if let Some(affinity) = spec.present("nodeAffinity").filter(|it| problems.required(&it.at("required"))) {
            node_selector(&affinity.at("required"), problems);
        }
        source(&spec, problems);
        problems.text(&spec.at("storageClassName"), check_subdomain);
        problems.one_of(&spec.at("volumeMode"), &["Block", "Filesystem"]);
        if let Some(class) = spec.present("volumeAttributesClassName") {
            problems.required_text(&class, check_subdomain);
            problems.required(&spec.at("csi"));
        }
        super::warn_of_class_annotation(volume, problems);
        super::warn_of_fraction(&capacity.entry("storage"), problems);
    }

    fn validate_update(&self, volume: &Field, old: &Value, problems: &mut Problems) {
        let (mut spec, earlier) = (volume["spec"].clone(), &old["spec"]);
        if earlier["csi"]["controllerExpandSecretRef"].is_null() {
            spec["csi"].unset("controllerExpandSecretRef");
        }
        if SOURCES.iter().any(|source| spec[source] != earlier[source]) {
            problems.forbidden(&volume.at("spec.persistentvolumesource"), "a volume's source cannot change");
        }
        frozen(&Field::root(&spec), earlier, &["volumeMode"], problems);
        if !earlier["nodeAffinity"].is_null() {
            frozen(&Field::root(&spec), earlier, &["nodeAffinity"], problems);
        }
        if spec["volumeAttributesClassName"].is_null() && !earlier["volumeAttributesClassName"].is_null() {
            problems.forbidden(&volume.at("spec.volumeAttributesClassName"), "cannot be removed once it is set");
        }
    }

    fn returns_deleted_object(&self) -> bool {
        true
    }

    fn columns(&self) -> &[Column] {
        const {
            &[
                Column::NAME,
                Column::new("Capacity", |volume, _| text_or(&volume["spec"]["capacity"]["storage"], "0")),
                Column::new("Access Modes", |volume, _| modes(&volume["spec"])),
                Column::new("Reclaim Policy", |volume, _| {
                    volume["spec"]["persistentVolumeReclaimPolicy"].text().into()
                }),
                Column::new("Status", |volume, _| state(volume)),
                Column::new("Claim", |volume, _| {
                    let name = |claim: &Value| format!("{}/{}", claim["namespace"].text(), claim["name"].text());
                    volume["spec"].get("claimRef").map(name).unwrap_or_default().into()
                }),
                Column::new("StorageClass", |volume, _| class_of(volume).into()),
                Column::new("VolumeAttributesClass", |volume, _| attributes_class(volume)),
                Column::new("Reason", |volume, _| volume["status"]["reason"].text().into()),
                Column::AGE,
                Column::wide("VolumeMode", |volume, _| text_or(&volume["spec"]["volumeMode"], "<unset>")),
            ]
        }
    }
}

fn reclaim_policy(spec: &Field, problems: &mut Problems) {
    let policy = spec.at("persistentVolumeReclaimPolicy");
    problems.one_of(&policy, &["Delete", "Recycle", "Retain"]);
    if *policy == "Recycle" {
        problems.warn(&policy, "Recycle is deprecated; use dynamic provisioning");
        let path = spec["hostPath"]["path"].text();
        if path.starts_with('/') && path.split('/').all(|part| ["", "."].contains(&part)) {
            problems.forbidden(&policy, "may not be 'Recycle' for a hostPath of '/'");
        }
    }
}

/// The volume that a VolumeAttachment can hold in place of a name.
pub fn check_inline(spec: &Field, problems: &mut Problems) {
    for name in ["claimRef", "capacity", "nodeAffinity", "storageClassName"] {
        absent(&spec.at(name), "may not be set for an inline volume", problems);
    }
    for (name, only) in [("persistentVolumeReclaimPolicy", "Retain"), ("volumeMode", "Filesystem")] {
        if spec.get(name).is_some_and(|given| given != only) {
            problems.forbidden(&spec.at(name), format_args!("can only be {only} for an inline volume"));
        }
    }
    problems.required(&spec.at("csi"));
    access_modes(&spec.at("accessModes"), problems);
    source(spec, problems);
}

fn source(spec: &Field, problems: &mut Problems) {
    let Some((kind, source)) = problems.choice(spec, &SOURCES, "volume type") else { return };
    if OUTDATED.contains(&kind) {
        problems.warn(&source, "deprecated, and no longer works in Kubernetes");
    }
    match kind {
        "csi" => return csi(&source, problems),
        "local" => {
            problems.required_text(&source.at("path"), check_no_parent);
            problems.required(&spec.at("nodeAffinity"));
        }
        "gcePersistentDisk" => volume_source(kind, &spec.child("persistentDisk", source.value), problems),
        _ => volume_source(kind, &source, problems),
    }
    let namespaces = match kind {
        "azureFile" => source.present("secretNamespace"),
        "glusterfs" => source.present("endpointsNamespace"),
        "cinder" | "storageos" => source.present("secretRef").map(|reference| reference.at("namespace")),
        _ => None,
    };
    namespaces.map(|namespace| problems.required(&namespace));
}

fn csi(source: &Field, problems: &mut Problems) {
    driver_name(&source.at("driver"), problems);
    problems.required(&source.at("volumeHandle"));
    let secrets =
        ["controllerPublishSecretRef", "controllerExpandSecretRef", "nodePublishSecretRef", "nodeExpandSecretRef"];
    for secret in secrets.iter().filter_map(|name| source.present(name)) {
        problems.required_text(&secret.at("name"), check_subdomain);
        problems.required_text(&secret.at("namespace"), check_name);
    }
}

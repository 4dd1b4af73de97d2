//! The volumes of a pod, and the sources that PersistentVolumes share with them.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::{JsonExt, check_name, check_subdomain};
use serde_json::Value;

use super::syntax::{check_descending, check_driver_name, check_no_parent, rule};
use super::{Field, Problems, Syntax, claim_spec, files, labels_and_annotations, millis};

/// Each source with its required fields. Of two in one volume, the later one is reported.
const SOURCES: [(&str, &[&str]); 29] = [
    ("emptyDir", &[]),
    ("hostPath", &["path"]),
    ("gitRepo", &["repository"]),
    ("gcePersistentDisk", &["pdName"]),
    ("awsElasticBlockStore", &["volumeID"]),
    ("secret", &["secretName"]),
    ("nfs", &["server", "path"]),
    ("iscsi", &["targetPortal", "iqn"]),
    ("glusterfs", &["endpoints", "path"]),
    ("flocker", &[]),
    ("persistentVolumeClaim", &["claimName"]),
    ("rbd", &["monitors", "image"]),
    ("cinder", &["volumeID"]),
    ("cephfs", &["monitors"]),
    ("quobyte", &["registry", "volume"]),
    ("downwardAPI", &[]),
    ("fc", &[]),
    ("flexVolume", &["driver"]),
    ("configMap", &["name"]),
    ("azureFile", &["secretName", "shareName"]),
    ("vsphereVolume", &["volumePath"]),
    ("photonPersistentDisk", &["pdID"]),
    ("portworxVolume", &["volumeID"]),
    ("azureDisk", &["diskName", "diskURI"]),
    ("storageos", &["volumeName"]),
    ("projected", &[]),
    ("scaleIO", &["gateway", "system", "volumeName"]),
    ("csi", &["driver"]),
    ("ephemeral", &["volumeClaimTemplate"]),
];
const HOST_PATH_TYPES: [&str; 8] =
    ["", "BlockDevice", "CharDevice", "Directory", "DirectoryOrCreate", "File", "FileOrCreate", "Socket"];

/// For each sound volume, by name, whether it is a claim and so can be a block device.
pub type Volumes<'a> = BTreeMap<&'a str, bool>;

/// `holder` is a pod's volume or a PersistentVolume's spec.
pub fn volume_source_defaults(holder: &mut Value) {
    for (name, source) in holder.as_object_mut().into_iter().flatten() {
        let defaults: &[_] = match name.as_str() {
            "azureDisk" => &[("cachingMode", "ReadWrite"), ("fsType", "ext4"), ("kind", "Shared")],
            "hostPath" => &[("type", "")],
            "iscsi" => &[("iscsiInterface", "default")],
            "rbd" => &[("keyring", "/etc/ceph/keyring"), ("pool", "rbd"), ("user", "admin")],
            "scaleIO" => &[("fsType", "xfs"), ("storageMode", "ThinProvisioned")],
            _ => &[],
        };
        defaults.iter().for_each(|(field, default)| source.or_set(field, *default));
        if name == "azureDisk" {
            source.or_set("readOnly", false);
        }
    }
}

/// `pod_name` is empty for a template. Each of `claim_templates` takes the place of a volume of its name.
pub fn volumes<'a>(
    spec: &Field<'a>,
    pod_name: &str,
    claim_templates: &'a [Value],
    problems: &mut Problems,
) -> Volumes<'a> {
    let claim_of = |volume: &Value| format!("{pod_name}-{}", volume["name"].text());
    let ephemeral = spec["volumes"].items().iter().filter(|it| !pod_name.is_empty() && !it["ephemeral"].is_null());
    let own_claims: BTreeSet<_> = ephemeral.map(claim_of).collect();
    let given: Volumes = claim_templates.iter().map(|claim| (claim["metadata"]["name"].text(), true)).collect();
    let mut sound = given.clone();
    for volume in spec.each("volumes").filter(|volume| !given.contains_key(volume["name"].text())) {
        let (name, causes_before) = (volume.at("name"), problems.causes.len());
        problems.required_text(&name, check_name);
        if sound.contains_key(name.text()) {
            problems.duplicate(&name);
        }
        if let Some((kind, source)) = problems.choice(&volume, &SOURCES.map(|(name, _)| name), "volume type") {
            let source =
                if kind == "gcePersistentDisk" { volume.child("persistentDisk", source.value) } else { source };
            volume_source(kind, &source, problems);
        }
        if !volume["ephemeral"].is_null() && !pod_name.is_empty() && check_subdomain(&claim_of(&volume)).is_err() {
            problems.invalid(&name, format_args!("{:?} cannot be the name of its claim", claim_of(&volume)));
        }
        let target = &volume["iscsi"]["targetPortal"];
        if !volume["iscsi"]["initiatorName"].is_null() && name.text().len() + target.text().len() > 63 {
            problems
                .invalid(&name, "with iscsi.targetPortal, must be under 64 characters if there is an initiatorName");
        }
        if problems.causes.len() == causes_before {
            sound.insert(
                name.value.text(),
                !volume["persistentVolumeClaim"].is_null() || !volume["ephemeral"].is_null(),
            );
        }
        if let Some(claim) =
            volume.present("persistentVolumeClaim.claimName").filter(|it| own_claims.contains(it.text()))
        {
            problems.invalid(&claim, "must not be a claim that is created for an ephemeral volume");
        }
    }
    sound
}

/// `kind` is the name of the field that holds `source`.
pub fn volume_source(kind: &str, source: &Field, problems: &mut Problems) {
    SOURCES.iter().filter(|(name, _)| *name == kind).for_each(|(_, fields)| problems.all_required(source, fields));
    match kind {
        "emptyDir" if millis(&source["sizeLimit"]) < 0 => {
            problems.forbidden(&source.at("sizeLimit"), "must not be negative");
        }
        "hostPath" if source["path"] != "" => {
            problems.text(&source.at("path"), check_no_parent);
            problems.one_of(&source.at("type"), &HOST_PATH_TYPES);
        }
        "gitRepo" => problems.text(&source.at("directory"), check_descending),
        "gcePersistentDisk" | "awsElasticBlockStore" => problems.within(&source.at("partition"), 0..=255),
        "secret" | "configMap" | "downwardAPI" | "projected" => files::check(kind, source, problems),
        "nfs" => problems.text(&source.at("path"), |path| rule(path.starts_with('/'), "must be an absolute path")),
        "iscsi" => iscsi(source, problems),
        "flocker" => flocker(source, problems),
        "cinder" => secret_name(source, "secretRef", problems),
        "quobyte" => quobyte(source, problems),
        "fc" => fibre_channel(source, problems),
        "flexVolume" => flex_options(&source.at("options"), problems),
        "azureDisk" => azure_disk(source, problems),
        "storageos" => {
            problems.text(&source.at("volumeName"), check_name);
            problems.text(&source.at("volumeNamespace"), check_name);
            secret_name(source, "secretRef", problems);
        }
        "csi" => {
            problems.text(&source.at("driver"), check_driver_name);
            secret_name(source, "nodePublishSecretRef", problems);
            problems.text(&source.child("name", &source["nodePublishSecretRef"]["name"]), check_subdomain);
        }
        "ephemeral" => source.present("volumeClaimTemplate").into_iter().for_each(|it| claim_template(&it, problems)),
        _ => {}
    }
}

fn secret_name(source: &Field, reference: &str, problems: &mut Problems) {
    source.present(reference).inspect(|reference| problems.all_required(reference, &["name"]));
}

fn claim_template(template: &Field, problems: &mut Problems) {
    let metadata = template.at("metadata");
    labels_and_annotations(&metadata, problems);
    for (name, _) in
        metadata.entries().filter(|(name, it)| !it.is_null() && !["labels", "annotations"].contains(&name.as_str()))
    {
        problems.forbidden(&metadata.at(name), "cannot be set");
    }
    claim_spec(&template.at("spec"), problems);
}

fn iscsi(source: &Field, problems: &mut Problems) {
    problems.text(&source.at("iqn"), check_iscsi_name);
    problems.text(&source.child("initiatorname", &source["initiatorName"]), check_iscsi_name);
    problems.within(&source.at("lun"), 0..=255);
    if source["chapAuthDiscovery"].flag() || source["chapAuthSession"].flag() {
        problems.required(&source.at("secretRef"));
    }
}

fn check_iscsi_name(name: &str) -> Syntax {
    let is_code = |code: &str, length| code.len() == length && code.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let is_qualified = |rest: &str| {
        let Some(((date, authority), target)) = rest.split_once(':').and_then(|(a, b)| Some((a.split_once('.')?, b)))
        else {
            return false;
        };
        date.split('-').map(|part| part.parse::<u16>().map_or(0, |_| part.len())).eq([4, 2])
            && !authority.is_empty()
            && authority.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte))
            && !target.is_empty()
            && !target.contains(|c: char| c.is_whitespace() || ",;*&$|".contains(c))
    };
    let is_valid = match name.split_once('.') {
        Some(("iqn", rest)) => is_qualified(rest),
        Some(("eui", code)) => is_code(code, 16),
        Some(("naa", code)) => is_code(code, 32),
        _ => false,
    };
    rule(is_valid, "must be an iSCSI name such as iqn.2001-04.com.example:disk, or start with eui. or naa.")
}

fn flocker(source: &Field, problems: &mut Problems) {
    match (source["datasetName"].is_null(), source["datasetUUID"].is_null()) {
        (true, true) => problems.missing(source, "one of datasetName and datasetUUID is required"),
        (false, false) => problems.invalid(source, "datasetName and datasetUUID cannot both be set"),
        _ => {}
    }
    problems.text(&source.at("datasetName"), |name| rule(!name.contains('/'), "must not contain '/'"));
}

fn quobyte(source: &Field, problems: &mut Problems) {
    problems.text(&source.at("tenant"), |name| rule(name.len() <= 64, "must be no more than 64 characters"));
    problems.text(&source.at("registry"), |list| {
        rule(list.split(',').all(|pair| pair.contains(':')), "must be host:port pairs, separated by commas")
    });
}

fn fibre_channel(source: &Field, problems: &mut Problems) {
    let targets = source.at("targetWWNs");
    if targets.is_null() == source["wwids"].is_null() {
        problems.missing(&targets, "must specify either targetWWNs or wwids, but not both");
    }
    if !targets.is_null() && problems.required(&source.at("lun")) {
        problems.within(&source.at("lun"), 0..=255);
    }
}

fn flex_options(options: &Field, problems: &mut Problems) {
    for (key, option) in options.each_entry() {
        let domain = format!(".{}", key.split('/').next().unwrap_or_default().to_lowercase());
        if domain.ends_with(".kubernetes.io") || domain.ends_with(".k8s.io") {
            problems.invalid_value(&option, &key.into(), "kubernetes.io and k8s.io are reserved");
        }
    }
}

fn azure_disk(source: &Field, problems: &mut Problems) {
    problems.one_of(&source.at("cachingMode"), &["None", "ReadOnly", "ReadWrite"]);
    problems.one_of(&source.at("kind"), &["Dedicated", "Managed", "Shared"]);
    let prefix = if source["kind"] == "Managed" { "/subscriptions/" } else { "https://" };
    if !source["diskURI"].text().starts_with(prefix) {
        problems.invalid(&source.at("diskURI"), format_args!("must start with {prefix} for this kind of disk"));
    }
}

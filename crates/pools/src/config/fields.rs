//! Finds the fields that ask for something that berth does not do.

use berth_api::JsonExt;
use serde_json::Value;

/// By the path of an object, with no indexes, the fields that berth honours. It does not look into the others.
const HONOURED: [(&str, &[&str]); 12] = [
    ("spec", &["config", "osImageURL"]),
    ("spec.config", &["ignition", "storage", "systemd"]),
    ("spec.config.ignition", &["version"]),
    ("spec.config.storage", &["files"]),
    ("spec.config.storage.files", &["contents", "group", "mode", "overwrite", "path", "user"]),
    ("spec.config.storage.files.contents", &["compression", "source", "verification"]),
    ("spec.config.storage.files.contents.verification", &["hash"]),
    ("spec.config.storage.files.group", &["id", "name"]),
    ("spec.config.storage.files.user", &["id", "name"]),
    ("spec.config.systemd", &["units"]),
    ("spec.config.systemd.units", &["contents", "dropins", "enabled", "mask", "name"]),
    ("spec.config.systemd.units.dropins", &["contents", "name"]),
];

/// Files and units come out right without these, so they only earn a warning. `fips` is a security setting.
const SKIPPED: [&str; 9] = [
    "spec.baseOSExtensionsContainerImage",
    "spec.config.ignition.proxy",
    "spec.config.ignition.security",
    "spec.config.ignition.timeouts",
    "spec.config.kernelArguments",
    "spec.config.passwd",
    "spec.extensions",
    "spec.kernelArguments",
    "spec.kernelType",
];

/// The paths of the fields that a rendered config leaves out.
pub fn skipped(spec: &Value) -> Vec<String> {
    unsupported(spec).filter(|path| SKIPPED.contains(&path.as_str())).collect()
}

pub fn faults(spec: &Value) -> Vec<String> {
    let needed = unsupported(spec).filter(|path| !SKIPPED.contains(&path.as_str()));
    needed.map(|path| format!("{path} is not supported; remove it")).collect()
}

fn unsupported(spec: &Value) -> impl Iterator<Item = String> {
    let mut paths = Vec::new();
    search(spec, "spec", "spec", &mut paths);
    paths.into_iter()
}

fn search(value: &Value, kind: &str, path: &str, found: &mut Vec<String>) {
    let Some((_, honoured)) = HONOURED.iter().find(|(listed, _)| *listed == kind) else { return };
    for (index, item) in value.items().iter().enumerate() {
        search(item, kind, &format!("{path}[{index}]"), found);
    }
    for (name, field) in value.entries() {
        if honoured.contains(&name.as_str()) {
            search(field, &format!("{kind}.{name}"), &format!("{path}.{name}"), found);
        } else if !field.is_blank() && (name != "kernelType" || field != "default") {
            // Blank ones pass, since generators fill in fields with values that ask for nothing.
            found.push(format!("{path}.{name}"));
        }
    }
}

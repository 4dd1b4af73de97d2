//! Merges MachineConfigs into a rendered one. Nodes compare names, so how a name follows from them may never change.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use berth_api::JsonExt;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use smol_str::SmolStr;

use super::Config;
use super::contents::hex;

const IGNITION_VERSION: &str = "3.5.0";

/// What a node has before any config.
static BLANK: LazyLock<String> = LazyLock::new(|| hash(&merge(&[])));

/// Takes names and specs. A later one wins.
pub fn render<'a>(sources: impl Iterator<Item = (&'a str, Value)>) -> Result<Value, Vec<String>> {
    let (names, specs): (Vec<_>, Vec<_>) = sources.unzip();
    let faults_of = |subject: String, spec: &Value| {
        let faults = Config::parse(spec).err().unwrap_or_default();
        faults.into_iter().map(move |fault| format!("{subject}: {fault}"))
    };
    let each = names.iter().zip(&specs).flat_map(|(name, spec)| faults_of(format!("MachineConfig {name}"), spec));
    let (mut faults, merged) = (Vec::from_iter(each), merge(&specs));
    if faults.is_empty() {
        faults.extend(faults_of(format!("MachineConfigs {} together", names.join(", ")), &merged));
    }
    if faults.is_empty() { Ok(merged) } else { Err(faults) }
}

fn merge(specs: &[Value]) -> Value {
    let all = |section: &'static str, list: &'static str| {
        specs.iter().flat_map(move |it| it["config"][section][list].items())
    };
    let mut config = json!({"ignition": {"version": IGNITION_VERSION}});
    config.set("storage", overlay(all("storage", "files"), "path").map(|files| json!({"files": files})));
    config.set("systemd", overlay(all("systemd", "units"), "name").map(|units| json!({"units": units})));
    let mut spec = json!({"config": config});
    spec.set("osImageURL", specs.iter().map(|spec| spec["osImageURL"].text()).rfind(|release| !release.is_empty()));
    spec
}

/// As in Ignition, an entry changes only those fields of its namesake that it gives.
fn overlay<'a>(entries: impl Iterator<Item = &'a Value>, key: &str) -> Option<Vec<Value>> {
    let mut merged = BTreeMap::<&str, Value>::new();
    for entry in entries {
        let sum = merged.entry(entry[key].text()).or_default();
        for (name, field) in entry.entries() {
            match name.as_str() {
                "dropins" => {
                    let dropins = overlay(sum[name].items().iter().chain(field.items()), "name");
                    sum.set(name, dropins);
                }
                "enabled" | "mask" | "overwrite" if field.is_boolean() => sum.set(name, field.clone()),
                _ if field.is_blank() => {}
                _ => sum.set(name, field.clone()),
            }
        }
    }
    (!merged.is_empty()).then(|| merged.into_values().collect())
}

fn hash(spec: &Value) -> String {
    hex(&Sha256::digest(spec.to_string())[..16])
}

pub fn rendered_name(pool: &str, spec: &Value) -> SmolStr {
    format!("rendered-{pool}-{}", hash(spec)).into()
}

/// Compares the names of rendered configs, perhaps of different pools. An empty name stands for no config.
pub fn have_same_content(one: &str, other: &str) -> bool {
    let [one, other] =
        [one, other].map(|name| name.rsplit('-').next().filter(|it| !it.is_empty()).unwrap_or(BLANK.as_str()));
    one == other
}

//! What a MachineConfig asks of a node, decoded and checked. Pools and nodes share it, so both refuse the same things.

mod contents;
mod fields;
mod file;
mod merge;
#[cfg(test)]
mod tests;
mod unit;

use std::collections::BTreeMap;

use berth_api::JsonExt;
use serde_json::Value;

pub(crate) use fields::skipped;
pub use file::{Account, File};
pub(crate) use merge::{have_same_content, render, rendered_name};
pub use unit::{UNIT_FOLDER, Unit, check_unit_name};

/// For all files together, once they are decompressed.
const MAX_BYTES: usize = 32 << 20;
const IGNITION_VERSIONS: [&str; 6] = ["3.0.0", "3.1.0", "3.2.0", "3.3.0", "3.4.0", "3.5.0"];

#[derive(Debug, Default)]
pub struct Config {
    /// By absolute path. The contents of units and their drop-ins are among them.
    pub files: BTreeMap<String, File>,
    pub units: BTreeMap<String, Unit>,
    pub release: Option<String>,
}

impl Config {
    /// Each fault names its field, file or unit.
    pub fn parse(spec: &Value) -> Result<Self, Vec<String>> {
        let release = Some(spec["osImageURL"].text().to_owned()).filter(|release| !release.is_empty());
        let (mut config, mut faults) = (Self { release, ..Self::default() }, fields::faults(spec));
        if let Some(release) = config.release.as_deref().filter(|release| !is_pinned(release)) {
            faults.push(format!("spec.osImageURL {release:?} must be pinned, as in NAME@sha256:DIGEST"));
        }
        let ignition = &spec["config"];
        let version = ignition["ignition"]["version"].text();
        if !ignition.is_blank() && !IGNITION_VERSIONS.contains(&version) {
            faults.push(format!("spec.config.ignition.version is {version:?}, and must be one of 3.0.0 to 3.5.0"));
        }
        let mut room = MAX_BYTES;
        for entry in ignition["storage"]["files"].items() {
            let path = entry["path"].text();
            let added = File::parse(entry, &mut room).and_then(|file| config.add(path.into(), file));
            faults.extend(added.err().map(|why| format!("file {path:?}: {why}")));
        }
        for entry in ignition["systemd"]["units"].items() {
            faults.extend(config.add_unit(entry).err().map(|why| format!("unit {:?}: {why}", entry["name"].text())));
        }
        for path in config.files.keys() {
            let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]);
            let clash = folders.find(|folder| config.files.contains_key(*folder));
            faults.extend(clash.map(|folder| format!("file {path:?}: it lies in {folder:?}, which is a file too")));
        }
        if faults.is_empty() { Ok(config) } else { Err(faults) }
    }

    fn add(&mut self, path: String, file: File) -> Result<(), String> {
        let clash = format!("{path} is given twice");
        self.files.insert(path, file).map_or(Ok(()), |_| Err(clash))
    }
}

fn is_pinned(release: &str) -> bool {
    release.rsplit_once("@sha256:").is_some_and(|(name, digest)| {
        !name.is_empty() && digest.len() == 64 && digest.bytes().all(|byte| byte.is_ascii_hexdigit())
    })
}

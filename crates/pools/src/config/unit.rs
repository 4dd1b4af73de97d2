//! One entry of `systemd.units`.

use berth_api::JsonExt;
use serde_json::Value;

use super::{Config, File};

pub const UNIT_FOLDER: &str = "/etc/systemd/system";
const TYPES: [&str; 11] =
    ["automount", "device", "mount", "path", "scope", "service", "slice", "socket", "swap", "target", "timer"];
/// The folder of its drop-ins, or of what it wants, has a longer name.
const LONGEST_NAME: usize = 240;

/// `None` leaves that as the node has it.
#[derive(Debug)]
pub struct Unit {
    pub enabled: Option<bool>,
    pub masked: Option<bool>,
}

pub fn check_unit_name(name: &str) -> Result<(), String> {
    let (stem, kind) = name.rsplit_once('.').unwrap_or((name, ""));
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || ":-_.\\@".contains(c);
    match () {
        () if !name.chars().all(is_allowed) => Err("a unit's name has only letters, digits and :-_.\\@".into()),
        () if !TYPES.contains(&kind) => Err("a unit's name ends in its type, such as .service or .timer".into()),
        () if stem.is_empty() || stem.starts_with('@') => Err("a unit's name needs more than its type".into()),
        () if name.len() > LONGEST_NAME => Err("the name is too long".into()),
        () => Ok(()),
    }
}

impl Config {
    pub(super) fn add_unit(&mut self, entry: &Value) -> Result<(), String> {
        let (name, contents) = (entry["name"].text(), entry["contents"].text());
        check_unit_name(name)?;
        let unit = Unit { enabled: entry["enabled"].as_bool(), masked: entry["mask"].as_bool() };
        let (path, is_masked) = (format!("{UNIT_FOLDER}/{name}"), unit.masked == Some(true));
        if self.units.insert(name.into(), unit).is_some() {
            return Err("it is given twice".into());
        }
        if is_masked && self.files.contains_key(&path) {
            return Err(format!("it is masked, and {path} is given as a file"));
        }
        if !contents.is_empty() && !is_masked {
            self.add(path.clone(), File::plain(contents))?;
        }
        for dropin in entry["dropins"].items() {
            let name = dropin["name"].text();
            let is_plain = !name.contains(|c: char| c == '/' || c.is_control()) && name.len() <= LONGEST_NAME;
            if !is_plain || !name.ends_with(".conf") {
                return Err(format!("the drop-in {name:?} must be a file name that ends in .conf"));
            }
            self.add(format!("{path}.d/{name}"), File::plain(dropin["contents"].text()))?;
        }
        Ok(())
    }
}

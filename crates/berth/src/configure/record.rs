//! What the node remembers. It is one file, saved before each step, so that a crash loses neither the way on nor back.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use berth_api::JsonExt;
use berth_pools::Report;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::attempt::Attempt;
use crate::data_dir::DataDir;

const FILE: &str = "machine-config.json";
const VERSION: i64 = 1;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    version: i64,
    root: PathBuf,
    pub report: Report,
    pub release: Option<String>,
    /// What each path held before a config first wrote it.
    pub originals: Entries,
    /// Those that were made for a config's files.
    pub folders: BTreeSet<String>,
    pub attempt: Option<Attempt>,
}

/// By absolute path.
pub type Entries = BTreeMap<String, Entry>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Entry {
    Absent,
    Link(String),
    File {
        #[serde(with = "as_base64")]
        bytes: Vec<u8>,
        mode: u32,
        /// `None` is whoever runs berth.
        user: Option<u32>,
        group: Option<u32>,
    },
}

impl Entry {
    pub fn is_met_by(&self, found: &Self) -> bool {
        match (self, found) {
            (Self::File { bytes, mode, user, group }, Self::File { bytes: has, mode: is, user: by, group: of }) => {
                let user = user.unwrap_or_else(|| rustix::process::geteuid().as_raw());
                (bytes, mode, Some(user)) == (has, is, *by) && (group.is_none() || group == of)
            }
            _ => self == found,
        }
    }
}

impl Record {
    pub fn load(data: &DataDir, root: &Path) -> Result<Self> {
        let (path, fresh) = (data.path().join(FILE), Self { version: VERSION, root: root.into(), ..Self::default() });
        let json = match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(fresh),
            json => json.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let damaged = || format!("{} is damaged; remove it to take the machine's files as they are", path.display());
        let value: Value = serde_json::from_slice(&json).with_context(damaged)?;
        ensure!(value["version"].int() <= VERSION, "{} was written by a newer berth; run that one", path.display());
        let record: Self = serde_json::from_value(value).with_context(damaged)?;
        ensure!(
            record.root == root || (record.originals.is_empty() && record.attempt.is_none()),
            "this node's config is under {}; pass that as --machine-config-root, or remove {}",
            record.root.display(),
            path.display()
        );
        Ok(Self { root: fresh.root, ..record })
    }

    pub fn save(&self, data: &DataDir) -> Result<()> {
        data.write(&data.path().join(FILE), &serde_json::to_string(self)?)
    }
}

mod as_base64 {
    use base64::Engine;
    use base64::engine::general_purpose::STANDARD;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        STANDARD.decode(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

//! What a local machine keeps on disk, in `local-machines/NODE` of the server's data folder.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use berth_machines::Order;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::data_dir::DataDir;

const MACHINES: &str = "local-machines";
const RECORD: &str = "machine.json";
const VERSION: u32 = 1;
const MAX_LOG_BYTES: u64 = 1 << 20;

/// Written last and removed first, so a folder without it holds nothing that runs.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    version: u32,
    /// The Machine's.
    pub uid: String,
    pub node_name: String,
    zone: String,
    /// Its place on the hub.
    pub port: u8,
}

impl Record {
    pub fn new(order: &Order, port: u8) -> Self {
        let (uid, node_name, zone) = (order.uid.clone(), order.node_name.clone(), order.zone.clone());
        Self { version: VERSION, uid, node_name, zone, port }
    }

    pub fn order(&self) -> Order {
        let Self { uid, node_name, zone, .. } = self.clone();
        Order { uid, node_name, zone, value: Value::Null }
    }
}

#[derive(Clone)]
pub struct Folder {
    /// Its lock is held by the machine's first process.
    pub own: DataDir,
    pub record: Record,
}

fn unless(outcome: io::Result<()>, harmless: ErrorKind) -> io::Result<()> {
    outcome.or_else(|error| if error.kind() == harmless { Ok(()) } else { Err(error) })
}

pub fn remove_file(path: &Path) -> io::Result<()> {
    unless(fs::remove_file(path), ErrorKind::NotFound)
}

pub fn remove_tree(path: &Path) -> Result<()> {
    unless(fs::remove_dir_all(path), ErrorKind::NotFound).with_context(|| format!("cannot remove {}", path.display()))
}

/// Whether the server has ever had a machine.
pub fn is_in_use(server: &DataDir) -> bool {
    server.path().join(MACHINES).exists()
}

impl Folder {
    /// `None` if it has no record.
    pub fn at(path: &Path) -> Result<Option<Self>> {
        let file = path.join(RECORD);
        let Some(own) = DataDir::existing(path)?.filter(|_| file.exists()) else { return Ok(None) };
        let read = || {
            let record: Value = serde_json::from_slice(&fs::read(&file)?)?;
            ensure!(record["version"] == VERSION, "a newer berth wrote it");
            Ok(serde_json::from_value(record)?)
        };
        Ok(Some(Self { own, record: read().with_context(|| format!("cannot read {}", file.display()))? }))
    }

    /// `None` also for a name that no machine can have.
    pub fn path_for(server: &DataDir, node_name: &str) -> Option<PathBuf> {
        berth_api::check_subdomain(node_name).ok().map(|()| server.path().join(MACHINES).join(node_name))
    }

    pub fn all(server: &DataDir) -> Vec<Result<Self>> {
        let entries = fs::read_dir(server.path().join(MACHINES)).into_iter().flatten().flatten();
        let folders = entries.map(|entry| entry.path()).filter(|path| path.is_dir());
        folders.filter_map(|path| Self::at(&path).transpose()).collect()
    }

    /// Links are relative, so that the server's data folder can move.
    pub fn create(server: &DataDir, path: &Path, record: Record) -> Result<Self> {
        remove_tree(path)?;
        let folder = Self { own: DataDir::create(path)?, record };
        let (agent, users, name) = (folder.agent_data()?, server.images().users(), &folder.record.node_name);
        let link = |to: &str, from: PathBuf| unless(std::os::unix::fs::symlink(to, from), ErrorKind::AlreadyExists);
        let furnish = || {
            fs::create_dir(folder.root())?;
            fs::create_dir_all(&users)?;
            link("../../../images", agent.path().join("images"))?;
            link("../../containers", users.join("_server"))?;
            link(&format!("../../{MACHINES}/{name}/data/containers"), users.join(name))
        };
        furnish().with_context(|| format!("cannot fill {}", path.display()))?;
        folder.own.write(&path.join(RECORD), &serde_json::to_string_pretty(&folder.record)?)?;
        Ok(folder)
    }

    /// The machine must be off.
    pub fn remove(&self, server: &DataDir) -> Result<()> {
        let files = [server.images().users().join(&self.record.node_name), self.own.path().join(RECORD)];
        let removed = files.iter().try_for_each(|file| remove_file(file));
        removed.with_context(|| format!("cannot remove {}", self.own.path().display()))?;
        remove_tree(self.own.path())
    }

    /// The data folder of its `berth join`.
    pub fn agent_data(&self) -> Result<DataDir> {
        DataDir::create(&self.own.path().join("data"))
    }

    /// What machine configuration takes for `/`.
    pub fn root(&self) -> PathBuf {
        self.own.path().join("root")
    }

    pub fn log(&self) -> PathBuf {
        self.own.path().join("log")
    }

    /// By copying, since the agent keeps the file open.
    pub fn rotate_log(&self) -> io::Result<()> {
        if self.log().metadata()?.len() > MAX_LOG_BYTES {
            fs::copy(self.log(), self.log().with_extension("1"))?;
            fs::write(self.log(), "")?;
        }
        Ok(())
    }

    pub fn last_words(&self) -> String {
        let log = fs::read(self.log()).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        log.lines().last().unwrap_or("nothing").trim_start_matches("berth: ").chars().take(300).collect()
    }

    /// Exists while the agent fails as soon as it is started, and says why.
    pub fn trouble(&self) -> PathBuf {
        self.own.path().join("trouble")
    }
}

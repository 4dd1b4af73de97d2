//! One entry of `storage.files`.

use berth_api::JsonExt;
use serde_json::Value;

use super::contents;

const DEFAULT_MODE: u32 = 0o644;
const LONGEST_NAME: usize = 255;
const LONGEST_PATH: usize = 2048;

#[derive(Clone, Debug, PartialEq)]
pub struct File {
    pub bytes: Vec<u8>,
    pub mode: u32,
    pub user: Option<Account>,
    pub group: Option<Account>,
    /// Whether it may replace a different file that no config wrote.
    pub overwrites: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Account {
    Id(u32),
    Name(String),
}

impl File {
    pub(super) fn plain(text: &str) -> Self {
        Self { bytes: text.into(), mode: DEFAULT_MODE, user: None, group: None, overwrites: true }
    }

    /// Takes its size out of `room`.
    pub(super) fn parse(entry: &Value, room: &mut usize) -> Result<Self, String> {
        check_path(entry["path"].text())?;
        let bytes = contents::decode(&entry["contents"], *room)?;
        *room -= bytes.len();
        let mode = entry["mode"].as_i64().unwrap_or(DEFAULT_MODE.into());
        Ok(Self {
            bytes,
            mode: u32::try_from(mode).ok().filter(|mode| *mode <= 0o7777).ok_or("mode must be from 0 to 07777")?,
            user: account(&entry["user"]).map_err(|why| format!("user {why}"))?,
            group: account(&entry["group"]).map_err(|why| format!("group {why}"))?,
            overwrites: entry["overwrite"] != false,
        })
    }
}

fn check_path(path: &str) -> Result<(), &'static str> {
    let names = path.strip_prefix('/').ok_or("the path must be absolute")?.split('/');
    match () {
        () if names.clone().any(|name| name == "..") => Err("a path with \"..\" could leave the root folder"),
        () if names.clone().any(|name| ["", "."].contains(&name)) => Err("the path has an empty or \".\" part"),
        () if path.contains(char::is_control) => Err("the path has a control character"),
        () if path.len() > LONGEST_PATH || names.clone().any(|it| it.len() > LONGEST_NAME) => {
            Err("the path is too long")
        }
        () => Ok(()),
    }
}

fn account(account: &Value) -> Result<Option<Account>, &'static str> {
    match (account["id"].as_i64(), account["name"].text()) {
        (None, "") => Ok(None),
        (None, name) => Ok(Some(Account::Name(name.into()))),
        // The greatest number tells chown to change nothing.
        (Some(id), "") => u32::try_from(id)
            .ok()
            .filter(|id| *id < u32::MAX)
            .map(|id| Some(Account::Id(id)))
            .ok_or("has an impossible id"),
        (Some(_), _) => Err("has both an id and a name"),
    }
}

//! The cluster's own keys: files in a lone server's data folder, and entries in etcd where servers share them.

use anyhow::Result;
use berth_store::Store;

use crate::data_dir::DataDir;

pub const AUTHORITY_FILE: &str = "authority.pem";
pub const PROXY_FILE: &str = "front-proxy.pem";
pub const TOKEN_KEY_FILE: &str = "token-key.pem";
/// What a backup takes along.
pub const KEY_FILES: [&str; 3] = [AUTHORITY_FILE, PROXY_FILE, TOKEN_KEY_FILE];

pub struct Vault<'a> {
    pub data: &'a DataDir,
    pub store: &'a Store,
}

impl Vault<'_> {
    pub async fn read_or_create(&self, name: &str, make: impl FnOnce() -> Result<String>) -> Result<String> {
        match self.store.etcd() {
            Some(etcd) => Ok(etcd.key(name, &make()?).await?),
            None => self.data.read_or_create(name, make),
        }
    }

    /// The complaint about a key that cannot be parsed.
    pub fn damaged(&self, name: &str) -> String {
        let place = match self.store.etcd() {
            Some(_) => format!("the key {name} in etcd"),
            None => self.data.path().join(name).display().to_string(),
        };
        format!("{place} is damaged; restore it, or remove it to make a new one")
    }
}

//! The cluster's own keys: files in a lone server's data folder, and entries in etcd where servers share them.

use anyhow::{Result, ensure};
use berth_store::Store;

use crate::data_dir::DataDir;

pub const AUTHORITY_FILE: &str = "authority.pem";
pub const PROXY_FILE: &str = "front-proxy.pem";
pub const TOKEN_KEY_FILE: &str = "token-key.pem";
/// The CA certificate of the cluster in etcd to which a data folder belongs.
pub const SHARED_CLUSTER_FILE: &str = "etcd-cluster.crt";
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

    /// In any other cluster, the folder's node would take its pods for leftovers.
    pub fn check_same_cluster(&self, certificate: &str) -> Result<()> {
        if self.store.etcd().is_none() {
            return Ok(());
        }
        ensure!(
            self.data.read_or_create(SHARED_CLUSTER_FILE, || Ok(certificate.into()))? == certificate,
            "{} belongs to another cluster than the one in etcd; check --etcd or restore a backup, or remove its \
             {SHARED_CLUSTER_FILE} to give up its pods",
            self.data.path().display()
        );
        Ok(())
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

//! The flags that say where a cluster is stored. A data folder remembers them, so that a forgotten one is noticed.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use berth_store::{Cipher, Members, OpenError, Store, Tls};
use serde::{Deserialize, Serialize};

use super::{AUTHORITY_FILE, KEY_FILES};
use crate::data_dir::DataDir;

const RECORD_FILE: &str = "storage.json";
/// Exists from before a restore first changes the data folder until it has finished.
pub const RESTORE_MARK: &str = "restoring";

#[derive(Clone, Default, PartialEq, clap::Args, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Storage {
    /// The members of the etcd that holds the cluster, in place of the data folder
    #[arg(long, value_name = "URL,...", value_delimiter = ',')]
    pub etcd: Vec<String>,
    /// The CA of etcd's certificates
    #[arg(long, value_name = "FILE", requires = "etcd", value_parser = absolute)]
    etcd_cafile: Option<PathBuf>,
    /// A client certificate to show to etcd
    #[arg(long, value_name = "FILE", requires_all = ["etcd_cafile", "etcd_keyfile"], value_parser = absolute)]
    etcd_certfile: Option<PathBuf>,
    /// The key of that certificate
    #[arg(long, value_name = "FILE", requires = "etcd_certfile", value_parser = absolute)]
    etcd_keyfile: Option<PathBuf>,
    /// Keep Secrets encrypted with the key in this file: 32 bytes in base64
    #[arg(long, value_name = "FILE", value_parser = absolute)]
    encryption_key_file: Option<PathBuf>,
}

fn absolute(path: &str) -> std::io::Result<PathBuf> {
    std::path::absolute(path)
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

pub fn check_no_restore_is_pending(data: &DataDir) -> Result<(), OpenError> {
    let is_pending = data.path().join(RESTORE_MARK).exists();
    if is_pending { Err(OpenError::HalfRestored { place: data.path().display().to_string() }) } else { Ok(()) }
}

pub fn holds_a_cluster(data: &DataDir) -> Result<bool> {
    let has_files = KEY_FILES.iter().chain(&[RESTORE_MARK]).any(|name| data.path().join(name).exists());
    Ok(has_files || data.database().exists() || !Storage::remembered(data)?.etcd.is_empty())
}

/// What tells the cluster in the folder's own database from any other. `None` if there is none, or it has moved to etcd.
pub fn own_authority(data: &DataDir) -> Result<Option<String>> {
    let path = data.path().join(AUTHORITY_FILE);
    let is_in_use = path.exists() && Storage::remembered(data)?.etcd.is_empty();
    is_in_use.then(|| Ok(String::from_utf8_lossy(&read(&path)?).into_owned())).transpose()
}

impl Storage {
    /// Starts a new cluster only if the data folder has never had one.
    pub async fn open(&self, data: &DataDir) -> Result<Store> {
        let (earlier, cipher, folder) = (Self::remembered(data)?, self.cipher()?, data.path().display());
        if let (Some(path), None) = (&earlier.encryption_key_file, &self.encryption_key_file) {
            bail!("this cluster's Secrets are encrypted; pass --encryption-key-file, which was {}", path.display());
        }
        let store = match self.members()? {
            None => {
                let etcd = earlier.etcd.join(",");
                ensure!(
                    etcd.is_empty(),
                    "the cluster of {folder} is in etcd; pass --etcd {etcd}, or another --data-dir"
                );
                check_no_restore_is_pending(data)?;
                Store::open_sqlite(&data.database(), cipher.clone())?
            }
            Some(members) => {
                let is_new = earlier.etcd.is_empty() && !data.database().exists();
                match Store::open_etcd(members, cipher.clone(), is_new).await {
                    Err(error @ OpenError::Empty { .. }) => bail!(
                        "{error}, but {folder} belongs to one; bring it there with `berth backup` and \
                         `berth restore --etcd`, or pass another --data-dir to start empty"
                    ),
                    store => store?,
                }
            }
        };
        // Its node would take the pods of the folder's own cluster for leftovers.
        if let (Some(etcd), Some(own)) = (store.etcd(), own_authority(data)?) {
            let is_same = etcd.key(AUTHORITY_FILE, &own).await? == own;
            ensure!(is_same, "{folder} holds another cluster than the one in etcd; pass another --data-dir");
        }
        self.remember(data, &cipher)?;
        Ok(store)
    }

    pub fn cipher(&self) -> Result<Cipher> {
        let Some(path) = &self.encryption_key_file else { return Ok(Cipher::default()) };
        let cipher = Cipher::parse(&String::from_utf8_lossy(&read(path)?));
        cipher.with_context(|| format!("{} is no key file", path.display()))
    }

    /// `None` stands for SQLite.
    pub fn members(&self) -> Result<Option<Members>> {
        if self.etcd.is_empty() {
            return Ok(None);
        }
        let files = [&self.etcd_cafile, &self.etcd_certfile, &self.etcd_keyfile];
        let [authority, certificate, key] = files.map(|path| path.as_deref().map(read).transpose());
        let certificate_and_key = certificate?.zip(key?);
        let tls = authority?.map(|authority| Tls { authority, certificate_and_key });
        Ok(Some(Members::new(&self.etcd, tls.as_ref())?))
    }

    pub fn remembered(data: &DataDir) -> Result<Self> {
        let path = data.path().join(RECORD_FILE);
        match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::default()),
            json => serde_json::from_slice(&json.with_context(|| format!("cannot read {}", path.display()))?)
                .with_context(|| {
                    format!("{} is damaged; remove it, and pass the flags of the last start", path.display())
                }),
        }
    }

    pub fn remember(&self, data: &DataDir, cipher: &Cipher) -> Result<()> {
        let encryption_key_file = self.encryption_key_file.clone().filter(|_| cipher.encrypts());
        let record = Self { encryption_key_file, ..self.clone() };
        if Self::remembered(data).is_ok_and(|earlier| earlier == record) {
            return Ok(());
        }
        data.write(&data.path().join(RECORD_FILE), &serde_json::to_string_pretty(&record)?)
    }

    /// What was given, and for the rest what the data folder remembers.
    pub fn or_remembered(&self, data: &DataDir) -> Result<Self> {
        let earlier = Self::remembered(data)?;
        let encryption_key_file = self.encryption_key_file.clone().or(earlier.encryption_key_file.clone());
        Ok(Self { encryption_key_file, ..if self.etcd.is_empty() { earlier } else { self.clone() } })
    }
}

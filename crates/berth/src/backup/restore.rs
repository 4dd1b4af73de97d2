//! `berth restore`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use berth_store::{Cipher, OpenError, Snapshot};

use crate::data_dir::{DataDir, DataDirFlag};
use crate::join::refuse_joined;
use crate::output::note;
use crate::servers::{
    AUTHORITY_FILE, KEY_FILES, RESTORE_MARK, SHARED_CLUSTER_FILE, Storage, holds_a_cluster, own_authority,
};

/// Make a cluster from a backup, in a data folder or in etcd
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  berth restore cluster.backup --data-dir ./cluster\n  \
    berth restore cluster.backup --etcd http://127.0.0.1:2379")]
pub struct Restore {
    file: PathBuf,
    #[command(flatten)]
    data: DataDirFlag,
    #[command(flatten)]
    storage: Storage,
    /// Discard the cluster that is there now
    #[arg(long)]
    replace: bool,
}

impl Restore {
    /// The whole file is checked before anything is written.
    pub fn run(self) -> Result<()> {
        let (cipher, shown) = (self.storage.cipher()?, self.file.display().to_string());
        let snapshot =
            Snapshot::decode(&fs::read(&self.file).with_context(|| format!("cannot read {shown}"))?, &shown, &cipher)?;
        for name in snapshot.keys.keys() {
            ensure!(KEY_FILES.contains(&name.as_str()), "{shown} has the unknown key {name:?}; use a newer berth");
        }
        let target = tokio::runtime::Runtime::new()?.block_on(self.write(&snapshot, &cipher))?;
        note(format_args!(
            "Restored {} objects to {target}. Start the cluster with `berth up`.",
            snapshot.objects.len()
        ));
        Ok(())
    }

    /// Says where to.
    async fn write(&self, snapshot: &Snapshot, cipher: &Cipher) -> Result<String> {
        let now = crate::real_clock().now();
        if let Some(members) = self.storage.members()? {
            // A folder that is named now belongs to this cluster, and its old database must not start by mistake.
            let data = self.data.data_dir.as_deref().map(DataDir::create).transpose()?;
            let _lock = data.as_ref().map(DataDir::lock).transpose()?;
            if let Some(data) = &data {
                refuse_joined(data)?;
                if !self.replace
                    && own_authority(data)?.is_some_and(|own| snapshot.keys.get(AUTHORITY_FILE) != Some(&own))
                {
                    return Err(OpenError::Occupied { place: data.path().display().to_string() }.into());
                }
            }
            snapshot.restore_to_etcd(&members, cipher, now, self.replace).await?;
            data.map_or(Ok(()), |data| self.adopt(&data, cipher))?;
            return Ok(members.to_string());
        }
        let data = DataDir::create(&self.data.path()?)?;
        let (_lock, mark, place) = (data.lock()?, data.path().join(RESTORE_MARK), data.path().display().to_string());
        refuse_joined(&data)?;
        if !self.replace && !mark.exists() && holds_a_cluster(&data)? {
            return Err(OpenError::Occupied { place }.into());
        }
        let database = snapshot.stage_sqlite(&data.database(), cipher, now)?;
        data.write(&mark, "")?;
        database.install().with_context(|| format!("cannot replace {}", data.database().display()))?;
        for (name, pem) in &snapshot.keys {
            data.write(&data.path().join(name), pem)?;
        }
        self.adopt(&data, cipher)?;
        let finish = || fs::remove_file(&mark).and_then(|()| fs::File::open(data.path())?.sync_all());
        finish().with_context(|| format!("cannot remove {}", mark.display()))?;
        Ok(place)
    }

    /// Ties the folder to the restored cluster.
    fn adopt(&self, data: &DataDir, cipher: &Cipher) -> Result<()> {
        let former = data.path().join(SHARED_CLUSTER_FILE);
        if self.replace && former.exists() {
            fs::remove_file(&former).with_context(|| format!("cannot remove {}", former.display()))?;
        }
        self.storage.remember(data, cipher)
    }
}

//! `berth backup`.

mod restore;

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use berth_store::{Cipher, Snapshot};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;

use crate::data_dir::{self, DataDir, DataDirFlag};
use crate::output::note;
use crate::servers::{KEY_FILES, Storage, check_no_restore_is_pending};
pub use restore::Restore;

/// Save a cluster's objects and keys to a file, while it runs or not
#[derive(clap::Args)]
#[command(after_help = "Run it on a server, where the data folder supplies the flags of the last `berth up`.\n\n\
    Example:\n  berth backup cluster.backup")]
pub struct Backup {
    file: PathBuf,
    #[command(flatten)]
    data: DataDirFlag,
    #[command(flatten)]
    storage: Storage,
}

impl Backup {
    pub fn run(self) -> Result<()> {
        let shown = self.file.display();
        check_replaceable(&self.file).with_context(|| format!("cannot write {shown}"))?;
        let (snapshot, cipher, source) = tokio::runtime::Runtime::new()?.block_on(self.take())?;
        let (count, revision) = (snapshot.objects.len(), snapshot.revision);
        save(&self.file, &snapshot.encode(&cipher)?).with_context(|| format!("cannot write {shown}"))?;
        note(format_args!("Saved {count} objects of {source}, at revision {revision}, to {shown}."));
        if !cipher.encrypts() {
            note("It holds the cluster's keys and Secrets unencrypted, so keep it safe.");
        }
        Ok(())
    }

    /// Also says where it came from.
    async fn take(&self) -> Result<(Snapshot, Cipher, String)> {
        let folder = self.folder()?;
        let data = DataDir::existing(&folder)
            .or_else(|error| if self.storage.etcd.is_empty() { Err(error) } else { Ok(None) })?;
        let storage =
            data.as_ref().map_or_else(|| Ok(self.storage.clone()), |data| self.storage.or_remembered(data))?;
        let cipher = storage.cipher()?;
        if let Some(members) = storage.members()? {
            return Ok((Snapshot::of_etcd(&members, &cipher).await?, cipher, members.to_string()));
        }
        let Some(data) = data.filter(|data| data.database().exists()) else {
            bail!("there is no cluster in {}; run this on a server, with its --data-dir or --etcd", folder.display());
        };
        check_no_restore_is_pending(&data)?;
        let mut snapshot = Snapshot::of_sqlite(&data.database(), &cipher)?;
        for name in KEY_FILES {
            let path = data.path().join(name);
            let pem = fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
            // A backup that cannot start a cluster must not replace one that can.
            let is_whole = PrivateKeyDer::from_pem_slice(pem.as_bytes()).is_ok();
            ensure!(is_whole, "{} is damaged, so nothing was saved", path.display());
            snapshot.keys.insert(name.into(), pem);
        }
        Ok((snapshot, cipher, folder.display().to_string()))
    }

    /// Unless one is named, the folder that `KUBECONFIG` lies in comes first: that is the cluster which kubectl shows.
    fn folder(&self) -> Result<PathBuf> {
        let is_named =
            self.data.data_dir.is_some() || std::env::var_os(data_dir::VARIABLE).is_some_and(|it| !it.is_empty());
        let kubeconfig = std::env::var_os("KUBECONFIG").filter(|_| !is_named).map(PathBuf::from);
        let beside = kubeconfig.and_then(|path| DataDir::existing(path.canonicalize().ok()?.parent()?).ok()?);
        beside.map_or_else(|| self.data.path(), |data| Ok(data.path().into()))
    }
}

fn check_replaceable(path: &Path) -> Result<()> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        metadata => ensure!(metadata?.is_file(), "it is not a regular file"),
    }
    let mut start = Vec::new();
    File::open(path)?.take(64).read_to_end(&mut start)?;
    ensure!(Snapshot::could_start(&start), "it exists and is not a backup, so it was left as it is");
    Ok(())
}

/// An earlier backup of that name stays until this one is whole. Only the owner may read it.
fn save(path: &Path, bytes: &[u8]) -> Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    Ok(File::open(folder)?.sync_all()?)
}

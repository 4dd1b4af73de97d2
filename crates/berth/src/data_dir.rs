//! The data folder: where things are in it, and who has it.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use berth_image::Images;
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::io::Errno;
use rustix::process::{Flock, FlockType, Pid, fcntl_getlk};

pub const VARIABLE: &str = "BERTH_DATA_DIR";

/// An empty file that says the folder is berth's, so that berth never removes or overwrites somebody's own files.
const MARKER: &str = "berth-data";
const OWN_NAMES: [&str; 22] = [
    "authority.pem",
    "front-proxy.pem",
    "containers",
    "cri",
    "etcd-cluster.crt",
    "executables",
    "images",
    "joining-key.pem",
    "journals",
    "kubeconfig",
    "local-machines",
    "lock",
    "machine-config.json",
    "membership.json",
    "node-name",
    "node.pem",
    "pods",
    "restoring",
    "server-id",
    "storage.json",
    "token-key.pem",
    "volumes",
];

#[derive(clap::Args)]
pub struct DataDirFlag {
    /// Where the cluster keeps its data [default: $BERTH_DATA_DIR, else /var/lib/berth as root, else ~/.local/share/berth]
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
}

impl DataDirFlag {
    pub fn path(&self) -> Result<PathBuf> {
        let of_user = || {
            let shared = std::env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
            shared.or_else(|| Some(std::env::home_dir()?.join(".local/share")))
        };
        match self
            .data_dir
            .clone()
            .or_else(|| std::env::var_os(VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from))
        {
            Some(path) => Ok(path),
            None if crate::is_root() => Ok("/var/lib/berth".into()),
            None => Ok(of_user().context("there is no home folder; pass --data-dir")?.join("berth")),
        }
    }
}

#[derive(Clone)]
pub struct DataDir(PathBuf);

/// Held for as long as a process runs or changes the cluster. The kernel frees it however that process ends.
pub struct Lock {
    _file: File,
}

impl DataDir {
    pub fn create(path: &Path) -> Result<Self> {
        let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
        created.with_context(|| format!("cannot create the data folder {}", path.display()))?;
        if let Some(data) = Self::existing(path)? {
            return Ok(data);
        }
        let taken = OWN_NAMES.iter().find(|name| path.join(name).symlink_metadata().is_ok());
        // Another berth may have marked it just now.
        if let Some(name) = taken.filter(|_| !path.join(MARKER).exists()) {
            bail!(
                "{} is not a berth data folder, and already has {name:?} in it; pass another --data-dir",
                path.display()
            );
        }
        File::create(path.join(MARKER))
            .with_context(|| format!("cannot write to the data folder {}", path.display()))?;
        Ok(Self(path.canonicalize()?))
    }

    /// `None` if berth has never kept data there.
    pub fn existing(path: &Path) -> Result<Option<Self>> {
        let open = || path.join(MARKER).try_exists()?.then(|| path.canonicalize().map(Self)).transpose();
        open().with_context(|| format!("cannot open the data folder {}", path.display()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn database(&self) -> PathBuf {
        self.0.join("berth.db")
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.0.join("kubeconfig")
    }

    pub fn images(&self) -> Images {
        Images::at(self.0.join("images"))
    }

    pub fn containers(&self) -> PathBuf {
        self.0.join("containers")
    }

    pub fn cri(&self) -> PathBuf {
        self.0.join("cri")
    }

    pub fn pod_records(&self) -> PathBuf {
        self.0.join("pods")
    }

    fn lock_file(&self) -> Result<File> {
        let opened = File::options().append(true).create(true).open(self.0.join("lock"));
        opened.with_context(|| format!("cannot write to the data folder {}", self.0.display()))
    }

    /// The process that holds the lock, if there is one and it can be seen from here.
    pub fn holder(&self) -> Result<Option<Pid>> {
        Ok(fcntl_getlk(self.lock_file()?, &Flock::from(FlockType::WriteLock))?.and_then(|lock| lock.pid))
    }

    pub fn lock(&self) -> Result<Lock> {
        let file = self.lock_file()?;
        match fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
            Ok(()) => Ok(Lock { _file: file }),
            Err(Errno::AGAIN | Errno::ACCESS) => {
                let holder = self.holder()?.map(|pid| format!(" (process {pid})")).unwrap_or_default();
                bail!(
                    "the data folder {} is in use by another berth{holder}; stop it, or pass another --data-dir",
                    self.0.display()
                )
            }
            Err(error) => Err(error).with_context(|| format!("cannot lock the data folder {}", self.0.display())),
        }
    }

    /// The text of a file that is written once, by `make`, and then kept.
    pub fn read_or_create(&self, name: &str, make: impl FnOnce() -> Result<String>) -> Result<String> {
        let path = self.0.join(name);
        match fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                make().and_then(|text| self.write(&path, &text).map(|()| text))
            }
            text => text.with_context(|| format!("cannot read {}", path.display())),
        }
    }

    /// Whole or not at all, durably, and for the owner's eyes only.
    pub fn write(&self, path: &Path, text: &str) -> Result<()> {
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
            file.write_all(text.as_bytes())?;
            file.as_file().sync_all()?;
            file.persist(path)?;
            File::open(&self.0)?.sync_all()
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}

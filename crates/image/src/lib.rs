//! The node's images: unpacked layers, ready for overlayfs, and a small file for each name.
//!
//! Everything appears by an atomic rename, so an import can run beside a live node. Only collection needs a lock.

mod archive;
mod collect;
mod compression;
mod digest;
mod layer;
mod manifest;
mod own;
mod pack;
mod parents;
mod pull;
mod reference;

use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use digest::of_content as digest_of;
pub use own::OWN_IMAGE;
pub use pack::{Packed, pack};
pub use pull::{Login, logins_for};
use reference::Reference;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    /// Another login may do.
    #[error("{0}")]
    Refused(String),
    /// The node's own fault, not the image's or the registry's.
    #[error(transparent)]
    Io(#[from] io::Error),
}

fn invalid<T>(message: impl Into<String>) -> Result<T, Error> {
    Err(Error::Invalid(message.into()))
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Image {
    pub name: String,
    pub id: String,
    pub architecture: String,
    pub size_bytes: u64,
    /// The digests of the uncompressed layers, lowest first.
    pub layers: Vec<String>,
    pub defaults: Defaults,
    /// If it was pulled, a name by digest that would pull it again.
    pub source: Option<String>,
    /// If it came from an OCI archive, the digest of its manifest or index there.
    pub manifest: Option<String>,
}

impl Image {
    pub fn check_architecture(&self) -> Result<(), Error> {
        match (self.architecture.as_str(), berth_api::architecture()) {
            (its, ours) if its.is_empty() || its == ours => Ok(()),
            (its, ours) => invalid(format!("it is for {its}, and this node is {ours}")),
        }
    }
}

/// How the image's author says it should run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Defaults {
    pub entrypoint: Option<Vec<String>>,
    pub cmd: Option<Vec<String>>,
    pub env: Option<Vec<String>>,
    pub user: Option<String>,
    pub working_dir: Option<String>,
    pub stop_signal: Option<String>,
    /// Only the keys count: the folders that `VOLUME` names.
    pub volumes: Option<serde_json::Map<String, serde_json::Value>>,
}

#[derive(Clone)]
pub struct Images {
    root: PathBuf,
}

impl Images {
    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// Loads a `docker save` or OCI archive, plain or compressed. `name` replaces the name of its only image.
    pub fn import(&self, archive: impl Read, name: Option<&str>) -> Result<Vec<Image>, Error> {
        let _hold = self.hold()?;
        let scratch = tempfile::tempdir_in(self.folder("scratch")?)?;
        let mut found = archive::Archive::unpack(archive, scratch.path())?.images()?;
        match (name, &mut found[..]) {
            (None, _) => {}
            (Some(name), [only]) => only.names = vec![name.into()],
            (Some(_), several) => {
                return Err(Error::Invalid(format!("it has {} images, so one name cannot do", several.len())));
            }
        }
        let mut images = Vec::new();
        for mut candidate in found {
            if candidate.names.is_empty() {
                return Err(Error::Invalid("an image in it has no name; give one with --name".into()));
            }
            let names: Vec<_> = candidate.names.iter().map(|name| Reference::parse(name)).collect::<Result<_, _>>()?;
            for (file, digest) in candidate.layer_files.iter().zip(&candidate.image.layers) {
                layer::unpack(file, digest, &self.folder("layers")?, scratch.path())?;
            }
            self.restore_parents(&mut candidate.image)?;
            images.extend(names.into_iter().map(|name| Image { name: name.to_string(), ..candidate.image.clone() }));
        }
        self.publish(&images)?;
        Ok(images)
    }

    pub fn find(&self, name: &str) -> Result<Option<Image>, Error> {
        match read(&self.file_of(&Reference::parse(name)?.to_string())) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            image => Ok(Some(image?)),
        }
    }

    /// A whole image that was checked against this digest when it came, under any name. A name proves nothing, since
    /// an import can give any.
    pub fn find_by_digest(&self, digest: &str) -> io::Result<Option<Image>> {
        let has_it = |image: &Image| {
            let pulled = image.source.as_ref().and_then(|source| Some(source.split_once('@')?.1));
            image.manifest.as_deref().or(pulled) == Some(digest)
        };
        Ok(self.list()?.into_iter().flatten().find(|image| has_it(image) && self.is_whole(image)))
    }

    /// Sorted by name.
    pub fn list(&self) -> io::Result<Vec<io::Result<Image>>> {
        let mut images = match std::fs::read_dir(self.root.join("names")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            entries => entries?.map(|entry| read(&entry?.path())).collect(),
        };
        images.sort_by_key(|image| image.as_ref().ok().map(|image| image.name.clone()));
        Ok(images)
    }

    /// Topmost first and without repeats, as overlayfs wants them.
    pub fn layer_folders(&self, image: &Image) -> Vec<PathBuf> {
        let topmost =
            image.layers.iter().enumerate().rev().filter(|(index, it)| !image.layers[index + 1..].contains(it));
        topmost.map(|(_, digest)| self.root.join("layers").join(digest::hex(digest))).collect()
    }

    pub fn is_whole(&self, image: &Image) -> bool {
        self.layer_folders(image).iter().all(|layer| layer.exists())
    }

    /// Names come last, so that nothing refers to layers that are not on the disk yet.
    fn publish(&self, images: &[Image]) -> io::Result<()> {
        rustix::fs::syncfs(std::fs::File::open(&self.root)?)?;
        images.iter().try_for_each(|image| self.save(image))
    }

    fn save(&self, image: &Image) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(self.folder("scratch")?)?;
        file.write_all(&serde_json::to_vec(image)?)?;
        file.as_file().sync_all()?;
        self.folder("names")?;
        file.persist(self.file_of(&image.name)).map(drop).map_err(Into::into)
    }

    /// Hashed, since a name can be longer than a file's.
    fn file_of(&self, name: &str) -> PathBuf {
        self.root.join("names").join(digest::hex(&digest::of(name.as_bytes())))
    }

    /// Private, because layers hold setuid programs.
    fn folder(&self, name: &str) -> io::Result<PathBuf> {
        let path = self.root.join(name);
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&path).map(|()| path)
    }
}

fn read(path: &Path) -> io::Result<Image> {
    let damaged = |_| io::Error::other(format!("{} is damaged; import its image again", path.display()));
    serde_json::from_slice(&std::fs::read(path)?).map_err(damaged)
}

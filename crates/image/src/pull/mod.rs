//! Pulls images from OCI registries. Nothing is used before its digest is verified.

mod credentials;
mod repository;
mod sources;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use berth_api::JsonExt;
use serde_json::Value;

use crate::digest::{self, Hashing};
use crate::reference::Reference;
use crate::{Error, Image, Images, invalid, layer, manifest};
pub use credentials::Login;
use repository::Repository;
use sources::Source;

/// The node's own logins, in the form of a pull secret.
const LOGINS_FILE: &str = "config.json";
const ADVICE: &str = "change the container's image";
const LAYERS_AT_ONCE: usize = 3;

struct Pull<'a> {
    images: &'a Images,
    wanted: Reference,
    secrets: Vec<Vec<u8>>,
    is_cancelled: &'a AtomicBool,
}

/// The logins to try in turn for an image, from Docker configuration files.
pub fn logins_for(name: &str, secrets: &[Vec<u8>]) -> Result<Vec<Login>, Error> {
    Reference::parse(name).map(|wanted| credentials::logins(secrets, wanted.host(), &wanted.repository))
}

impl Images {
    /// Fetches whatever the node lacks of an image. Whole layers are kept if it fails, so another try goes on from there.
    /// Each of `secrets` is a Docker configuration file.
    pub fn pull(&self, name: &str, mut secrets: Vec<Vec<u8>>, is_cancelled: &AtomicBool) -> Result<Image, Error> {
        let wanted = Reference::parse(name)?;
        if wanted.digest().is_some_and(|digest| !digest::is_well_formed(digest)) {
            return invalid(format!("its digest must be sha256: and 64 hexadecimal digits; {ADVICE}"));
        }
        secrets.extend(std::fs::read(self.root.join(LOGINS_FILE)));
        let (_hold, sources) = (self.hold()?, sources::sources(&self.root, &wanted)?);
        let (pull, mut reasons) = (Pull { images: self, wanted, secrets, is_cancelled }, Vec::new());
        for source in &sources {
            match pull.try_logins(source) {
                Err(Error::Invalid(why) | Error::Refused(why)) => reasons.push(why),
                outcome => return outcome,
            }
        }
        reasons.dedup();
        invalid(reasons.join(". Then: "))
    }
}

impl Pull<'_> {
    fn try_logins(&self, source: &Source) -> Result<Image, Error> {
        let mut refusal = String::new();
        for login in credentials::logins(&self.secrets, &source.host, &source.repository) {
            match self.fetch(&Repository::new(source, login)?) {
                Err(Error::Refused(why)) => refusal = why,
                outcome => return outcome,
            }
        }
        Err(Error::Refused(refusal))
    }

    fn fetch(&self, repository: &Repository) -> Result<Image, Error> {
        let (top, digest) = repository.manifest(&self.wanted.version)?;
        let (name, source) =
            (self.wanted.to_string(), Reference { version: digest, ..self.wanted.clone() }.to_string());
        let present = self.images.find(&name).ok().flatten();
        if let Some(image) =
            present.filter(|image| image.source.as_ref() == Some(&source) && self.images.is_whole(image))
        {
            return Ok(image);
        }
        let manifest =
            manifest::for_this_machine(top, ADVICE, |choice| Ok(repository.manifest(digest_of(choice)?)?.0))?;
        if manifest["schemaVersion"] == 1 {
            return invalid("it is in the retired format of schema 1; push it again with a current tool");
        }
        let (id, blobs) = (digest_of(&manifest["config"])?, manifest["layers"].items());
        let image = manifest::image(id, &repository.config(id)?, blobs.len())?;
        image.check_architecture().or_else(|why| invalid(format!("{why}; {ADVICE}")))?;
        self.fetch_layers(repository, image.layers.iter().map(String::as_str).zip(blobs).collect())?;
        let size_bytes = blobs.iter().filter_map(|blob| blob["size"].as_u64()).fold(0, u64::saturating_add);
        let mut image = Image { name, source: Some(source), size_bytes, ..image };
        self.images.restore_parents(&mut image)?;
        self.images.publish(std::slice::from_ref(&image))?;
        Ok(image)
    }

    /// `blobs` has the descriptor of each layer, by the digest of its content.
    fn fetch_layers(&self, repository: &Repository, blobs: BTreeMap<&str, &Value>) -> Result<(), Error> {
        let (layers, scratch) = (self.images.folder("layers")?, self.images.folder("scratch")?);
        let missing: Vec<_> =
            blobs.into_iter().filter(|(layer, _)| !layers.join(digest::hex(layer)).exists()).collect();
        let next = AtomicUsize::new(0);
        let work = || {
            while let Some((layer, blob)) = missing.get(next.fetch_add(1, Ordering::Relaxed)) {
                let scratch = tempfile::tempdir_in(&scratch)?;
                let file = scratch.path().join("blob");
                self.download(repository, blob, &file)?;
                layer::unpack(&file, layer, &layers, scratch.path())?;
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            let workers: Vec<_> = (0..missing.len().min(LAYERS_AT_ONCE)).map(|_| scope.spawn(work)).collect();
            let outcomes: Vec<_> = workers.into_iter().map(|worker| worker.join()).collect();
            outcomes.into_iter().try_for_each(|it| it.unwrap_or_else(|_| invalid("a layer cannot be unpacked")))
        })
    }

    fn download(&self, repository: &Repository, blob: &Value, path: &Path) -> Result<(), Error> {
        let (expected, size) = (digest_of(blob)?, blob["size"].as_u64().unwrap_or(0));
        let (mut content, mut file) = (Hashing::new(repository.blob(expected)?.take(size)), File::create(path)?);
        let broken = |error: io::Error| Error::Invalid(format!("the download of {expected} broke off: {error}"));
        let mut buffer = vec![0; 128 << 10];
        while let count @ 1.. = content.read(&mut buffer).map_err(broken)? {
            if self.is_cancelled.load(Ordering::Relaxed) {
                return Err(io::Error::other("no pod waits for it").into());
            }
            file.write_all(&buffer[..count])?;
        }
        if content.finish().map_err(broken)? != expected {
            return invalid(format!("the registry's copy of {expected} does not match that digest; push it again"));
        }
        Ok(())
    }
}

fn digest_of(descriptor: &Value) -> Result<&str, Error> {
    match descriptor["digest"].text() {
        digest if digest::is_well_formed(digest) => Ok(digest),
        _ => invalid("its manifest has an entry with no sha256 digest; is it a container image?"),
    }
}

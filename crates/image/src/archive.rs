//! Finds the images in a `docker save` or OCI archive.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use berth_api::JsonExt;
use serde_json::Value;

use crate::digest::{self, Hashing};
use crate::manifest::{self, MAX_JSON_BYTES};
use crate::{Error, Image, compression, invalid};

/// The archive's files are kept under their digests, so no name in it ever reaches the file system.
pub struct Archive<'a> {
    scratch: &'a Path,
    digests: BTreeMap<PathBuf, String>,
}

pub struct Candidate {
    pub names: Vec<String>,
    pub image: Image,
    pub layer_files: Vec<PathBuf>,
}

fn tidy(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut tidy, part| {
        match part {
            Component::Normal(name) => tidy.push(name),
            Component::ParentDir => drop(tidy.pop()),
            _ => {}
        }
        tidy
    })
}

impl<'a> Archive<'a> {
    pub fn unpack(reader: impl Read, scratch: &'a Path) -> Result<Self, Error> {
        let mut archive = Self { scratch, digests: BTreeMap::new() };
        archive.read_entries(reader).map_err(|error| match error.raw_os_error() {
            Some(_) => Error::Io(error),
            None => Error::Invalid("it is cut short, or is not a tar archive".into()),
        })?;
        Ok(archive)
    }

    fn read_entries(&mut self, reader: impl Read) -> io::Result<()> {
        let (mut links, incoming) = (Vec::new(), self.scratch.join("incoming"));
        for entry in tar::Archive::new(compression::decompressed(reader)?).entries()? {
            let entry = entry?;
            let (path, kind) = (tidy(&entry.path()?), entry.header().entry_type());
            if let Some(target) = entry.link_name()? {
                let base = if kind.is_symlink() { path.with_file_name("") } else { PathBuf::new() };
                links.push((path, tidy(&base.join(target))));
            } else if kind.is_file() {
                let mut content = Hashing::new(entry);
                io::copy(&mut content, &mut File::create(&incoming)?)?;
                let digest = content.finish()?;
                std::fs::rename(&incoming, self.scratch.join(&digest))?;
                self.digests.insert(path, digest);
            }
        }
        for (path, target) in links {
            self.digests.extend(self.digests.get(&target).cloned().map(|digest| (path, digest)));
        }
        Ok(())
    }

    pub fn images(&self) -> Result<Vec<Candidate>, Error> {
        let images: Vec<_> = if let Ok(manifest) = self.by_path("manifest.json") {
            json(&manifest)?.items().iter().map(|entry| self.docker_image(entry)).collect::<Result<_, _>>()?
        } else if let Ok(index) = self.by_path("index.json") {
            json(&index)?["manifests"].items().iter().map(|entry| self.oci_image(entry)).collect::<Result<_, _>>()?
        } else {
            return invalid("it has no manifest.json or index.json; make it with `docker save`, not `docker export`");
        };
        if images.is_empty() { invalid("it lists no image") } else { Ok(images) }
    }

    fn docker_image(&self, entry: &Value) -> Result<Candidate, Error> {
        let names = entry["RepoTags"].items().iter().map(|name| name.text().to_owned()).collect();
        let layers = entry["Layers"].items().iter().map(|path| self.by_path(path.text())).collect::<Result<_, _>>()?;
        candidate(names, &self.by_path(entry["Config"].text())?, layers)
    }

    fn oci_image(&self, entry: &Value) -> Result<Candidate, Error> {
        let notes = &entry["annotations"];
        // The standard annotation often holds a bare tag, which names nothing.
        let standard = notes["org.opencontainers.image.ref.name"].as_str().filter(|name| name.contains([':', '/']));
        let names = notes["io.containerd.image.name"].as_str().or(standard).map(str::to_owned).into_iter().collect();
        let fetch = |descriptor: &Value| json(&self.by_digest(descriptor)?);
        let manifest = manifest::for_this_machine(fetch(entry)?, "save it for this platform", fetch)?;
        let layers = manifest["layers"].items().iter().map(|layer| self.by_digest(layer)).collect::<Result<_, _>>()?;
        let mut candidate = candidate(names, &self.by_digest(&manifest["config"])?, layers)?;
        candidate.image.manifest = Some(entry["digest"].text().into());
        Ok(candidate)
    }

    fn by_path(&self, path: &str) -> Result<PathBuf, Error> {
        match self.digests.get(&tidy(Path::new(path))) {
            Some(digest) => Ok(self.scratch.join(digest)),
            None => invalid(format!("it lacks the file {path:?}")),
        }
    }

    fn by_digest(&self, descriptor: &Value) -> Result<PathBuf, Error> {
        match descriptor["digest"].text() {
            digest if digest::is_well_formed(digest) && self.scratch.join(digest).exists() => {
                Ok(self.scratch.join(digest))
            }
            digest => invalid(format!("no file in it has the digest {digest:?}; it is incomplete or damaged")),
        }
    }
}

fn json(file: &Path) -> Result<Value, Error> {
    let reader = io::BufReader::new(File::open(file)?.take(MAX_JSON_BYTES));
    serde_json::from_reader(reader).or_else(|error| invalid(format!("a manifest in it is not valid JSON: {error}")))
}

fn candidate(names: Vec<String>, config_file: &Path, layer_files: Vec<PathBuf>) -> Result<Candidate, Error> {
    let id = config_file.file_name().unwrap_or_default().to_string_lossy();
    let size_bytes = layer_files.iter().filter_map(|file| file.metadata().ok()).map(|metadata| metadata.len()).sum();
    let image = Image { size_bytes, ..manifest::image(&id, &json(config_file)?, layer_files.len())? };
    Ok(Candidate { names, image, layer_files })
}

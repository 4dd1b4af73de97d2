//! An image assembled from the running executable, so that a first pod needs no registry and no network.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::digest::{self, Hashing};
use crate::{Defaults, Error, Image, Images, layer};

/// Runs `berth hello`.
pub const OWN_IMAGE: &str = "localhost/hello:builtin";

/// It still works after the file has been replaced.
const EXECUTABLE: &str = "/proc/self/exe";

impl Images {
    /// Assembles the image, unless that was done from this very executable.
    pub fn ensure_own(&self) -> Result<(), Error> {
        let metadata = fs::metadata(EXECUTABLE)?;
        let id = digest::of(format!("{} {} {}", metadata.len(), metadata.mtime(), metadata.mtime_nsec()).as_bytes());
        if self.find(OWN_IMAGE)?.is_some_and(|image| image.id == id && self.is_whole(&image)) {
            return Ok(());
        }
        let _hold = self.hold()?;
        let scratch = tempfile::tempdir_in(self.folder("scratch")?)?;
        let (file, libraries) = (scratch.path().join("layer.tar"), libraries()?);
        let mut builder = tar::Builder::new(io::BufWriter::new(File::create(&file)?));
        builder.mode(tar::HeaderMode::Deterministic);
        builder.append_path_with_name(EXECUTABLE, "berth")?;
        for library in &libraries {
            builder.append_path_with_name(library, library.strip_prefix("/").unwrap_or(library))?;
        }
        io::Write::flush(&mut builder.into_inner()?)?;
        let layer = Hashing::new(File::open(&file)?).finish()?;
        layer::unpack(&file, &layer, &self.folder("layers")?, scratch.path())?;

        let folders: Vec<_> = libraries.iter().filter_map(|library| library.parent()?.to_str()).collect();
        let defaults = Defaults {
            entrypoint: Some(vec!["/berth".into(), "hello".into()]),
            env: Some(vec![format!("LD_LIBRARY_PATH={}", folders.join(":"))]),
            ..Defaults::default()
        };
        let (name, architecture) = (OWN_IMAGE.into(), berth_api::architecture().into());
        Ok(self.save(&Image {
            name,
            id,
            architecture,
            size_bytes: file.metadata()?.len(),
            layers: vec![layer],
            defaults,
            ..Image::default()
        })?)
    }
}

/// The loader and shared libraries, as `ldd` finds them. A static executable prints its version instead, and has none.
fn libraries() -> io::Result<Vec<PathBuf>> {
    let output = Command::new(EXECUTABLE)
        .arg("--version")
        .env("LD_TRACE_LOADED_OBJECTS", "1")
        .env_remove("LD_PRELOAD")
        .output()?;
    let text = String::from_utf8_lossy(&output.stdout);
    let paths = text.lines().filter_map(|line| Some(line.rsplit_once(" (")?.0.rsplit("=> ").next()?.trim()));
    Ok(paths.map(Path::new).filter(|path| path.is_absolute()).map(Path::to_owned).collect())
}

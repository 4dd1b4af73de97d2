//! `berth release`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::BufWriter;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use berth_image::{Packed, digest_of};
use berth_upgrade::{DESCRIPTION_FILE, EXECUTABLE_FILE, MANIFESTS_FOLDER, is_manifest};

use super::contents::{SUMS_FILE, architecture_of, sums_line};
use crate::output::{note, say};

/// Deeper than this, a link leads in a circle.
const MAX_DEPTH: usize = 16;

#[derive(clap::Subcommand)]
pub enum Release {
    /// Pack a folder as an OCI archive, and print the image's name with its digest
    #[command(after_help = "Example:\n  IMAGE=$(berth release build ./release release.tar)\n  \
        berth image import release.tar\n  oc adm upgrade --to-image \"$IMAGE\" --allow-explicit-upgrade")]
    Build {
        /// Has `release.yaml` with a `version`, and may have `manifests/` and an executable `berth`
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// Where the archive is written
        #[arg(value_name = "FILE")]
        archive: PathBuf,
        /// The image's name, without a tag
        #[arg(long, default_value = "localhost/release")]
        name: String,
    },
}

impl Release {
    pub fn run(self) -> Result<()> {
        let Self::Build { folder, archive, name } = self;
        let cannot = || format!("cannot build a release from {}", folder.display());
        let (files, architecture) = gather(&folder, &archive).with_context(cannot)?;
        let write = || {
            ensure!(archive.metadata().map_or(true, |earlier| earlier.is_file()), "it is not a regular file");
            let place = std::path::absolute(&archive)?.with_file_name("");
            let file = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o644)).tempfile_in(place)?;
            let pinned = berth_image::pack(&files, &name, architecture, BufWriter::new(file.as_file()))?;
            file.persist(&archive)?;
            Ok(pinned)
        };
        write().map(say).with_context(|| format!("cannot write {}", archive.display()))
    }
}

/// The release's files by path, and the architecture of its executable.
fn gather(folder: &Path, archive: &Path) -> Result<(BTreeMap<String, Packed>, &'static str)> {
    let mut paths = Vec::new();
    list(folder, "", &mut paths)?;
    let (mut texts, mut sums, mut executable) = (BTreeMap::new(), String::new(), None);
    for path in paths {
        let file = folder.join(&path);
        if path == EXECUTABLE_FILE {
            sums += &sums_line(&digest_of(File::open(&file).context(path.clone())?)?, &path);
            executable = Some(file);
        } else if path == DESCRIPTION_FILE || is_manifest(&path) {
            let bytes = fs::read(&file).context(path.clone())?;
            sums += &sums_line(&digest_of(&bytes[..])?, &path);
            texts.insert(path, bytes);
        } else if is_manifest(&format!("{MANIFESTS_FOLDER}{path}")) {
            bail!("{path} would not be applied; move it into {MANIFESTS_FOLDER}, or out of the folder");
        } else if file.canonicalize().ok() != archive.canonicalize().ok() {
            note(format_args!("warning: {path} is left out: it is no manifest, and not the executable `berth`"));
        }
    }
    berth_upgrade::Release::parse(&texts, executable.is_some()).map_err(|problems| anyhow!(problems.join("\n")))?;
    let architecture = executable.as_deref().map(architecture_of).transpose().context(EXECUTABLE_FILE)?;
    texts.insert(SUMS_FILE.into(), sums.into());
    let files = texts.into_iter().map(|(path, bytes)| (path, Packed::Bytes(bytes)));
    let files = files.chain(executable.map(|file| (EXECUTABLE_FILE.into(), Packed::Executable(file))));
    Ok((files.collect(), architecture.flatten().unwrap_or_default()))
}

/// Adds the files under `prefix`, in order. Links are followed, and hidden names are skipped.
fn list(root: &Path, prefix: &str, paths: &mut Vec<String>) -> Result<()> {
    ensure!(prefix.matches('/').count() < MAX_DEPTH, "{prefix} is nested too deep; does a link lead in a circle?");
    let names = fs::read_dir(root.join(prefix))?.map(|entry| Ok(entry?.file_name()));
    let mut names = names.collect::<Result<Vec<_>>>()?;
    names.sort();
    for name in names.iter().filter(|name| !name.as_encoded_bytes().starts_with(b".")) {
        let plain = name.to_str().filter(|name| !name.contains(char::is_control));
        let path = format!("{prefix}{}", plain.with_context(|| format!("{prefix}{name:?} is not a plain name"))?);
        match root.join(&path).metadata().context(path.clone())? {
            found if found.is_dir() => list(root, &format!("{path}/"), paths)?,
            found if found.is_file() => paths.push(path),
            _ => bail!("{path} is not a regular file"),
        }
    }
    Ok(())
}

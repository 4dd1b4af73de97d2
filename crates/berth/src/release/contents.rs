//! Gets a release's image onto the disk, and verifies each file in it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result, bail, ensure};
use berth_image::{Images, digest_of};
use berth_upgrade::{EXECUTABLE_FILE, Ground, Refusal, Release, pinned_digest};

/// As `sha256sum` writes it. An unpacked layer can no longer be checked against the image's digest, but can against this.
pub const SUMS_FILE: &str = "SHA256SUMS";
/// All of it is held in memory during an upgrade.
const MAX_TEXT_BYTES: u64 = 64 << 20;
const MACHINES: [(u16, &str); 7] =
    [(3, "386"), (21, "powerpc64"), (22, "s390x"), (40, "arm"), (62, "amd64"), (183, "arm64"), (243, "riscv64")];

/// By path.
type Texts = BTreeMap<String, Vec<u8>>;

pub struct Contents {
    pub release: Release,
    pub executable: Option<PathBuf>,
}

pub fn sums_line(digest: &str, path: &str) -> String {
    format!("{}  {path}\n", digest.trim_start_matches("sha256:"))
}

/// `None` for a script, which runs anywhere.
pub fn architecture_of(executable: &Path) -> Result<Option<&'static str>> {
    let mut start = Vec::new();
    File::open(executable)?.take(20).read_to_end(&mut start)?;
    let machine = match start[..] {
        [b'#', b'!', ..] => return Ok(None),
        [0x7f, b'E', b'L', b'F', _, 2, _, _, _, _, _, _, _, _, _, _, _, _, high, low] => [low, high],
        [0x7f, b'E', b'L', b'F', _, _, _, _, _, _, _, _, _, _, _, _, _, _, low, high] => [low, high],
        _ => bail!("it is neither a Linux executable nor a script that starts with #!"),
    };
    let known = MACHINES.iter().find(|(number, _)| *number == u16::from_le_bytes(machine));
    Ok(Some(known.map_or("unknown", |(_, name)| name)))
}

/// It blocks, and may ask a registry.
pub fn fetch(images: &Images, name: &str) -> Result<Contents, Refusal> {
    let digest = format!("sha256:{}", pinned_digest(name)?);
    let image = match images.find_by_digest(&digest).ok().flatten() {
        Some(image) => image,
        None => images.pull(name, Vec::new(), &AtomicBool::new(false)).map_err(|error| {
            let why = error.to_string().replace("; change the container's image", "");
            Ground::RetrievePayload.because(format!("no imported image has that digest, and a pull failed: {why}"))
        })?,
    };
    let broken = |why: String| Ground::LoadPayload.because(why);
    let layers = images.layer_folders(&image);
    let ([layer], true) = (&layers[..], layers.iter().all(|layer| layer.join(SUMS_FILE).exists())) else {
        return Err(broken("it is not a release; make one with `berth release build`".into()));
    };
    let remedy = format!("remove {} and import the image again", layer.display());
    let (texts, executable) = verify(layer).map_err(|why| broken(format!("it is damaged: {why:#}; {remedy}")))?;
    executable
        .as_deref()
        .map(check_architecture)
        .transpose()
        .map_err(|why| broken(format!("its executable: {why:#}")))?;
    let release = Release::parse(&texts, executable.is_some()).map_err(|problems| broken(problems.join("\n")))?;
    Ok(Contents { release, executable })
}

fn check_architecture(executable: &Path) -> Result<()> {
    let ours = berth_api::architecture();
    let its = architecture_of(executable)?.unwrap_or(ours);
    ensure!(its == ours, "it is for {its}, and this machine is {ours}");
    Ok(())
}

/// Reads the files that are listed, except the executable, whose place it gives.
fn verify(layer: &Path) -> Result<(Texts, Option<PathBuf>)> {
    let (layer, mut room) = (layer.canonicalize()?, MAX_TEXT_BYTES);
    let open = |path: &str| {
        let file = layer.join(path);
        // A link could lead to any file of this machine.
        let is_own = file.canonicalize()? == file && file.starts_with(&layer) && file.is_file();
        ensure!(is_own, "it is not a regular file");
        Ok(File::open(file)?)
    };
    let mut read = |path: &str| {
        let mut bytes = Vec::new();
        room -= open(path)?.take(room).read_to_end(&mut bytes)? as u64;
        ensure!(room > 0, "the manifests exceed {} MiB", MAX_TEXT_BYTES >> 20);
        Ok(bytes)
    };
    let sums = String::from_utf8(read(SUMS_FILE).context(SUMS_FILE)?).context(SUMS_FILE)?;
    let (mut texts, mut executable) = (BTreeMap::new(), None);
    for line in sums.split_inclusive('\n') {
        let (_, path) = line.trim_end_matches('\n').split_once("  ").context("SHA256SUMS has a broken line")?;
        let digest = if path == EXECUTABLE_FILE {
            executable = Some(layer.join(path));
            digest_of(open(path).context(EXECUTABLE_FILE)?)?
        } else {
            let bytes = read(path).context(path.to_owned())?;
            digest_of(&texts.entry(path.to_owned()).or_insert(bytes)[..])?
        };
        ensure!(sums_line(&digest, path) == line, "{path} does not match its checksum");
    }
    Ok((texts, executable))
}

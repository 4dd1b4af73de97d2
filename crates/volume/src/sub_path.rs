//! Pins a path inside a volume, so that nothing a pod does afterwards can make it lead elsewhere.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use berth_api::JsonExt;
use rustix::fs::{Mode, ResolveFlags, chmod, fstat, mkdirat, open, openat2};
use rustix::io::Errno;
use rustix::mount::mount_bind;
use serde_json::Value;

use crate::tree::{HANDLE, is_folder, path_of};
use crate::{cannot, mounting};

const MAX_PATH_BYTES: usize = 4096;

/// The path that a volume mount asks for, after the name of the field that says so.
pub fn wanted_by(
    mount: &Value,
    environment: &BTreeMap<String, String>,
) -> Result<Option<(&'static str, String)>, String> {
    let expression = mount["subPathExpr"].text();
    if expression.is_empty() {
        return Ok(mount["subPath"].as_str().filter(|path| !path.is_empty()).map(|path| ("subPath", path.into())));
    }
    let parts = expression.split("$$").map(|part| expand(part, environment)).collect::<Result<Vec<_>, _>>()?;
    Ok(Some(("subPathExpr", parts.join("$"))))
}

/// Unlike in a command, a variable with no value is an error: a pod that meant to have a folder of its own must not get
/// a shared one.
fn expand(mut rest: &str, environment: &BTreeMap<String, String>) -> Result<String, String> {
    let mut path = String::new();
    while let Some((before, (name, after))) = rest.split_once("$(").and_then(|(a, b)| Some((a, b.split_once(')')?))) {
        let value = environment.get(name).filter(|value| !value.is_empty());
        let value = value.ok_or_else(|| format!("missing value for {name}; set it, or change its subPathExpr"))?;
        path.extend([before, value]);
        if path.len() > MAX_PATH_BYTES {
            return Err("the path is too long; change its subPathExpr".into());
        }
        rest = after;
    }
    Ok(path + rest)
}

/// Binds `path` of `volume` at `pin`, in place of what was there. Missing folders are made.
pub fn pin(volume: &Path, path: &Path, pin: &Path) -> Result<(), String> {
    if !path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        return Err(format!("{path:?} must be a relative path without '..'"));
    }
    let handle = find(volume, path).map_err(|error| match error {
        Errno::XDEV => format!("{path:?} leads outside the volume"),
        Errno::NOENT => format!("{path:?} is a link to nothing"),
        error => cannot("open", path)(error),
    })?;
    bind(&handle, pin).map_err(cannot("bind", path))
}

fn find(volume: &Path, path: &Path) -> Result<OwnedFd, Errno> {
    let root = open(volume, HANDLE, Mode::empty())?;
    let beneath =
        |path: &Path| openat2(&root, path, HANDLE, Mode::empty(), ResolveFlags::BENEATH | ResolveFlags::NO_MAGICLINKS);
    let (mut parent, mut walked) = (beneath(Path::new("."))?, PathBuf::new());
    for name in path {
        walked = without_links(volume, walked.join(name));
        parent = match beneath(&walked) {
            Err(Errno::NOENT) => {
                let mode = Mode::from_raw_mode(fstat(&root)?.st_mode & 0o7777);
                let made = mkdirat(&parent, name, mode);
                if made != Err(Errno::EXIST) {
                    made?;
                }
                let folder = beneath(&walked)?;
                // The umask has taken some of the mode.
                made.map_or(Ok(()), |()| chmod(path_of(&folder), mode))?;
                folder
            }
            outcome => outcome?,
        };
    }
    Ok(parent)
}

/// The kernel refuses every absolute link, also one that stays inside. This is only a hint, which it checks again.
fn without_links(volume: &Path, path: PathBuf) -> PathBuf {
    let resolved = volume.join(&path).canonicalize().ok().zip(volume.canonicalize().ok());
    resolved.and_then(|(full, root)| Some(Path::new(".").join(full.strip_prefix(root).ok()?))).unwrap_or(path)
}

fn bind(handle: &OwnedFd, pin: &Path) -> io::Result<()> {
    mounting::detach(pin)?;
    pin.parent().map(fs::create_dir_all).transpose()?;
    if is_folder(&fstat(handle)?) { fs::create_dir(pin) } else { fs::write(pin, "") }?;
    Ok(mount_bind(path_of(handle), pin)?)
}

//! Unpacks one layer into the form that overlayfs reads. Nothing in it can write outside its folder.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, XattrFlags};
use tar::EntryType;

use crate::Error;
use crate::compression::decompressed;
use crate::digest::{self, Hashing};

const WHITEOUT: &[u8] = b".wh.";
const OPAQUE: &[u8] = b".wh..wh..opq";

/// Does nothing if `layers` has it already.
pub fn unpack(file: &Path, expected: &str, layers: &Path, scratch: &Path) -> Result<(), Error> {
    let (staged, home) = (scratch.join(digest::hex(expected)), layers.join(digest::hex(expected)));
    if home.exists() {
        return Ok(());
    }
    fs::create_dir(&staged)?;
    let mut content = Hashing::new(decompressed(File::open(file)?)?);
    extract(&mut content, &staged).map_err(|error| match error.kind() {
        ErrorKind::StorageFull => Error::Io(error),
        _ => Error::Invalid(format!("layer {expected}: {error}")),
    })?;
    if content.finish()? != expected {
        return Err(Error::Invalid(format!("layer {expected} does not match its digest; the image is damaged")));
    }
    match fs::rename(&staged, &home) {
        // Another import or pull was quicker.
        Err(_) if home.exists() => Ok(()),
        outcome => Ok(outcome?),
    }
}

fn extract(content: impl Read, root: &Path) -> io::Result<()> {
    let mut archive = tar::Archive::new(content);
    archive.set_preserve_permissions(true);
    archive.set_preserve_ownerships(true);
    for entry in archive.entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        extract_entry(&mut entry, &path, root)
            .map_err(|error| io::Error::new(error.kind(), format!("{path:?}: {error}")))?;
    }
    Ok(())
}

fn extract_entry(entry: &mut tar::Entry<impl Read>, path: &Path, root: &Path) -> io::Result<()> {
    let folder = make_parents(root, path)?;
    let Some(name) = path.file_name() else { return Ok(()) };
    match (name.as_bytes(), entry.header().entry_type()) {
        (OPAQUE, _) => rustix::fs::lsetxattr(&folder, "trusted.overlay.opaque", b"y", XattrFlags::empty())?,
        (name, _) if name.starts_with(WHITEOUT) => {
            let hidden = folder.join(std::ffi::OsStr::from_bytes(&name[WHITEOUT.len()..]));
            // What this same layer brings is not hidden.
            if hidden.symlink_metadata().is_err() {
                rustix::fs::mknodat(CWD, &hidden, FileType::CharacterDevice, Mode::empty(), 0)?;
            }
        }
        // A container gets its devices from the runtime.
        (_, EntryType::Char | EntryType::Block | EntryType::Fifo) => {}
        (_, kind) => {
            let target = folder.join(name);
            if target.symlink_metadata().is_ok_and(|earlier| !earlier.is_dir()) {
                fs::remove_file(&target)?;
            }
            let mut extensions = entry.pax_extensions()?.into_iter().flatten().flatten();
            let capabilities = extensions.find(|it| it.key() == Ok("SCHILY.xattr.security.capability"));
            let capabilities = capabilities.filter(|_| kind.is_file()).map(|it| it.value_bytes().to_vec());
            entry.unpack_in(root)?;
            if let Some(capabilities) = capabilities {
                rustix::fs::lsetxattr(&target, "security.capability", &capabilities, XattrFlags::empty())?;
            }
        }
    }
    Ok(())
}

/// Creates the folders above `path`, and returns the last. None of them may be a link.
fn make_parents(root: &Path, path: &Path) -> io::Result<PathBuf> {
    if path.components().any(|part| part == Component::ParentDir) {
        return Err(io::Error::other("the path leaves the layer"));
    }
    let mut folder = root.to_owned();
    for part in path.parent().into_iter().flat_map(Path::components).filter(|part| matches!(part, Component::Normal(_)))
    {
        folder.push(part);
        match folder.symlink_metadata() {
            Ok(metadata) if metadata.is_dir() => {}
            Ok(_) => return Err(io::Error::other("the path leads through a link or a file")),
            Err(_) => fs::create_dir(&folder)?,
        }
    }
    Ok(folder)
}

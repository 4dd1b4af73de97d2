//! Unpacks one layer into the form that overlayfs reads. Nothing in it can write outside its folder.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, PermissionsExt, lchown};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags, XattrFlags, lremovexattr, lsetxattr, open, openat2};
use rustix::io::Errno;
use tar::EntryType;

use crate::Error;
use crate::compression::decompressed;
use crate::digest::{self, Hashing};

const WHITEOUT: &[u8] = b".wh.";
const OPAQUE: &[u8] = b".wh..wh..opq";
pub const OPAQUE_MARK: &str = "trusted.overlay.opaque";
/// On a folder that the layer has files in, and no entry for.
pub const IMPLIED_MARK: &str = "trusted.berth.implied";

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
    // umoci pads neither its last file nor the archive. A layer that was cut short fails by its digest.
    let mut archive = tar::Archive::new(content.chain(io::repeat(0).take(1023)));
    archive.set_preserve_permissions(true);
    // Only root runs containers. A server without it still pulls releases.
    archive.set_preserve_ownerships(rustix::process::geteuid().is_root());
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
    let target = folder.join(name);
    match (name.as_bytes(), entry.header().entry_type()) {
        (OPAQUE, _) => mark(&folder, OPAQUE_MARK)?,
        (name, _) if name.starts_with(WHITEOUT) => {
            let hidden = folder.join(std::ffi::OsStr::from_bytes(&name[WHITEOUT.len()..]));
            // What this same layer brings is not hidden.
            if hidden.symlink_metadata().is_err() {
                rustix::fs::mknodat(CWD, &hidden, FileType::CharacterDevice, Mode::empty(), 0)?;
            }
        }
        // A container gets its devices from the runtime.
        (_, EntryType::Char | EntryType::Block) => {}
        (_, EntryType::Directory) => {
            make_folder(&target)?;
            lremovexattr(&target, IMPLIED_MARK).ok();
            entry.unpack(&target)?;
        }
        _ => extract_file(entry, &target, root)?,
    }
    Ok(())
}

fn extract_file(entry: &mut tar::Entry<impl Read>, target: &Path, root: &Path) -> io::Result<()> {
    match target.symlink_metadata() {
        Ok(earlier) if !earlier.is_dir() => fs::remove_file(target)?,
        _ => {}
    }
    let header = entry.header().clone();
    if header.entry_type().is_hard_link() {
        let original = entry.link_name()?.unwrap_or_default();
        return fs::hard_link(make_parents(root, &original)?.join(original.file_name().unwrap_or_default()), target);
    }
    if header.entry_type().is_fifo() {
        rustix::fs::mknodat(CWD, target, FileType::Fifo, Mode::empty(), 0)?;
        lchown(target, header.uid()?.try_into().ok(), header.gid()?.try_into().ok())?;
        return fs::set_permissions(target, Permissions::from_mode(header.mode()?));
    }
    let mut extensions = entry.pax_extensions()?.into_iter().flatten().flatten();
    let capabilities = extensions.find(|it| it.key() == Ok("SCHILY.xattr.security.capability"));
    let capabilities = capabilities.filter(|_| header.entry_type().is_file()).map(|it| it.value_bytes().to_vec());
    entry.unpack(target)?;
    Ok(capabilities.map_or(Ok(()), |value| lsetxattr(target, "security.capability", &value, XattrFlags::empty()))?)
}

fn mark(folder: &Path, mark: &str) -> io::Result<()> {
    Ok(lsetxattr(folder, mark, b"y", XattrFlags::empty())?)
}

/// One that takes the place of a whiteout or a file hides what lower layers have there.
fn make_folder(path: &Path) -> io::Result<()> {
    let earlier = path.symlink_metadata().ok();
    match &earlier {
        Some(earlier) if earlier.is_dir() => return Ok(()),
        Some(_) => fs::remove_file(path)?,
        None => {}
    }
    fs::create_dir(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o755))?;
    if earlier.is_some() {
        return mark(path, OPAQUE_MARK);
    }
    // Where it cannot be marked, the folder merely keeps this mode.
    mark(path, IMPLIED_MARK).ok();
    Ok(())
}

/// Creates the folders above `path`, and returns the last, by a path with no link in it.
fn make_parents(root: &Path, path: &Path) -> io::Result<PathBuf> {
    if path.components().any(|part| part == Component::ParentDir) {
        return Err(io::Error::other("the path leaves the layer"));
    }
    let mut folder = root.to_owned();
    for part in path.parent().into_iter().flat_map(Path::components).filter(|part| matches!(part, Component::Normal(_)))
    {
        folder.push(part);
        match folder.symlink_metadata().map(|found| found.file_type()) {
            Ok(kind) if kind.is_dir() => {}
            Ok(kind) if !kind.is_char_device() => {
                let astray = || io::Error::other("the path leads through a link or a file, to no folder of its layer");
                folder = follow(root, &folder).ok_or_else(astray)?;
            }
            _ => make_folder(&folder)?,
        }
    }
    Ok(folder)
}

/// The folder that a link leads to, if `root` is taken for `/`.
fn follow(root: &Path, link: &Path) -> Option<PathBuf> {
    let (flags, inside) = (OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, link.strip_prefix(root).ok()?);
    let attempt = || openat2(open(root, flags, Mode::empty())?, inside, flags, Mode::empty(), ResolveFlags::IN_ROOT);
    // A rename or a mount anywhere on the machine makes the kernel ask for another try.
    let folder = std::iter::repeat_with(attempt).find(|outcome| !matches!(outcome, Err(Errno::AGAIN)))?.ok()?;
    let found = fs::read_link(format!("/proc/self/fd/{}", folder.as_raw_fd())).ok()?;
    Some(root.join(found.strip_prefix(root.canonicalize().ok()?).ok()?))
}

//! Making and undoing mounts.

use std::ffi::{CString, OsString};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use rustix::fs::{Mode, OFlags, ResolveFlags, open, openat2};
use rustix::io::Errno;
use rustix::mount::{MountFlags, MountPropagationFlags, UnmountFlags, mount, mount_change, unmount};

use crate::cannot;
use crate::layout::make_folder;

/// Where system programs are, also when `sudo` or a service manager leaves them off the path.
const SYSTEM_FOLDERS: [&str; 2] = ["/usr/sbin", "/sbin"];

pub fn is_mounted(path: &Path) -> bool {
    let parent = path.parent().and_then(|parent| open(parent, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok());
    parent.zip(path.file_name()).is_some_and(|(parent, name)| {
        let flags = OFlags::PATH | OFlags::CLOEXEC | OFlags::NOFOLLOW;
        openat2(parent, name, flags, Mode::empty(), ResolveFlags::NO_XDEV).err() == Some(Errno::XDEV)
    })
}

pub fn ensure_tmpfs(path: &Path, options: &str) -> Result<(), String> {
    if is_mounted(path) {
        return Ok(());
    }
    make_folder(path)?;
    let options = CString::new(options).map_err(|error| error.to_string())?;
    mount("tmpfs", path, "tmpfs", MountFlags::NODEV, options.as_c_str()).map_err(cannot("mount a tmpfs at", path))
}

/// Through the `mount` program, which knows every option, and never gives one file two loop devices.
pub fn ensure_mounted(source: &Path, target: &Path, kind: Option<&str>, options: &[String]) -> Result<(), String> {
    if is_mounted(target) {
        return Ok(());
    }
    make_folder(target)?;
    let mut command = system_program("mount").ok_or("the node has no `mount` program; install util-linux")?;
    command.args(kind.iter().flat_map(|kind| ["-t", kind]));
    command.args(options.iter().flat_map(|option| ["-o", option]));
    run(command.arg("--").args([source, target]))
}

pub fn system_program(name: &str) -> Option<Command> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain(SYSTEM_FOLDERS.map(PathBuf::from));
    folders.map(|folder| folder.join(name)).find(|program| program.is_file()).map(Command::new)
}

pub fn run(command: &mut Command) -> Result<(), String> {
    let program = PathBuf::from(command.get_program());
    let output = command.stdin(Stdio::null()).output().map_err(cannot("run", &program))?;
    if output.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&output.stderr);
    let said: Vec<_> = said.lines().take(3).map(str::trim).collect();
    Err(format!("{} failed ({}): {}", program.display(), output.status, said.join(" ")))
}

/// Undoes the mounts under a path. One at the path itself is the administrator's.
pub fn unmount_beneath(path: &Path) -> io::Result<()> {
    let path = match path.canonicalize() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        outcome => outcome?,
    };
    let mut points: Vec<_> = mount_points()?.into_iter().filter(|it| it.starts_with(&path) && *it != path).collect();
    points.sort();
    // Only the outermost, whose paths no pod can change. Those inside go with them.
    points.dedup_by(|inner, outer| inner.starts_with(outer));
    points.iter().try_for_each(|point| detach(point))
}

/// Undoes the mounts at a path, and removes the mount point, which takes their copies out of other namespaces too.
pub fn detach(point: &Path) -> io::Result<()> {
    while is_mounted(point) {
        // Or else the mounts inside a bound folder would also vanish from its original.
        mount_change(point, MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
        unmount(point, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW)?;
    }
    // One that is not empty hid something, which is not ours to remove.
    fs::remove_dir(point).or_else(|_| fs::remove_file(point)).ok();
    Ok(())
}

fn mount_points() -> io::Result<Vec<PathBuf>> {
    let table = fs::read("/proc/thread-self/mountinfo")?;
    let fields = table.split(|byte| *byte == b'\n').filter_map(|line| line.split(|byte| *byte == b' ').nth(4));
    Ok(fields.map(unescape).collect())
}

/// The kernel writes white space and backslashes as a backslash and three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|byte| *byte == b'\\');
    let mut bytes = parts.next().unwrap_or_default().to_vec();
    for (digits, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        bytes.push(digits.iter().fold(0, |byte, digit| (byte << 3) | (digit & 7)));
        bytes.extend(rest);
    }
    OsString::from_vec(bytes).into()
}

//! Paths on the node, checked or made as their `type` says.

use std::fs::{self, DirBuilder, File, FileType};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, OpenOptionsExt};
use std::path::Path;

use crate::cannot;

pub fn ensure(path: &Path, kind: &str) -> Result<(), String> {
    let found = match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return create(path, kind),
        outcome => outcome.map_err(cannot("read", path))?.file_type(),
    };
    let (is_right, noun): (fn(&FileType) -> bool, _) = match kind {
        "Directory" | "DirectoryOrCreate" => (FileType::is_dir, "directory"),
        "File" | "FileOrCreate" => (FileType::is_file, "file"),
        "Socket" => (FileType::is_socket, "socket file"),
        "CharDevice" => (FileType::is_char_device, "character device"),
        "BlockDevice" => (FileType::is_block_device, "block device"),
        _ => return Ok(()),
    };
    if is_right(&found) {
        Ok(())
    } else {
        Err(format!("hostPath type check failed: {} is not a {noun}", path.display()))
    }
}

fn create(path: &Path, kind: &str) -> Result<(), String> {
    let made = match kind {
        // With no type, Kubernetes leaves it to the runtime, which makes a folder.
        "" | "DirectoryOrCreate" => DirBuilder::new().recursive(true).mode(0o755).create(path),
        "FileOrCreate" => File::options().append(true).create(true).mode(0o644).open(path).map(drop),
        _ => return Err(format!("hostPath type check failed: {} does not exist", path.display())),
    };
    made.map_err(cannot("create", path))
}

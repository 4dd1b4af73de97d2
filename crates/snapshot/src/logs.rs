//! The ends of containers' logs, and where folders keep them.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use berth_api::{JsonExt, Key, Object, Time};
use smol_str::SmolStr;

pub const LOG_LINES: usize = 200;
pub const LOG_BYTES: u64 = 256 << 10;

#[derive(Clone, Debug, Default)]
pub struct Log {
    pub current: String,
    /// Of the run before the last restart.
    pub previous: String,
}

/// The folders that hold logs. A log is read only when it is asked for.
#[derive(Clone, Default)]
pub struct SavedLogs {
    pub(crate) gathered: Vec<PathBuf>,
    pub(crate) must_gather: Vec<PathBuf>,
}

impl SavedLogs {
    pub fn read(&self, pod: &Key, container: &str) -> Option<Log> {
        let gathered = self.gathered.iter().filter_map(|root| gathered_paths(root, pod, container));
        let must_gather = self.must_gather.iter().filter_map(|root| must_gather_paths(root, pod, container));
        let mut places = gathered.map(|paths| (paths, false)).chain(must_gather.map(|paths| (paths, true)));
        places.find_map(|(paths, stamped)| match paths.map(|path| tail(&path, stamped).ok()) {
            [None, None] => None,
            [current, previous] => {
                Some(Log { current: current.unwrap_or_default(), previous: previous.unwrap_or_default() })
            }
        })
    }
}

pub fn containers_of(pod: &Object) -> Vec<SmolStr> {
    let pod = pod.content();
    let lists = ["initContainers", "containers", "ephemeralContainers"].map(|list| pod["spec"][list].items());
    lists.into_iter().flatten().map(|container| container["name"].text().into()).collect()
}

/// Whether a name from a cluster or a file stays inside the folder that it is joined to.
pub(crate) fn is_file_name(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('.') && !name.contains('/')
}

/// The current log, then the previous one.
pub(crate) fn gathered_paths(root: &Path, pod: &Key, container: &str) -> Option<[PathBuf; 2]> {
    let folder = root.join(format!("logs/{}/{}", pod.namespace, pod.name));
    let paths = ["log", "previous.log"].map(|end| folder.join(format!("{container}.{end}")));
    [&pod.namespace, &pod.name, container].into_iter().all(is_file_name).then_some(paths)
}

fn must_gather_paths(root: &Path, pod: &Key, container: &str) -> Option<[PathBuf; 2]> {
    let folder = root.join(format!("namespaces/{}/pods/{}/{container}/{container}/logs", pod.namespace, pod.name));
    let paths = ["current.log", "previous.log"].map(|name| folder.join(name));
    [&pod.namespace, &pod.name, container].into_iter().all(is_file_name).then_some(paths)
}

fn tail(path: &Path, stamped: bool) -> io::Result<String> {
    // A folder from someone else must not show the reader's own files, or block on a pipe.
    let metadata = path.symlink_metadata()?;
    if !metadata.is_file() {
        return Err(io::ErrorKind::NotFound.into());
    }
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(metadata.len().saturating_sub(LOG_BYTES)))?;
    file.read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let bare = lines[lines.len().saturating_sub(LOG_LINES)..].iter().map(|line| match line.split_once(' ') {
        Some((stamp, rest)) if stamped && stamp.parse::<Time>().is_ok() => rest,
        _ => line,
    });
    Ok(bare.collect())
}

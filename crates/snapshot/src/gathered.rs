//! The folder that `berth gather` writes. `docs/snapshots.md` describes it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use berth_api::resource::{DEFINITIONS, SECRETS};
use berth_api::{Change, Key, Kind, Object, Time};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use smol_str::SmolStr;

use crate::assemble::Assembly;
use crate::documents::{self, Entry};
use crate::logs::{gathered_paths, is_file_name};
use crate::{Log, Origin, Outline, Snapshot, parallel, take_in};

const FORMAT: u64 = 1;
const INDEX: &str = "berth-snapshot.json";
/// Each item has a line of its own between these two.
const LIST_START: &str = "{\"apiVersion\":\"v1\",\"kind\":\"List\",\"items\":[\n";
const LIST_END: &str = "]}\n";

#[derive(Serialize, Deserialize)]
struct Index {
    format: u64,
    captured: Time,
    origin: Origin,
    resources: BTreeMap<SmolStr, Resource>,
    gaps: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Resource {
    #[serde(flatten)]
    outline: Outline,
    count: usize,
    /// The only ones in which it could be listed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    namespaces: Option<BTreeSet<SmolStr>>,
}

/// A folder that is being written. Only its owner can read it.
pub struct Folder(PathBuf);

impl Folder {
    /// Fails if `create` would, and leaves nothing behind.
    pub fn check(path: &Path) -> io::Result<()> {
        match fs::read_dir(path).map(|mut entries| entries.next().is_none()) {
            Ok(false) => Err(io::Error::other("it is not empty; name a new folder")),
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        }
    }

    pub fn create(path: &Path) -> io::Result<Self> {
        Self::check(path)?;
        make_folder(path).map(|()| Self(path.into()))
    }

    pub fn save_objects(&self, snapshot: &Snapshot) -> io::Result<()> {
        for objects in snapshot.objects.chunk_by(|one, other| one.key.resource == other.key.resource) {
            let resource = &objects[0].key.resource;
            let path = objects_path(&self.0, resource).ok_or_else(|| io::Error::other("a resource has a bad name"))?;
            let mut file = BufWriter::new(new_file(&path)?);
            file.write_all(LIST_START.as_bytes())?;
            for (index, object) in objects.iter().enumerate() {
                file.write_all(&object.json())?;
                file.write_all(if index + 1 < objects.len() { b",\n" } else { b"\n" })?;
            }
            file.write_all(LIST_END.as_bytes())?;
            file.flush()?;
        }
        let resource = |kind: &Arc<Kind>| {
            let (count, namespaces) = (snapshot.all(&kind.storage).len(), snapshot.limited.get(&kind.storage).cloned());
            (kind.storage.clone(), Resource { outline: Outline::of(kind), count, namespaces })
        };
        let resources = snapshot.kinds.iter().filter(|kind| snapshot.knows(&kind.storage)).map(resource).collect();
        let Snapshot { captured, origin, .. } = *snapshot;
        let index = Index { format: FORMAT, captured, origin, resources, gaps: snapshot.gaps.clone() };
        writeln!(new_file(&self.0.join(INDEX))?, "{}", serde_json::to_string_pretty(&index)?)
    }

    pub fn save_log(&self, pod: &Key, container: &str, log: &Log) -> io::Result<()> {
        let paths = gathered_paths(&self.0, pod, container).into_iter().flatten();
        let mut written = paths.zip([&log.current, &log.previous]).filter(|(_, text)| !text.is_empty());
        written.try_for_each(|(path, text)| new_file(&path)?.write_all(text.as_bytes()))
    }
}

fn make_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn new_file(path: &Path) -> io::Result<File> {
    path.parent().map_or(Ok(()), make_folder)?;
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)
}

fn objects_path(root: &Path, resource: &str) -> Option<PathBuf> {
    is_file_name(resource).then(|| root.join(format!("objects/{resource}.json")))
}

pub(crate) fn is_in(folder: &Path) -> bool {
    folder.join(INDEX).is_file()
}

fn read_index(root: &Path) -> Result<Index, String> {
    let path = root.join(INDEX);
    let damaged = |error: io::Error| {
        let objects = root.join("objects");
        format!("cannot read {}: {error}; --from {} reads the objects without it", path.display(), objects.display())
    };
    let index: Value = fs::read(&path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)).map_err(damaged)?;
    match index["format"].as_u64() {
        Some(format) if format > FORMAT => Err(format!(
            "{} is in format {format}, and this berth reads format {FORMAT}; use a newer one",
            root.display()
        )),
        _ => Index::deserialize(index).map_err(|error| damaged(error.into())),
    }
}

pub(crate) fn read(root: &Path, into: &mut Assembly) -> Result<(), String> {
    let Index { captured, origin, resources, gaps, .. } = read_index(root)?;
    (into.latest, into.origin) = (into.latest.max(captured), Some(origin));
    into.gaps.extend(gaps);
    into.saved_logs.gathered.push(root.into());
    let (definitions, others): (Vec<_>, Vec<_>) = resources.into_iter().partition(|(name, _)| name == DEFINITIONS);
    for (name, Resource { outline, count, mut namespaces }) in definitions.into_iter().chain(others) {
        let (Some(kind), Some(path)) = (outline.add_to(&mut into.kinds), objects_path(root, &name)) else { continue };
        let (before, mut problems) = (into.objects.len(), Vec::new());
        let outcomes = match fs::read(&path) {
            Ok(bytes) => objects_in(&kind, &bytes.into()),
            Err(error) => Vec::from_iter((count > 0).then(|| Err(error.to_string()))),
        };
        for outcome in outcomes {
            match outcome {
                Ok(object) => into.objects.push(object),
                Err(problem) => problems.push(problem),
            }
        }
        let read = &into.objects[before..];
        read.iter().for_each(|object| into.kinds.observe(&Change::added(object.clone())));
        let is_lost = read.is_empty() && count > 0;
        if read.len() < count {
            problems.insert(0, format!("{} of its {count} objects", count - read.len()));
            namespaces = Some(BTreeSet::new());
        }
        into.report(&path.display().to_string(), problems);
        match namespaces {
            _ if is_lost => {}
            Some(namespaces) => into.limited.entry(kind.storage.clone()).or_default().extend(namespaces),
            None => drop(into.whole.insert(kind.storage.clone())),
        }
    }
    Ok(())
}

/// Going by lines is faster, and a damaged one hides no other.
fn objects_in(kind: &Kind, bytes: &Bytes) -> Vec<Result<Arc<Object>, String>> {
    let named =
        |object: Arc<Object>| if object.key.name.is_empty() { Err("an item has no name".into()) } else { Ok(object) };
    let Some(items) = bytes.strip_prefix(LIST_START.as_bytes()) else {
        let convert = |entry| match entry {
            Entry::Object(value) => Some(take_in(kind, value).and_then(named)),
            Entry::Unreadable(problem) => Some(Err(problem)),
            Entry::Listed(_) => None,
        };
        return documents::read(bytes, convert).into_iter().flatten().collect();
    };
    let items = items.strip_suffix(LIST_END.as_bytes()).unwrap_or(items).trim_ascii_end();
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', items).chain([items.len()]);
    let lines: Vec<_> = ends.map(|end| &items[std::mem::replace(&mut start, end + 1)..end]).zip(2..).collect();
    parallel::map(&lines, |(line, number): &(&[u8], usize)| {
        let json = line.strip_suffix(b",").unwrap_or(line);
        // Secrets are redacted again, in case the file was edited.
        if let Some(object) = Object::restored(&kind.storage, bytes.slice_ref(json)).filter(|_| kind.storage != SECRETS)
        {
            return named(Arc::new(object));
        }
        let value = serde_json::from_slice(json).map_err(|_| format!("line {number} is not a JSON object"))?;
        take_in(kind, value).and_then(named)
    })
}

//! Keeps on disk what a node follows, so that an agent that restarts while cut off goes on looking after its pods.
//!
//! A journal holds for one boot: after that its pods may have been replaced elsewhere, and must not start unasked. So
//! nothing is synced. Secrets are never written.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write as _};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use berth_api::resource::*;
use berth_api::{Client, Draft, JsonExt, Key, Object, Query, Revision, Status, Update, Write, Written, stable_hash};
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use parking_lot::Mutex;
use serde_json::Value;

const KEPT: [&str; 6] = [ENDPOINT_SLICES, NAMESPACES, NETWORK_POLICIES, NODES, PODS, SERVICES];
/// How long the cluster has to answer before the journal stands in for it.
const PATIENCE: Duration = Duration::from_secs(3);
/// A journal is rewritten when it has grown by its own length and this many lines.
const SPARE_LINES: usize = 200;

/// The journals that have a writer. Of several who follow the same, the first writes.
type Claims = Arc<Mutex<BTreeSet<PathBuf>>>;

pub struct Journaled {
    client: Arc<dyn Client>,
    folder: PathBuf,
    claims: Claims,
}

impl Journaled {
    pub fn open(root: &Path, client: Arc<dyn Client>) -> io::Result<Self> {
        let folder = root.join(fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim());
        if !folder.exists() && root.exists() {
            fs::remove_dir_all(root)?;
        }
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        Ok(Self { client, folder, claims: Claims::default() })
    }
}

#[async_trait]
impl Client for Journaled {
    async fn get(&self, key: &Key) -> Result<Option<Arc<Object>>, Status> {
        self.client.get(key).await
    }

    async fn write(&self, write: Write) -> Result<Written, Status> {
        self.client.write(write).await
    }

    async fn revision(&self) -> Result<Revision, Status> {
        self.client.revision().await
    }

    fn follow(&self, query: Query) -> BoxStream<'static, Update> {
        let (resource, mut updates) = (query.resource.clone(), self.client.follow(query.clone()));
        if !KEPT.contains(&resource.as_str()) {
            return updates;
        }
        let selection = format!("{} {} {}", query.namespace, query.labels, query.fields.spelled(&resource));
        let path = self.folder.join(format!("{resource}-{:x}", stable_hash(selection)));
        let is_first = self.claims.lock().insert(path.clone());
        let mut writer = is_first.then(|| Writer { path: path.clone(), claims: self.claims.clone(), room: 0 });
        let start = async move {
            let first = match tokio::time::timeout(PATIENCE, updates.next()).await {
                Ok(first) => first,
                Err(_) => read(&path, &resource).ok().map(Update::Reset),
            };
            // Each is written before it is acted on, or a later agent would take a new pod for a leftover.
            stream::iter(first).chain(updates).inspect(move |update| {
                if let Some(writer) = &mut writer {
                    writer.record(update);
                }
            })
        };
        stream::once(start).flatten().boxed()
    }
}

struct Writer {
    path: PathBuf,
    claims: Claims,
    /// How many more lines may be appended.
    room: usize,
}

impl Writer {
    fn record(&mut self, update: &Update) {
        let outcome = match update {
            Update::Reset(objects) => self.rewrite(objects),
            Update::Put(object) => self.append(true, object),
            Update::Removed(object) => self.append(false, object),
        };
        // No journal is better than one with a gap. The next reset starts another.
        if let Some(error) = outcome.err().filter(|error| error.kind() != io::ErrorKind::NotFound) {
            tracing::warn!("cannot write {}: {error}", self.path.display());
            fs::remove_file(&self.path).ok();
        }
    }

    fn rewrite(&mut self, objects: &[Arc<Object>]) -> io::Result<()> {
        let draft = self.path.with_added_extension("new");
        fs::write(&draft, objects.iter().flat_map(|object| line(true, object)).collect::<Vec<_>>())?;
        self.room = objects.len() + SPARE_LINES;
        fs::rename(draft, &self.path)
    }

    fn append(&mut self, exists: bool, object: &Object) -> io::Result<()> {
        File::options().append(true).open(&self.path)?.write_all(&line(exists, object))?;
        self.room = self.room.saturating_sub(1);
        if self.room == 0 { self.rewrite(&read(&self.path, &object.key.resource)?) } else { Ok(()) }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.claims.lock().remove(&self.path);
    }
}

/// `[EXISTS, OBJECT]`.
fn line(exists: bool, object: &Object) -> Vec<u8> {
    [format!("[{exists},").as_bytes(), &object.json(), b"]\n"].concat()
}

/// Only the last line can be cut short, and nothing was done on its account.
fn read(path: &Path, resource: &str) -> io::Result<Vec<Arc<Object>>> {
    let (text, mut objects) = (fs::read(path)?, BTreeMap::new());
    for line in text.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n")) {
        let (exists, value): (bool, Value) = serde_json::from_slice(line)?;
        let revision = value["metadata"]["resourceVersion"].text().parse().map_err(io::Error::other)?;
        let object = Arc::new(Draft::new(&resource.into(), &value)?.at(revision));
        objects.remove(&object.key);
        objects.extend(exists.then(|| (object.key.clone(), object)));
    }
    Ok(objects.into_values().collect())
}

//! Turns rows into objects on several threads, while one reads them.

use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};

use berth_api::{Object, Revision};
use parking_lot::Mutex;
use smol_str::SmolStr;

use super::Fault;
use crate::{Cipher, CipherError};

const BATCH_BYTES: usize = 256 << 10;
/// One reader cannot feed more.
const MAX_THREADS: usize = 4;

type Batch = Vec<(Revision, SmolStr, Vec<u8>)>;

pub struct Loader {
    batch: Batch,
    bytes: usize,
    batches: SyncSender<Batch>,
}

impl Loader {
    pub fn add(&mut self, revision: Revision, resource: &str, value: &[u8]) {
        self.batch.push((revision, resource.into(), value.into()));
        self.bytes += value.len();
        if self.bytes >= BATCH_BYTES {
            self.flush();
        }
    }

    fn flush(&mut self) {
        self.bytes = 0;
        self.batches.send(std::mem::take(&mut self.batch)).ok();
    }
}

/// Returns what `read` does, and the objects that it added, in no order.
pub fn load<T>(
    cipher: &Cipher,
    read: impl FnOnce(&mut Loader) -> Result<T, Fault>,
) -> Result<(T, Vec<Arc<Object>>), Fault> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let (sender, batches) = sync_channel::<Batch>(threads);
    let (batches, objects) = (Mutex::new(batches), Mutex::new(Vec::<Result<_, CipherError>>::new()));
    let next = || batches.lock().recv().ok();
    let work = || {
        while let Some(batch) = next() {
            let loaded = batch.iter().map(|(revision, resource, value)| cipher.load(resource, value, *revision));
            let loaded: Vec<_> = loaded.map(|object| object.map(Arc::new)).collect();
            objects.lock().extend(loaded);
        }
    };
    let outcome = std::thread::scope(|scope| {
        let mut loader = Loader { batch: Vec::new(), bytes: 0, batches: sender };
        for _ in 0..threads {
            std::thread::Builder::new().spawn_scoped(scope, work)?;
        }
        read(&mut loader).inspect(|_| loader.flush())
    })?;
    Ok((outcome, objects.into_inner().into_iter().collect::<Result<_, _>>()?))
}

//! Objects that are alike have the same `managedFields` entries, and so do the revisions of one. They are kept once.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

/// A larger entry is unlikely to repeat, and would be costly to hold after its last use.
const MAX_SHARED_BYTES: usize = 8 << 10;
const MIN_SWEEP: usize = 64;

struct Pool {
    entries: BTreeSet<Arc<[u8]>>,
    /// The size at which unused entries are next dropped.
    sweep_at: usize,
}

static POOL: Mutex<Pool> = Mutex::new(Pool { entries: BTreeSet::new(), sweep_at: MIN_SWEEP });

pub fn shared(entry: &[u8]) -> Arc<[u8]> {
    if entry.len() > MAX_SHARED_BYTES {
        return entry.into();
    }
    let mut pool = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = pool.entries.get(entry) {
        return known.clone();
    }
    if pool.entries.len() >= pool.sweep_at {
        pool.entries.retain(|entry| Arc::strong_count(entry) > 1);
        pool.sweep_at = pool.entries.len() + pool.entries.len() / 4 + MIN_SWEEP;
    }
    let entry = Arc::<[u8]>::from(entry);
    pool.entries.insert(entry.clone());
    entry
}

//! Objects that are alike have the same labels, owners and managers, and so do the revisions of one. Each is kept once.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

/// A larger value is unlikely to repeat, and would be costly to hold after its last use.
const MAX_SHARED_BYTES: usize = 8 << 10;
const MIN_SWEEP: usize = 64;

pub(crate) struct Pool<T>(Mutex<Known<T>>);

struct Known<T> {
    values: BTreeSet<Arc<[T]>>,
    /// The size at which unused values are next dropped.
    sweep_at: usize,
}

impl<T: Clone + Ord> Pool<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(Known { values: BTreeSet::new(), sweep_at: MIN_SWEEP }))
    }

    pub fn share(&self, value: &[T]) -> Arc<[T]> {
        if value.is_empty() {
            return Arc::default();
        }
        if size_of_val(value) > MAX_SHARED_BYTES {
            return value.into();
        }
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(same) = known.values.get(value) {
            return same.clone();
        }
        if known.values.len() >= known.sweep_at {
            known.values.retain(|value| Arc::strong_count(value) > 1);
            known.sweep_at = known.values.len() + known.values.len() / 4 + MIN_SWEEP;
        }
        let value = Arc::<[T]>::from(value);
        known.values.insert(value.clone());
        value
    }
}

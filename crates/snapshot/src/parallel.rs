//! Spreads parsing over the machine's cores.

use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

const MAX_THREADS: usize = 8;
/// Enough for a slow batch not to leave the other threads idle.
const BATCHES: usize = 256;

/// The results are in the order of `items`.
pub fn map<I: Sync, O: Send>(items: &[I], work: impl Fn(&I) -> O + Sync) -> Vec<O> {
    if items.len() < 2 {
        return items.iter().map(work).collect();
    }
    let batches: Vec<_> = items.chunks(items.len().div_ceil(BATCHES)).collect();
    let next = AtomicUsize::new(0);
    let take_batches = || {
        let indexes = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let done = indexes.map_while(|index| Some((index, batches.get(index)?.iter().map(&work).collect())));
        done.collect::<Vec<(usize, Vec<O>)>>()
    };
    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS).min(batches.len());
    let mut done = thread::scope(|scope| {
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, take_batches).ok();
        let others: Vec<_> = (1..threads).filter_map(spawn).collect();
        let mut done = take_batches();
        for other in others {
            done.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        done
    });
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().flat_map(|(_, batch)| batch).collect()
}

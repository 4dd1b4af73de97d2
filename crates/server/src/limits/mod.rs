//! What one client, or all together, can make the server hold. `docs/api.md` states these figures.

mod body;
mod linger;
mod stall;

use std::time::Duration;

use berth_api::{Reason, Status};
use tokio::sync::{Semaphore, SemaphorePermit};

pub use body::Body;
pub use linger::Lingering;
pub use stall::{HangUp, unless_stalled};

pub const MAX_HEADER_BYTES: u32 = 128 << 10;
pub const MAX_SELECTOR_BYTES: usize = 32 << 10;

/// For reads, and as many again for writes: a webhook can read while the write that called it waits.
const SEATS: usize = 400;
/// Lets a burst through without a refusal.
const SEAT_WAIT: Duration = Duration::from_secs(1);

static READS: Semaphore = Semaphore::const_new(SEATS);
static WRITES: Semaphore = Semaphore::const_new(SEATS);

/// Held while a request is in flight.
pub async fn seat(verb: &str) -> Result<SemaphorePermit<'static>, Status> {
    let (seats, what) = if matches!(verb, "get" | "list") { (&READS, "reads") } else { (&WRITES, "writes") };
    let seat = tokio::time::timeout(SEAT_WAIT, seats.acquire()).await.ok().and_then(Result::ok);
    seat.ok_or_else(|| busy(&format!("{SEATS} {what} are in flight")))
}

/// Reads and writes.
pub fn in_flight() -> (usize, usize) {
    (SEATS - READS.available_permits(), SEATS - WRITES.available_permits())
}

fn busy(why: &str) -> Status {
    Reason::TooManyRequests.because(format!("too many requests: {why}; try again later")).with_retry_after(1)
}

//! What the tests share.

pub mod archive;
mod client;
mod cluster;
mod objects;

use std::io::Write;
use std::time::{Duration, Instant};

pub use client::Api;
pub use cluster::{Cluster, berth, isolate, stderr_of};
pub use objects::*;

const PATIENCE: Duration = Duration::from_secs(60);

/// Waits until `probe` gives something.
#[track_caller]
pub fn until_some<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    until_some(what, || holds().then_some(()));
}

/// Says that the current test is skipped, past the harness's capture. With `BERTH_NO_SKIP` set, it fails instead.
pub fn skip<T>(why: &str) -> Option<T> {
    assert!(std::env::var_os("BERTH_NO_SKIP").is_none(), "this test may not be skipped, but it {why}");
    let line = format!("SKIPPED {}: it {why}\n", std::thread::current().name().unwrap_or("a test"));
    std::io::stderr().write_all(line.as_bytes()).unwrap();
    None
}

/// Skips the test unless `program` is on the path.
pub fn require(program: &str) -> Option<()> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&path).any(|folder| folder.join(program).is_file());
    if found { Some(()) } else { skip(&format!("needs {program}")) }
}

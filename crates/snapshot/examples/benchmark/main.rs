//! Times `berth why` and `berth plan drain` on a gathered cluster of 1,000 nodes and 30,000 pods.
//!
//! `benchmark DIR [BERTH]` writes the cluster to DIR unless it is there, and then runs the executable BERTH on it.

mod cluster;
mod objects;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use berth_snapshot::{Folder, Snapshot};

const RUNS: usize = 5;

/// A command, words that a right answer has, and the seconds that it may take.
const CASES: [(&str, &str, u64); 5] = [
    ("why deployment/app-0 -n team-0", "memory", 2),
    ("why deployment/app-1 -n team-1", "no route to the database", 2),
    ("why", "app-0", 2),
    ("plan drain node-500 -o json", "\"finishes\"", 5),
    ("plan drain node-500 node-501 node-502 node-503 node-504 -o json", "\"finishes\"", 5),
];

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<ExitCode> {
    let mut arguments = std::env::args_os().skip(1).map(PathBuf::from);
    let folder = arguments.next().ok_or("usage: benchmark DIR [BERTH]")?;
    if Folder::check(&folder).is_ok() {
        cluster::save(&Folder::create(&folder)?)?;
    }
    let (read, snapshot) = timed(|| Snapshot::read(std::slice::from_ref(&folder)));
    let snapshot = snapshot?;
    let bytes: usize = snapshot.objects.iter().map(|object| object.size()).sum();
    println!("{read:6.2?}  to read {} objects, {} MiB", snapshot.objects.len(), bytes >> 20);
    println!("{:6.2?}  to index them", timed(|| snapshot.view()).0);
    let Some(berth) = arguments.next() else { return Ok(ExitCode::SUCCESS) };
    let mut code = ExitCode::SUCCESS;
    for (line, expected, seconds) in CASES {
        match median(&berth, line, &folder, expected) {
            Ok(took) if took <= Duration::from_secs(seconds) => {
                println!("{took:6.2?}  berth {line}");
                continue;
            }
            Ok(took) => println!("{took:6.2?}  berth {line}: over {seconds} s"),
            Err(problem) => println!("berth {line}: {problem}"),
        }
        code = ExitCode::FAILURE;
    }
    Ok(code)
}

fn median(berth: &Path, line: &str, folder: &Path, expected: &str) -> Result<Duration> {
    let mut times = Vec::new();
    for _ in 0..RUNS {
        let (took, output) = timed(|| Command::new(berth).args(line.split(' ')).arg("--from").arg(folder).output());
        let output = output?;
        let answer = String::from_utf8_lossy(&output.stdout);
        if !output.status.success() || !answer.contains(expected) {
            let complaint = String::from_utf8_lossy(&output.stderr);
            return Err(format!("expected {expected:?}, and got {}: {answer:.600}{complaint}", output.status).into());
        }
        times.push(took);
    }
    times.sort();
    Ok(times[RUNS / 2])
}

#[expect(clippy::disallowed_methods, reason = "a benchmark measures real time")]
fn timed<T>(work: impl FnOnce() -> T) -> (Duration, T) {
    let start = Instant::now();
    let result = work();
    (start.elapsed(), result)
}

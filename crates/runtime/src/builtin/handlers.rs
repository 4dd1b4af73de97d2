//! Whether a process is ready for its stop signal.

use rustix::process::Pid;

/// The kernel drops a signal to a process 1 that has no handler for it yet. So for this long after the start, the stop
/// signal is held back until there is one; otherwise a pod deleted at once would sit out its whole grace period.
pub const PATIENCE_MILLIS: i64 = 2000;

/// Whether the process catches the signal, or blocks it in order to wait for it.
pub fn listens_for(pid: Pid, signal: i32) -> bool {
    let status = std::fs::read_to_string(format!("/proc/{}/status", pid.as_raw_pid())).unwrap_or_default();
    let masks = status.lines().filter_map(|line| line.strip_prefix("SigCgt:").or(line.strip_prefix("SigBlk:")));
    masks.filter_map(|mask| u64::from_str_radix(mask.trim(), 16).ok()).any(|mask| mask >> (signal - 1) & 1 == 1)
}

//! Which signal stops a process, and whether the process is ready for it.

use nix::sys::signal::Signal;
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

/// SIGTERM unless the name is that of another. Real-time signals, by which systemd stops, are numbered as in glibc.
pub fn number(name: &str) -> i32 {
    let name = name.to_ascii_uppercase();
    let name = name.trim_start_matches("SIG");
    let from = |word: &str, base: i32| match name.strip_prefix(word)? {
        "" => Some(base),
        offset => base.checked_add(offset.parse().ok()?),
    };
    let named = format!("SIG{name}").parse::<Signal>().ok().map(|signal| signal as i32);
    let number = named.or(from("RTMIN", 34)).or(from("RTMAX", 64)).or(name.parse().ok());
    number.filter(|number| (1..=64).contains(number)).unwrap_or(Signal::SIGTERM as i32)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_stop_signal_has_many_spellings() {
        let names = ["SIGQUIT", "int", "9", "SIGRTMIN+3", "37", "RTMAX-1", "65", ""];
        assert_eq!(names.map(super::number), [3, 2, 9, 37, 37, 63, 15, 15]);
    }
}

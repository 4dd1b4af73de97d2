//! The shim's loop: logs, signals and the exit.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};

use berth_api::Clock;
use berth_lifecycle::{Exit, Fault};
use nix::sys::signal::{Signal, kill};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, WaitOptions, pidfd_open, waitpid};

use super::create::Process;
use super::log::{Log, Stream};
use crate::builtin::cgroup::Cgroup;
use crate::builtin::run_folder::{GREETING, KILL, RunFolder, STOP};

/// The kernel drops a signal to a process 1 that has no handler for it yet. So for this long after the start, the stop
/// signal is held back until there is one; otherwise a pod deleted at once would sit out its whole grace period.
const HANDLER_PATIENCE_MILLIS: i64 = 2000;
const HANDLER_CHECK: Timespec = Timespec { tv_sec: 0, tv_nsec: 5_000_000 };

#[derive(PartialEq)]
enum Stop {
    Unasked,
    Asked,
    /// Only once, since many programs take a second signal as an order to quit at once.
    Sent,
}

pub fn until_exit(
    folder: &RunFolder,
    listener: &UnixListener,
    process: Process,
    mut log: Log,
    clock: &Clock,
) -> io::Result<()> {
    let Process { pid, stop_signal, stdout, stderr } = process;
    let exited = pidfd_open(pid, PidfdFlags::empty())?;
    let mut streams = vec![Stream::new("stdout", stdout)?, Stream::new("stderr", stderr)?];
    let (mut agents, mut stop) = (Vec::<UnixStream>::new(), Stop::Unasked);
    let patient_until = clock.now().plus_millis(HANDLER_PATIENCE_MILLIS);
    // The process is this one's child until it is waited for, so its ID cannot have been reused.
    let send = |signal| kill(nix::unistd::Pid::from_raw(pid.as_raw_pid()), signal).ok();
    listener.set_nonblocking(true)?;

    let status = loop {
        let others = streams.iter().map(|stream| stream.pipe.as_fd()).chain(agents.iter().map(AsFd::as_fd));
        let watched = [exited.as_fd(), listener.as_fd()].into_iter().chain(others);
        let mut watched: Vec<_> = watched.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        poll(&mut watched, Some(&HANDLER_CHECK).filter(|_| stop == Stop::Asked)).ok();

        streams.retain_mut(|stream| !matches!(stream.copy(&mut log, clock.now()), Ok(0)));
        agents.extend(listener.accept().and_then(|(agent, _)| greet(agent)));
        agents.retain_mut(|agent| {
            let mut order = [0];
            let outcome = agent.read(&mut order);
            match order {
                [KILL] => drop(send(Signal::SIGKILL)),
                [STOP] if stop == Stop::Unasked => stop = Stop::Asked,
                _ => {}
            }
            outcome.map_or_else(|error| error.kind() == io::ErrorKind::WouldBlock, |count| count > 0)
        });
        if stop == Stop::Asked && (clock.now() >= patient_until || listens_for(pid, stop_signal)) {
            send(stop_signal);
            stop = Stop::Sent;
        }
        if let Some((_, status)) = waitpid(Some(pid), WaitOptions::NOHANG)? {
            break status;
        }
    };
    for stream in &mut streams {
        while matches!(stream.copy(&mut log, clock.now()), Ok(1..)) {}
    }
    let code = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal)).unwrap_or(255);
    let fault = (code != 0 && Cgroup::of_run(folder.path()).has_killed_for_memory()).then_some(Fault::OutOfMemory);
    folder.record_exit(&Exit { at: clock.now(), code, fault })
}

fn greet(mut agent: UnixStream) -> io::Result<UnixStream> {
    agent.write_all(&[GREETING])?;
    agent.set_nonblocking(true).map(|()| agent)
}

/// Whether the process catches the signal, or blocks it in order to wait for it.
fn listens_for(pid: Pid, signal: Signal) -> bool {
    let status = std::fs::read_to_string(format!("/proc/{}/status", pid.as_raw_pid())).unwrap_or_default();
    let masks = status.lines().filter_map(|line| line.strip_prefix("SigCgt:").or(line.strip_prefix("SigBlk:")));
    masks.filter_map(|mask| u64::from_str_radix(mask.trim(), 16).ok()).any(|mask| mask >> (signal as i32 - 1) & 1 == 1)
}

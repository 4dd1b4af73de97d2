//! The shim: the parent of one container. It is single-threaded, because it forks.

mod account;
mod capabilities;
mod config;
mod create;
mod exec;
mod log;
mod mounts;
mod profile;
mod reaper;
mod seccomp;
mod stdio;
mod supervise;

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::net::UnixListener;
use std::path::PathBuf;

use berth_api::Clock;
use berth_lifecycle::Started;
use nix::sys::signal::{SigHandler, Signal};
use nix::unistd::ForkResult;
use rustix::process::{Pid, WaitStatus};

use super::run_folder::RunFolder;
use super::sandbox::PROCESSES;
use supervise::{Ending, Supervisor};

/// The shim must outlast these, and its container must not inherit that.
const IGNORED: [Signal; 5] = [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGPIPE, Signal::SIGTERM];

/// Standard input is the listening control socket.
pub fn run_shim(folder: PathBuf, clock: &Clock) -> io::Result<()> {
    rustix::thread::set_name(c"berth-shim")?;
    ignore(&IGNORED, true);
    close_inherited()?;
    if folder.ends_with(PROCESSES) {
        return reaper::start(&folder);
    }
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    let folder = RunFolder::at(folder);
    let (plan, log) = (folder.plan()?, log::Log::create(folder.log_file())?);
    let (process, profile) = match create::start(&folder, &plan, listener.as_raw_fd()) {
        Ok(started) => started,
        Err(fault) => return folder.record_start(Err(&fault)),
    };
    let (image_id, user) = (plan.image.id.as_str().into(), Some(Box::new(profile.user())));
    folder.record_start(Ok(&Started { at: clock.now(), image_id, user }))?;
    let (pid, supervisor) = (process.pid, Supervisor::new(listener, process, log, &plan, clock)?);
    drop(plan);
    match supervisor.run(&folder)? {
        Ending::Exited => Ok(()),
        Ending::ForkedForExec(agent) => exec::serve(agent, &folder, pid, &profile),
    }
}

/// Whatever started berth may have left a lock or a folder of the machine open. The shim would hold it after berth has
/// ended, and pass it into the container with each exec.
pub fn close_inherited() -> io::Result<()> {
    let entries = std::fs::read_dir("/proc/self/fd")?.flatten();
    let open: Vec<RawFd> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    // One of them was the listing's own, and is closed already.
    open.into_iter()
        .filter(|number| *number > io::stderr().as_raw_fd())
        .for_each(|number| _ = nix::unistd::close(number));
    Ok(())
}

#[expect(unsafe_code, reason = "there is no safe way to set a signal's disposition")]
fn ignore(signals: &[Signal], is_ignored: bool) {
    for signal in signals {
        let handler = if is_ignored { SigHandler::SigIgn } else { SigHandler::SigDfl };
        // SAFETY: neither disposition runs any code in a handler.
        unsafe { nix::sys::signal::signal(*signal, handler) }.ok();
    }
}

/// The child's ID in the parent, and `None` in the child.
#[expect(unsafe_code, reason = "there is no safe way to fork")]
fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: a shim has one thread, so the child inherits no lock that another thread holds.
    Ok(match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => Pid::from_raw(child.as_raw()),
        ForkResult::Child => None,
    })
}

fn exit_code(status: WaitStatus) -> i32 {
    status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal)).unwrap_or(255)
}

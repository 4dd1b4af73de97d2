//! The shim: the parent of one container. It is single-threaded, because libcontainer forks.

mod account;
mod config;
mod create;
mod log;
mod supervise;

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixListener;
use std::path::PathBuf;

use berth_api::Clock;
use berth_lifecycle::Started;

use super::run_folder::RunFolder;

/// Standard input is the listening control socket.
pub fn run_shim(folder: PathBuf, clock: &Clock) -> io::Result<()> {
    rustix::thread::set_name(c"berth-shim")?;
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    let folder = RunFolder::at(folder);
    let (plan, log) = (folder.plan()?, log::Log::create(folder.log_file())?);
    let process = match create::start(&folder, &plan, listener.as_raw_fd()) {
        Ok(process) => process,
        Err(fault) => return folder.record_start(Err(&fault)),
    };
    folder.record_start(Ok(&Started { at: clock.now(), image_id: plan.image.id.as_str().into() }))?;
    supervise::until_exit(&folder, &listener, process, log, clock)
}

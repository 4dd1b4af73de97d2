//! Gives a process its standard streams, from inside its container.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use berth_lifecycle::Terminal;
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, fchown, openat2};
use rustix::process::{Uid, ioctl_tiocsctty};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, unlockpt};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

use crate::builtin::wire;

/// Sends the far ends to `keeper`, in the order of `wire::Ends`. `user` owns the streams, and so can open `/dev/stdout`.
pub fn open(terminal: Terminal, user: u32, keeper: &UnixStream) -> io::Result<()> {
    let own = |end: BorrowedFd<'_>| fchown(end, Some(Uid::from_raw(user)), None);
    if terminal.tty {
        let far = device("/dev/pts/ptmx")?;
        unlockpt(&far)?;
        let near = ioctl_tiocgptpeer(&far, OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
        own(near.as_fd())?;
        ioctl_tiocsctty(&near)?;
        dup2_stdin(&near).and(dup2_stdout(&near)).and(dup2_stderr(&near))?;
        return wire::send(keeper, &[far.as_fd()]);
    }
    let [(stdout, near_stdout), (stderr, near_stderr), (near_stdin, stdin)] = [io::pipe()?, io::pipe()?, io::pipe()?];
    let far = [stdout.as_fd(), stderr.as_fd(), stdin.as_fd()];
    far.into_iter().try_for_each(own)?;
    dup2_stdin(if terminal.stdin { near_stdin.into() } else { device("/dev/null")? })?;
    dup2_stdout(near_stdout).and(dup2_stderr(near_stderr))?;
    wire::send(keeper, &far[..if terminal.stdin { 3 } else { 2 }])
}

/// A running container may have put a link in its place.
fn device(path: &str) -> rustix::io::Result<OwnedFd> {
    openat2(CWD, path, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

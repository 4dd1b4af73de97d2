//! Passes descriptors between processes. They ride on one blank, so that JSON may follow or stand in its place.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, sendmsg,
};

const SPACE_BYTES: usize = rustix::cmsg_space!(ScmRights(3));

pub fn send(socket: impl AsFd, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); SPACE_BYTES];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(descriptors));
    Ok(sendmsg(socket, &[IoSlice::new(b" ")], &mut control, SendFlags::NOSIGNAL).map(drop)?)
}

/// Reads one byte, and whatever rides on it.
pub fn receive(socket: impl AsFd) -> io::Result<(u8, Vec<OwnedFd>)> {
    let (mut byte, mut space) = ([b' '], [MaybeUninit::uninit(); SPACE_BYTES]);
    let mut control = RecvAncillaryBuffer::new(&mut space);
    recvmsg(socket, &mut [IoSliceMut::new(&mut byte)], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let rights = control.drain().filter_map(|message| match message {
        RecvAncillaryMessage::ScmRights(descriptors) => Some(descriptors),
        _ => None,
    });
    Ok((byte[0], rights.flatten().collect()))
}

/// The far ends of a process's standard streams, none of which blocks.
pub struct Ends {
    pub stdout: OwnedFd,
    /// A terminal has none.
    pub stderr: Option<OwnedFd>,
    pub stdin: Option<OwnedFd>,
}

impl Ends {
    /// A terminal comes as one descriptor, and pipes as output, errors and perhaps input.
    pub fn of(descriptors: Vec<OwnedFd>) -> Option<Self> {
        descriptors.iter().try_for_each(|end| rustix::io::ioctl_fionbio(end, true)).ok()?;
        let mut ends = descriptors.into_iter();
        let (stdout, stderr) = (ends.next()?, ends.next());
        let stdin = if stderr.is_some() { ends.next() } else { stdout.try_clone().ok() };
        Some(Self { stdout, stderr, stdin })
    }
}

//! The shim's loop: logs, the agents' orders and the exit.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};

use berth_api::{Clock, Time};
use berth_lifecycle::{Exit, Fault, Processes, Terminal};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, WaitOptions, wait};

use super::create::Process;
use super::log::{Log, Stream};
use super::{exit_code, fork};
use crate::builtin::cgroup::Cgroup;
use crate::builtin::run_folder::{EXEC, GREETING, KILL, NAMESPACE, Plan, RunFolder, STOP, TYPE, WATCH};
use crate::builtin::{stop_signal, wire};

const HANDLER_CHECK: Timespec = Timespec { tv_sec: 0, tv_nsec: 5_000_000 };

#[derive(PartialEq)]
enum Stop {
    Unasked,
    Asked,
    /// Only once, since many programs take a second signal as an order to quit at once.
    Sent,
}

pub enum Ending {
    Exited,
    /// This is a child of the shim, which has let go of all else and is to serve that agent.
    ForkedForExec(UnixStream),
}

struct Agent {
    socket: UnixStream,
    is_attached: bool,
}

pub struct Supervisor {
    listener: UnixListener,
    agents: Vec<Agent>,
    children: SignalFd,
    /// The process is this one's child until it is waited for, so its ID cannot have been reused.
    pid: Pid,
    streams: Vec<Stream>,
    stdin: Option<OwnedFd>,
    terminal: Terminal,
    log: Log,
    stop: Stop,
    stop_signal: i32,
    patient_until: Time,
    clock: Clock,
}

impl Supervisor {
    pub fn new(listener: UnixListener, process: Process, log: Log, plan: &Plan, clock: &Clock) -> io::Result<Self> {
        let (Process { pid, ends }, child_exits) = (process, SigSet::from(Signal::SIGCHLD));
        child_exits.thread_block()?;
        listener.set_nonblocking(true)?;
        let streams = [("stdout", Some(ends.stdout)), ("stderr", ends.stderr)].into_iter();
        let is_first = plan.launch.namespaces.processes == Processes::Own && plan.launch.target.is_none();
        Ok(Self {
            listener,
            agents: Vec::new(),
            children: SignalFd::with_flags(&child_exits, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?,
            pid,
            streams: streams.filter_map(|(name, end)| Some(Stream { name, end: end?.into() })).collect(),
            stdin: ends.stdin,
            terminal: plan.launch.terminal,
            log,
            stop: Stop::Unasked,
            stop_signal: stop_signal::number(plan.image.defaults.stop_signal.as_deref().unwrap_or_default()),
            patient_until: clock.now().plus_millis(if is_first { stop_signal::PATIENCE_MILLIS } else { 0 }),
            clock: clock.clone(),
        })
    }

    pub fn run(mut self, folder: &RunFolder) -> io::Result<Ending> {
        let code = loop {
            if let Some(code) = self.reap() {
                break code;
            }
            self.await_news();
            self.copy_output();
            self.agents.extend(self.listener.accept().and_then(|(socket, _)| greet(socket)));
            if let Some(agent) = self.take_orders() {
                return Ok(Ending::ForkedForExec(agent));
            }
            self.stop_if_due();
        };
        // Without a PID namespace of its own, the process does not take the others with it.
        let cgroup = Cgroup::of_run(folder.path());
        cgroup.kill_members();
        while self.copy_output() {}
        let fault = (code != 0 && cgroup.has_killed_for_memory()).then_some(Fault::OutOfMemory);
        folder.record_exit(&Exit { at: self.clock.now(), code, fault }).map(|()| Ending::Exited)
    }

    /// Helpers and orphans are children too.
    fn reap(&mut self) -> Option<i32> {
        self.children.read_signal().ok();
        let mut ended = std::iter::from_fn(|| wait(WaitOptions::NOHANG).ok().flatten());
        ended.find(|(pid, _)| *pid == self.pid).map(|(_, status)| exit_code(status))
    }

    fn await_news(&self) {
        let streams = self.streams.iter().map(|stream| stream.end.as_fd());
        let agents = self.agents.iter().map(|agent| agent.socket.as_fd());
        let watched = [self.children.as_fd(), self.listener.as_fd()].into_iter().chain(streams).chain(agents);
        let mut watched: Vec<_> = watched.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        poll(&mut watched, Some(&HANDLER_CHECK).filter(|_| self.stop == Stop::Asked)).ok();
    }

    /// Whether there was any.
    fn copy_output(&mut self) -> bool {
        let mut bytes = 0;
        self.streams.retain_mut(|it| it.copy(&mut self.log, self.clock.now()).map(|count| bytes += count).is_some());
        // If a socket is full, its agent has been told often enough.
        for agent in self.agents.iter_mut().filter(|agent| agent.is_attached && bytes > 0) {
            agent.socket.write_all(&[GREETING]).ok();
        }
        bytes > 0
    }

    /// Returns an agent only in the child that was forked for it.
    fn take_orders(&mut self) -> Option<UnixStream> {
        for mut agent in std::mem::take(&mut self.agents) {
            let mut order = [0];
            match agent.socket.read(&mut order).map(|count| order.get(..count)) {
                Ok(Some([EXEC])) if matches!(fork(), Ok(None)) => return Some(agent.socket),
                Ok(Some([EXEC])) => continue,
                Ok(Some([order])) => self.obey(*order, &mut agent),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                _ => continue,
            }
            self.agents.push(agent);
        }
        None
    }

    fn obey(&mut self, order: u8, agent: &mut Agent) {
        match order {
            KILL => self.send(Signal::SIGKILL as i32),
            STOP if self.stop == Stop::Unasked => self.stop = Stop::Asked,
            NAMESPACE => {
                let namespace = File::open(format!("/proc/{}/ns/pid", self.pid.as_raw_pid())).ok();
                wire::send(&agent.socket, namespace.as_ref().map(AsFd::as_fd).as_slice()).ok();
            }
            WATCH | TYPE => {
                let stdin = self.stdin.as_ref().filter(|_| order == TYPE || self.terminal.tty);
                agent.is_attached = wire::send(&agent.socket, stdin.map(AsFd::as_fd).as_slice()).is_ok();
                // The pipe then ends when that agent lets go of it.
                self.stdin.take_if(|_| order == TYPE && self.terminal.stdin_once && !self.terminal.tty);
            }
            _ => {}
        }
    }

    fn stop_if_due(&mut self) {
        let is_due = || self.clock.now() >= self.patient_until || stop_signal::listens_for(self.pid, self.stop_signal);
        if self.stop == Stop::Asked && is_due() {
            self.send(self.stop_signal);
            self.stop = Stop::Sent;
        }
    }

    #[expect(unsafe_code, reason = "no safe wrapper takes a real-time signal")]
    fn send(&self, signal: i32) {
        // SAFETY: the call takes two numbers, and touches no memory.
        unsafe { nix::libc::kill(self.pid.as_raw_pid(), signal) };
    }
}

fn greet(mut socket: UnixStream) -> io::Result<Agent> {
    socket.write_all(&[GREETING])?;
    socket.set_nonblocking(true).map(|()| Agent { socket, is_attached: false })
}

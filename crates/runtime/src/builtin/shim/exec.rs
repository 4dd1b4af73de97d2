//! The helper of one exec: a fork of the shim that starts the process, and waits for it or for its session to end.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use berth_lifecycle::{Fault, Terminal};
use nix::sched::{CloneFlags, setns};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{
    DumpableBehavior, Pid, PidfdFlags, Signal, WaitOptions, kill_process, kill_process_group, pidfd_open,
    set_dumpable_behavior, setsid, waitpid,
};

use super::profile::Profile;
use super::{exit_code, fork};
use crate::Exec;
use crate::builtin::cgroup::Cgroup;
use crate::builtin::run_folder::RunFolder;
use crate::faults::node_fault;

/// Returns in the helper, and also in its child if that could not run the program. The agent believes the first.
pub fn serve(mut agent: UnixStream, folder: &RunFolder, container: Pid, profile: &Profile) -> io::Result<()> {
    agent.set_nonblocking(false)?;
    let outcome = run(&agent, folder, container, profile).map_err(|fault| match fault {
        Fault::CommandNotRunnable(path) if path.contains('/') && Path::new(&path).exists() => {
            format!("exec: {path:?}: permission denied")
        }
        Fault::CommandNotRunnable(path) if path.contains('/') => format!("exec: {path:?}: no such file or directory"),
        Fault::CommandNotRunnable(program) => format!("exec: {program:?}: executable file not found in $PATH"),
        Fault::NoCommand => "the command is empty".into(),
        Fault::StartFailed(why) | Fault::Node(why) => why,
        _ => "the container has no memory left for another process".into(),
    });
    agent.write_all((serde_json::to_string(&outcome)? + "\n").as_bytes())
}

fn run(agent: &UnixStream, folder: &RunFolder, container: Pid, profile: &Profile) -> Result<i32, Fault> {
    let prepare = || {
        let mut request = String::new();
        BufReader::new(agent).read_line(&mut request)?;
        let exec: Exec = serde_json::from_str(&request)?;
        let doors = Cgroup::of_run(folder.path()).part_with(container).doors()?;
        let container = pidfd_open(container, PidfdFlags::empty())?;
        profile.adjust_oom_score("self");
        // The container sees the child before it has shed its privileges, and must not be able to look into it.
        set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
        let shared = CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWIPC | CloneFlags::CLONE_NEWUTS;
        setns(&container, shared | CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWPID)?;
        match fork()? {
            Some(child) => io::Result::Ok((exec, Some(child))),
            None => enter(doors, container).map(|()| (exec, None)),
        }
    };
    match prepare().map_err(node_fault("enter the container"))? {
        (_, Some(child)) => wait(child, agent).map_err(node_fault("wait for the process")),
        (Exec { command, stdin, tty }, None) => {
            let terminal = Terminal { stdin, tty, stdin_once: true };
            profile.adopt(terminal, agent)?;
            Err(profile.execute(&command, terminal))
        }
    }
}

/// The helper stays outside the cgroup, so that it lives to report a process that is killed for memory.
fn enter(doors: Vec<File>, container: OwnedFd) -> io::Result<()> {
    setsid()?;
    doors.into_iter().try_for_each(|mut door| door.write_all(b"0"))?;
    // The container's first process is in the same PID namespace, and so still within reach.
    Ok(setns(container, CloneFlags::CLONE_NEWCGROUP)?)
}

fn wait(child: Pid, agent: &UnixStream) -> io::Result<i32> {
    let exited = pidfd_open(child, PidfdFlags::empty())?;
    let mut watched = [PollFd::new(&exited, PollFlags::IN), PollFd::new(agent, PollFlags::IN)];
    rustix::io::retry_on_intr(|| poll(&mut watched, None))?;
    if watched[0].revents().is_empty() {
        kill_process(child, Signal::KILL).ok();
        kill_process_group(child, Signal::KILL).ok();
    }
    Ok(waitpid(Some(child), WaitOptions::empty())?.map_or(255, |(_, status)| exit_code(status)))
}

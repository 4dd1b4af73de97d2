//! Process 1 of a pod that shares its process namespace. It keeps the namespace alive and collects orphans.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::signal::Signal;
use rustix::mount::{MountFlags, MountPropagationFlags, UnmountFlags, mount, mount_bind, mount_change, unmount};
use rustix::process::{DumpableBehavior, pivot_root, set_dumpable_behavior};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use rustix::thread::CapabilitySet;

use super::account::Account;
use super::{capabilities, fork, ignore, seccomp};
use crate::builtin::cgroup::Cgroup;
use crate::builtin::sandbox::{NAMESPACES, PodFolder};

const NOBODY: u32 = 65535;

/// Mounts the new namespace on `file`. Standard error closes when the reaper is ready.
pub fn start(file: &Path) -> io::Result<()> {
    let pod = PodFolder::around(file);
    // First of all, so that it can be found whenever the agent is cut off.
    Cgroup::of_reaper(&pod).doors()?.into_iter().try_for_each(|mut door| door.write_all(b"0"))?;
    unshare(CloneFlags::CLONE_NEWPID)?;
    if fork()?.is_some() {
        return Ok(());
    }
    mount_bind("/proc/self/ns/pid", file)?;
    // If it died, no container of the pod could start again.
    std::fs::write("/proc/self/oom_score_adj", "-998").ok();
    rustix::thread::set_name(c"pause")?;
    // The kernel then collects children by itself.
    ignore(&[Signal::SIGCHLD], true);
    give_up_everything(&pod)?;
    loop {
        std::thread::park();
    }
}

/// A container with CAP_SYS_PTRACE can take this process over, so it must have nothing of the node's.
fn give_up_everything(pod: &PodFolder) -> io::Result<()> {
    for (name, kind) in NAMESPACES {
        if let Ok(namespace) = File::open(pod.path().join(name)) {
            setns(namespace, kind)?;
        }
    }
    unshare(CloneFlags::CLONE_NEWNS)?;
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    mount("empty", pod.path(), "tmpfs", MountFlags::RDONLY, c"mode=555")?;
    std::env::set_current_dir(pod.path())?;
    pivot_root(".", ".")?;
    unmount(".", UnmountFlags::DETACH)?;
    seccomp::install(CapabilitySet::empty())?;
    let nobody = Account { user: NOBODY, group: NOBODY, groups: Vec::new(), home: String::new() };
    capabilities::step_down(&nobody, CapabilitySet::empty())?;
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let (nowhere, _) = io::pipe()?;
    Ok(dup2_stdin(&nowhere).and(dup2_stdout(&nowhere)).and(dup2_stderr(&nowhere))?)
}

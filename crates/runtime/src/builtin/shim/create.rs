//! From a plan to a running process.

use std::error::Error;
use std::fs;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use berth_lifecycle::{Fault, Launch, Terminal};
use libcontainer::container::builder::ContainerBuilder;
use libcontainer::oci_spec::runtime::Spec;
use libcontainer::syscall::syscall::SyscallType;
use libcontainer::workload::{Executor, ExecutorError, ExecutorValidationError};
use nix::sched::{CloneFlags, unshare};
use rustix::io::Errno;
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_change};
use rustix::process::{Pid, getpid, set_child_subreaper};

use super::profile::Profile;
use super::{config, mounts};
use crate::builtin::cgroup::Cgroup;
use crate::builtin::disk;
use crate::builtin::run_folder::{Plan, RunFolder};
use crate::builtin::sandbox::PodFolder;
use crate::builtin::wire::{self, Ends};
use crate::faults::node_fault;

pub const ROOTFS: &str = "rootfs";

pub struct Process {
    pub pid: Pid,
    pub ends: Ends,
}

/// Runs in the container's first process, a fork of the shim, once libcontainer has given it namespaces and a root.
#[derive(Clone)]
struct Launcher {
    control_socket: RawFd,
    /// Takes the process's streams, and any fault. It closes when the program runs.
    shim: Rc<UnixStream>,
    profile: Rc<Profile>,
    trees: Rc<[mounts::Tree]>,
    image_volumes: Vec<PathBuf>,
    command: Vec<String>,
    terminal: Terminal,
    read_only_root: bool,
}

impl Launcher {
    fn prepare(&self) -> Result<(), Fault> {
        // With this copy of the control socket, a shim that has gone would seem to be listening still.
        nix::unistd::close(self.control_socket).ok();
        self.trees.iter().try_for_each(mounts::Tree::attach)?;
        let folder = &self.profile.working_dir;
        mounts::create(folder, true)
            .map_err(|error| Fault::Config(format!("workingDir {folder:?} cannot be created: {error}")))?;
        for volume in &self.image_volumes {
            let failed = |error| Fault::ImageUnusable(format!("has a VOLUME {volume:?} that cannot be made: {error}"));
            mounts::set_apart(volume, self.read_only_root).map_err(failed)?;
        }
        if self.read_only_root {
            mounts::make_root_read_only().map_err(node_fault("make the root read-only"))?;
        }
        self.profile.adopt(self.terminal, &self.shim)
    }

    fn report(&self, fault: &Fault) -> String {
        serde_json::to_writer(&*self.shim, fault).ok();
        format!("{fault:?}")
    }
}

impl Executor for Launcher {
    fn validate(&self, _: &Spec) -> Result<(), ExecutorValidationError> {
        self.prepare().map_err(|fault| ExecutorValidationError::ArgValidationError(self.report(&fault)))
    }

    fn exec(&self, _: &Spec) -> Result<(), ExecutorError> {
        Err(ExecutorError::Other(self.report(&self.profile.execute(&self.command, self.terminal))))
    }
}

pub fn start(folder: &RunFolder, plan: &Plan, control_socket: RawFd) -> Result<(Process, Rc<Profile>), Fault> {
    let (launch, cgroup) = (&plan.launch, Cgroup::of_run(folder.path()));
    let command = Some(command(plan)).filter(|command| !command.is_empty()).ok_or(Fault::NoCommand)?;
    disk::create_last_words(&folder.last_words_file()).map_err(node_fault("create the termination log"))?;
    // Before the shim's namespace is cut off from the node's, or no mount could propagate back.
    let trees = mounts::take(folder, launch)?.into();
    mount_rootfs(folder.path(), plan).map_err(node_fault("mount the container's files with overlayfs"))?;
    let profile = Rc::new(Profile::new(Path::new(ROOTFS), plan)?);
    let target = target_namespace(folder, launch)?;
    let target_path = target.as_ref().map(|it| PathBuf::from(format!("/proc/self/fd/{}", it.as_raw_fd())));
    let prepare = || {
        fs::write("config.json", config::build(folder.path(), launch, target_path).to_string())?;
        set_child_subreaper(Some(getpid()))?;
        UnixStream::pair()
    };
    let (reports, shim) = prepare().map_err(node_fault("prepare the container"))?;
    cgroup.create_parents().map_err(node_fault("create the node's cgroup"))?;
    let launcher = Launcher {
        control_socket,
        shim: Rc::new(shim),
        profile: profile.clone(),
        trees,
        image_volumes: image_volumes(plan),
        command,
        terminal: launch.terminal,
        read_only_root: launch.security.read_only_root,
    };
    let explain = |error: &(dyn Error + 'static)| {
        reports.set_nonblocking(true).ok();
        let killed = || cgroup.has_killed_for_memory().then_some(Fault::MemoryLimitAtStart);
        reported(&reports).or_else(killed).unwrap_or_else(|| Fault::StartFailed(describe(error)))
    };
    let builder = ContainerBuilder::new("state".into(), SyscallType::default()).with_executor(launcher);
    let builder = builder.with_root_path(folder.path()).map_err(|error| explain(&error))?;
    let mut container = builder.as_init(folder.path()).with_systemd(false).build().map_err(|error| explain(&error))?;

    let pid = container.pid().and_then(|pid| Pid::from_raw(pid.as_raw()));
    let ends = wire::receive(&reports).ok().and_then(|(_, descriptors)| Ends::of(descriptors));
    let (pid, ends) = pid.zip(ends).ok_or_else(|| explain(&io::Error::other("it has no process")))?;
    profile.adjust_oom_score(pid.as_raw_pid());
    limit(&PodFolder::around(folder.path()), &cgroup, launch)?;
    container.start().map_err(|error| explain(&error))?;
    reported(&reports).map_or(Ok((Process { pid, ends }, profile)), Err)
}

fn reported(mut reports: &UnixStream) -> Option<Fault> {
    let mut text = Vec::new();
    reports.read_to_end(&mut text).ok();
    serde_json::from_slice(&text).ok()
}

/// A command replaces both the image's entrypoint and its arguments.
fn command(Plan { launch, image, .. }: &Plan) -> Vec<String> {
    let of_image = |words: &Option<Vec<String>>| words.clone().unwrap_or_default();
    // `ENTRYPOINT [""]` is how a Dockerfile drops that of its base image.
    let entrypoint = Some(of_image(&image.defaults.entrypoint)).filter(|words| *words != [""]).unwrap_or_default();
    match (launch.command.is_empty(), launch.args.is_empty()) {
        (false, _) => [launch.command.clone(), launch.args.clone()].concat(),
        (true, false) => [entrypoint, launch.args.clone()].concat(),
        (true, true) => [entrypoint, of_image(&image.defaults.cmd)].concat(),
    }
}

/// The folders that the image names with `VOLUME`, apart from those that the pod's own volumes cover.
fn image_volumes(Plan { launch, image, .. }: &Plan) -> Vec<PathBuf> {
    let root = Path::new("/");
    let is_covered = |path: &PathBuf| launch.mounts.iter().any(|mount| path.starts_with(root.join(&mount.target)));
    let named = image.defaults.volumes.iter().flat_map(|volumes| volumes.keys()).map(|path| root.join(path));
    named.filter(|path| path != root && !is_covered(path)).collect()
}

fn target_namespace(folder: &RunFolder, launch: &Launch) -> Result<Option<OwnedFd>, Fault> {
    let Some(target) = &launch.target else { return Ok(None) };
    let absent = || Fault::Config(format!("container {} is not running; change targetContainerName", target.name));
    folder.sibling(target).process_namespace().map(Some).ok_or_else(absent)
}

/// Limits are set after the set-up, and before any of the image's code runs. Were they set earlier, the kernel could
/// kill the set-up itself, and all that would show is a broken pipe.
fn limit(pod: &PodFolder, cgroup: &Cgroup, launch: &Launch) -> Result<(), Fault> {
    let fault = |error: io::Error, too_low| match error.kind() {
        io::ErrorKind::ResourceBusy => too_low,
        _ => node_fault("set the limits")(error),
    };
    cgroup
        .limit(launch.resources)
        .and_then(|()| cgroup.die_together())
        .map_err(|error| fault(error, Fault::MemoryLimitAtStart))?;
    let too_low = Fault::StartFailed("the pod's memory limit is too low; raise spec.resources.limits.memory".into());
    pod.bounds().map_or(Ok(()), |bounds| Cgroup::of_pod(pod).limit(bounds)).map_err(|error| fault(error, too_low))
}

/// In a mount namespace of the shim's own, so that the mount ends with it.
fn mount_rootfs(folder: &Path, plan: &Plan) -> io::Result<()> {
    unshare(CloneFlags::CLONE_NEWNS)?;
    mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?;
    std::env::set_current_dir(folder)?;
    ["lower", "upper", "work", ROOTFS].into_iter().try_for_each(fs::create_dir)?;
    // Short relative names keep the options within a page, whatever the data folder is called.
    let lower: Vec<_> = (0..plan.layers.len()).map(|index| format!("lower/{index}")).collect();
    plan.layers.iter().zip(&lower).try_for_each(|(layer, link)| std::os::unix::fs::symlink(layer, link))?;
    let flags = if plan.launch.security.privileged { MountFlags::empty() } else { MountFlags::NODEV };
    let attempt = |extra: &str| {
        let options =
            std::ffi::CString::new(format!("lowerdir={},upperdir=upper,workdir=work{extra}", lower.join(":")));
        mount("overlay", ROOTFS, "overlay", flags, options.map_err(|_| Errno::INVAL)?.as_c_str())
    };
    // Without `volatile` (Linux 5.10), unmounting syncs the whole disk, for files that are never read again.
    attempt(",volatile").or_else(|_| attempt("")).map_err(|error| match error {
        Errno::INVAL => io::Error::other("the data folder's file system cannot hold one; choose another --data-dir"),
        other => other.into(),
    })
}

/// The innermost cause, which is the one that says something.
fn describe(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source()).last().map(ToString::to_string).unwrap_or_default()
}

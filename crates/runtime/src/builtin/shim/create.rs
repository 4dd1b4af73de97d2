//! From a plan to a running process.

use std::error::Error;
use std::fs::{self, File};
use std::io::{self, PipeReader};
use std::os::fd::RawFd;
use std::path::Path;

use berth_lifecycle::Fault;
use libcontainer::container::builder::ContainerBuilder;
use libcontainer::oci_spec::runtime::Spec;
use libcontainer::syscall::syscall::SyscallType;
use libcontainer::workload::default::DefaultExecutor;
use libcontainer::workload::{Executor, ExecutorError, ExecutorValidationError};
use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::{SigHandler, Signal};
use rustix::fs::{Mode, OFlags, ResolveFlags, mkdirat, openat2};
use rustix::io::Errno;
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_change};
use rustix::process::{Pid, Uid, getpid, set_child_subreaper};

use super::{account, config};
use crate::builtin::cgroup::Cgroup;
use crate::builtin::run_folder::{Plan, RunFolder};

pub const ROOTFS: &str = "rootfs";

pub struct Process {
    pub pid: Pid,
    pub stop_signal: Signal,
    pub stdout: PipeReader,
    pub stderr: PipeReader,
}

fn node_fault(action: &str) -> impl Fn(io::Error) -> Fault {
    move |error| Fault::Node(format!("cannot {action}: {error}"))
}

/// Runs in the container's first process, which is a fork of the shim until it is told to start.
#[derive(Clone)]
struct Launcher {
    control_socket: RawFd,
}

impl Executor for Launcher {
    /// Drops this copy of the control socket first, or a shim that has gone would seem to be listening still.
    fn validate(&self, spec: &Spec) -> Result<(), ExecutorValidationError> {
        nix::unistd::close(self.control_socket).ok();
        DefaultExecutor {}.validate(spec)
    }

    fn exec(&self, spec: &Spec) -> Result<(), ExecutorError> {
        DefaultExecutor {}.exec(spec)
    }
}

pub fn start(folder: &RunFolder, plan: &Plan, control_socket: RawFd) -> Result<Process, Fault> {
    mount_rootfs(folder.path(), plan).map_err(node_fault("mount the container's files with overlayfs"))?;
    let working_dir = config::working_dir(plan);
    create_in_rootfs(&working_dir)
        .map_err(|error| Fault::Config(format!("workingDir {working_dir:?} cannot be created: {error}")))?;
    let account = account::resolve(Path::new(ROOTFS), plan)?;
    let (config, program) = config::build(folder.path(), plan, &account)?;
    let prepare = || {
        fs::write("config.json", config.to_string())?;
        set_child_subreaper(Some(getpid()))?;
        let pipes = [io::pipe()?, io::pipe()?];
        // So that a user other than root can open /dev/stdout.
        pipes.iter().try_for_each(|(_, writer)| rustix::fs::fchown(writer, Some(Uid::from_raw(account.user)), None))?;
        Ok((File::open("/dev/null")?, pipes))
    };
    let (stdin, [(stdout, stdout_writer), (stderr, stderr_writer)]) =
        prepare().map_err(node_fault("prepare the container"))?;

    handle_signals(SigHandler::SigDfl);
    let builder = ContainerBuilder::new("state".into(), SyscallType::default()).with_stdin(stdin);
    let builder = builder.with_executor(Launcher { control_socket });
    let builder = builder.with_stdout(stdout_writer).with_stderr(stderr_writer).with_root_path(folder.path());
    let built = builder.and_then(|builder| builder.as_init(folder.path()).with_systemd(false).build());
    handle_signals(SigHandler::SigIgn);
    let mut container = built.map_err(|error| setup_fault(&error, program))?;

    // The limit is set only now, before any of the image's code runs. Were it set earlier, the kernel could kill the
    // set-up itself, and all that would show is a broken pipe.
    let cgroup = Cgroup::of_run(folder.path());
    match plan.launch.resources.memory_limit_bytes.map(|bytes| cgroup.limit_memory(bytes)) {
        Some(Err(error)) if error.kind() == io::ErrorKind::ResourceBusy => return Err(Fault::MemoryLimitAtStart),
        Some(Err(error)) => return Err(node_fault("set the memory limit")(error)),
        _ => {}
    }
    match (container.start(), container.pid().and_then(|pid| Pid::from_raw(pid.as_raw()))) {
        (Ok(()), Some(pid)) => Ok(Process { pid, stop_signal: stop_signal(plan), stdout, stderr }),
        _ if cgroup.has_killed_for_memory() => Err(Fault::MemoryLimitAtStart),
        (outcome, _) => {
            Err(Fault::StartFailed(outcome.err().map_or("it has no process".into(), |error| describe(&error))))
        }
    }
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
    let attempt = |extra: &str| {
        let options =
            std::ffi::CString::new(format!("lowerdir={},upperdir=upper,workdir=work{extra}", lower.join(":")));
        mount("overlay", ROOTFS, "overlay", MountFlags::NODEV, options.map_err(|_| Errno::INVAL)?.as_c_str())
    };
    // Without `volatile` (Linux 5.10), unmounting syncs the whole disk, for files that are never read again.
    attempt(",volatile").or_else(|_| attempt("")).map_err(|error| match error {
        Errno::INVAL => io::Error::other("the data folder's file system cannot hold one; choose another --data-dir"),
        other => other.into(),
    })
}

/// Creates a folder and its parents. Links in the image cannot lead out of it.
fn create_in_rootfs(folder: &Path) -> io::Result<()> {
    let root = File::open(ROOTFS)?;
    let open = |path: &Path| {
        openat2(&root, path, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::IN_ROOT)
    };
    for path in folder.ancestors().collect::<Vec<_>>().into_iter().rev() {
        if let (Err(Errno::NOENT), Some(parent), Some(name)) = (open(path), path.parent(), path.file_name()) {
            mkdirat(open(parent)?, name, Mode::from_raw_mode(0o755))?;
        }
    }
    Ok(open(folder).map(drop)?)
}

/// Ignored signals are inherited, so the container is created with none. The shim itself must outlast them all.
#[expect(unsafe_code, reason = "there is no safe way to set a signal's disposition")]
fn handle_signals(handler: SigHandler) {
    for signal in [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGPIPE, Signal::SIGTERM] {
        // SAFETY: callers pass only the default or the ignoring disposition, so no code ever runs in a handler.
        unsafe { nix::sys::signal::signal(signal, handler) }.ok();
    }
}

fn stop_signal(plan: &Plan) -> Signal {
    let name = plan.image.defaults.stop_signal.as_deref().unwrap_or_default();
    let by_name = format!("SIG{}", name.trim_start_matches("SIG")).parse().ok();
    by_name.or_else(|| Signal::try_from(name.parse::<i32>().ok()?).ok()).unwrap_or(Signal::SIGTERM)
}

/// The innermost cause, which is the one that says something.
fn describe(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source()).last().map(ToString::to_string).unwrap_or_default()
}

fn setup_fault(error: &(dyn Error + 'static), program: String) -> Fault {
    // The cause crosses a process boundary as text.
    let text = format!("{error:?}");
    if text.contains("not found in $PATH") || text.contains("does not have correct permissions") {
        Fault::CommandNotRunnable(program)
    } else {
        Fault::StartFailed(describe(error))
    }
}

//! What every process of a container has in common: its first one, and those of exec.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use berth_api::architecture;
use berth_lifecycle::{Fault, Terminal, User};
use nix::errno::Errno;
use nix::sys::signal::SigSet;
use rustix::thread::CapabilitySet;

use super::account::{self, Account};
use super::{IGNORED, capabilities, ignore, mounts, seccomp, stdio};
use crate::builtin::run_folder::Plan;

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub struct Profile {
    account: Account,
    environment: BTreeMap<String, String>,
    pub working_dir: PathBuf,
    capabilities: CapabilitySet,
    no_new_privileges: bool,
    filters_system_calls: bool,
    oom_score_adjustment: i32,
}

fn failed_to<E: std::fmt::Display>(action: &str) -> impl Fn(E) -> Fault {
    move |error| Fault::StartFailed(format!("cannot {action}: {error}"))
}

impl Profile {
    pub fn new(rootfs: &Path, plan: &Plan) -> Result<Self, Fault> {
        let (Plan { launch, image, .. }, account) = (plan, account::resolve(rootfs, plan)?);
        let mut variables = BTreeMap::from([("PATH", DEFAULT_PATH), ("HOME", &account.home)]);
        variables.extend(image.defaults.env.iter().flatten().filter_map(|entry| entry.split_once('=')));
        variables.extend(launch.environment.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        if let Some((name, _)) = variables.iter().find(|(name, value)| name.contains('\0') || value.contains('\0')) {
            return Err(Fault::Config(format!("the variable {name} holds a NUL byte; change the container's env")));
        }
        let working_dirs = [&launch.working_dir, &image.defaults.working_dir].into_iter().flatten();
        Ok(Self {
            environment: variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
            account,
            working_dir: Path::new("/").join(working_dirs.map(String::as_str).find(|it| !it.is_empty()).unwrap_or("")),
            capabilities: capabilities::granted(&launch.security)?,
            no_new_privileges: launch.security.no_new_privileges,
            filters_system_calls: launch.security.filters_system_calls && !launch.security.privileged,
            oom_score_adjustment: launch.oom_score_adjustment,
        })
    }

    pub fn user(&self) -> User {
        User { uid: self.account.user, gid: self.account.group, supplemental_groups: self.account.groups.clone() }
    }

    /// `process` is a name in `/proc`. Going below the shim's own score needs CAP_SYS_RESOURCE, and otherwise stays there.
    pub fn adjust_oom_score(&self, process: impl std::fmt::Display) {
        std::fs::write(format!("/proc/{process}/oom_score_adj"), self.oom_score_adjustment.to_string()).ok();
    }

    /// Confines this process, which leads a session inside the container. The far ends of its streams go to `keeper`.
    pub fn adopt(&self, terminal: Terminal, keeper: &UnixStream) -> Result<(), Fault> {
        ignore(&IGNORED, false);
        // berth's allocator switches huge pages off to stay small, and a child inherits that.
        rustix::thread::disable_transparent_huge_pages(false).ok();
        SigSet::empty().thread_set_mask().map_err(failed_to("unblock signals"))?;
        mounts::open(&self.working_dir)
            .and_then(rustix::process::fchdir)
            .map_err(failed_to(&format!("enter the workingDir {:?}", self.working_dir)))?;
        stdio::open(terminal, self.account.user, keeper).map_err(failed_to("open the standard streams"))?;
        // While the process still has CAP_SYS_ADMIN, a filter does not need no-new-privileges.
        if self.filters_system_calls {
            seccomp::install(self.capabilities).map_err(failed_to("filter system calls"))?;
        }
        if self.no_new_privileges {
            rustix::thread::set_no_new_privs(true).map_err(failed_to("forbid privilege escalation"))?;
        }
        capabilities::step_down(&self.account, self.capabilities).map_err(failed_to("change user"))
    }

    /// Returns only if the program cannot be run.
    pub fn execute(&self, command: &[String], terminal: Terminal) -> Fault {
        let Some(program) = command.first() else { return Fault::NoCommand };
        let Ok(arguments) = command.iter().map(|word| CString::new(word.as_str())).collect::<Result<Vec<_>, _>>()
        else {
            return Fault::StartFailed("the command or its args hold a NUL byte".into());
        };
        let term = (terminal.tty && !self.environment.contains_key("TERM")).then(|| "TERM=xterm".to_owned());
        let variables = self.environment.iter().map(|(name, value)| format!("{name}={value}")).chain(term);
        let variables: Vec<_> = variables.flat_map(CString::new).collect();
        for path in self.places_of(program).iter().filter(|path| Path::new(path).is_file()) {
            let Ok(file) = CString::new(path.as_str()) else { continue };
            let Err(error) = nix::unistd::execve(&file, &arguments, &variables);
            let why = match error {
                Errno::EACCES => continue,
                Errno::ENOMEM => return Fault::MemoryLimitAtStart,
                Errno::ENOEXEC => {
                    format!("it is neither built for {} nor a script that starts with #!", architecture())
                }
                Errno::ENOENT => "its interpreter or dynamic loader is not in the image".into(),
                other => other.desc().into(),
            };
            return Fault::StartFailed(format!("cannot run {path:?}: {why}; change the image or the command"));
        }
        Fault::CommandNotRunnable(program.clone())
    }

    fn places_of(&self, program: &str) -> Vec<String> {
        let folders = self.environment.get("PATH").into_iter().flat_map(|path| path.split(':'));
        let in_folder = |folder: &str| Path::new(folder).join(program).to_string_lossy().into_owned();
        if program.contains('/') { vec![program.into()] } else { folders.map(in_folder).collect() }
    }
}

//! What berth does to cgroups itself, on v1 and v2. libcontainer creates those of containers.

mod controllers;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use berth_api::stable_hash;
use berth_lifecycle::Resources;
use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process};

use super::identity;
use super::sandbox::PodFolder;
use crate::Usage;
use crate::folders::{subfolders, unless_missing};

const MOUNT: &str = "/sys/fs/cgroup";
const REMOVAL_TRIES: u32 = 500;
const REMOVAL_PAUSE: Duration = Duration::from_millis(4);
pub const CPU_PERIOD_MICROS: i64 = 100_000;
const MAX_SHARES: i64 = 262_144;

/// A path below the top of each hierarchy.
pub struct Cgroup(PathBuf);

pub fn is_unified() -> bool {
    Path::new(MOUNT).join("cgroup.controllers").exists()
}

pub fn cpu_shares(resources: Resources) -> i64 {
    (resources.cpu_request_millis.saturating_mul(1024) / 1000).clamp(2, MAX_SHARES)
}

/// In each period.
pub fn cpu_quota_micros(resources: Resources) -> Option<i64> {
    resources.cpu_limit_millis.map(|millis| millis.saturating_mul(CPU_PERIOD_MICROS / 1000).clamp(1000, 1 << 40))
}

impl Cgroup {
    pub fn of_node(root: &Path) -> Self {
        Self(format!("berth-{:08x}", stable_hash(identity(root)) as u32).into())
    }

    /// It exists only for a pod that has bounds.
    pub fn of_pod(pod: &PodFolder) -> Self {
        let path = pod.path();
        Self(Self::of_node(path.parent().unwrap_or(path)).0.join(path.file_name().unwrap_or_default()))
    }

    pub fn of_reaper(pod: &PodFolder) -> Self {
        Self(Self::of_pod(pod).0.with_added_extension("reaper"))
    }

    /// `folder` is `ROOT/POD/RUN`.
    pub fn of_run(folder: &Path) -> Self {
        let (pod, run) = (PodFolder::around(folder), folder.file_name().unwrap_or_default());
        let Self(path) = Self::of_pod(&pod);
        Self(if pod.bounds().is_some() { path.join(run) } else { path.with_added_extension(run) })
    }

    /// On v2, a container that makes cgroups of its own has to leave its top one empty. This is where `pid` went.
    pub fn part_with(self, pid: Pid) -> Self {
        let listed = fs::read_to_string(format!("/proc/{}/cgroup", pid.as_raw_pid())).unwrap_or_default();
        let part = listed.lines().find_map(|line| line.strip_prefix("0::/")).map(PathBuf::from);
        part.filter(|part| is_unified() && part.starts_with(&self.0)).map_or(self, Self)
    }

    pub fn absolute(&self) -> PathBuf {
        Path::new("/").join(&self.0)
    }

    pub fn folder(&self, controller: &str) -> PathBuf {
        Path::new(MOUNT).join(if is_unified() { "" } else { controller }).join(&self.0)
    }

    /// Its place in each hierarchy, whether it exists there or not.
    fn folders(&self) -> Vec<PathBuf> {
        let hierarchies = if is_unified() { vec![MOUNT.into()] } else { subfolders(Path::new(MOUNT)) };
        hierarchies.iter().map(|hierarchy| hierarchy.join(&self.0)).collect()
    }

    /// The file's name starts with that of its controller.
    fn file(&self, name: &str) -> PathBuf {
        self.folder(name.split('.').next().unwrap_or(name)).join(name)
    }

    fn set(&self, name: &str, value: impl ToString) -> io::Result<()> {
        File::options().write(true).open(self.file(name))?.write_all(value.to_string().as_bytes())
    }

    /// The number after `key` and a blank, or with an empty key the file's only one.
    fn number(&self, name: &str, key: &str) -> Option<u64> {
        let text = fs::read_to_string(self.file(name)).ok()?;
        text.lines().find_map(|line| line.strip_prefix(key)?.trim_start().parse().ok())
    }

    /// Creates it in one hierarchy, which is enough to find its processes again.
    pub fn create_for_tracking(&self) -> io::Result<()> {
        fs::create_dir_all(self.folder("memory"))
    }

    /// On v2, libcontainer would fail if two shims did this at once, and would pass over a missing controller.
    pub fn create_parents(&self) -> io::Result<()> {
        if !is_unified() {
            return Ok(());
        }
        let mut folder = PathBuf::from(MOUNT);
        controllers::hand_down_from_top(&folder)?;
        for name in self.0.parent().into_iter().flatten() {
            folder.push(name);
            fs::create_dir_all(&folder)?;
            controllers::hand_down(&folder)?;
        }
        Ok(())
    }

    /// The files through which a process with one thread joins it, by writing `0`.
    pub fn doors(&self) -> io::Result<Vec<File>> {
        // Moving a thread spares v1 a lock across the machine, which takes milliseconds.
        let name = if is_unified() { "cgroup.procs" } else { "tasks" };
        let paths = self.folders().into_iter().map(|folder| folder.join(name)).filter(|path| path.exists());
        let doors = paths.map(|path| File::options().write(true).open(path)).collect::<io::Result<Vec<_>>>()?;
        if doors.is_empty() { Err(io::Error::other("its cgroup is gone")) } else { Ok(doors) }
    }

    /// Fails with `ResourceBusy` if more memory is in use already.
    pub fn limit(&self, resources: Resources) -> io::Result<()> {
        let (shares, quota, memory) =
            (cpu_shares(resources), cpu_quota_micros(resources), resources.memory_limit_bytes);
        if !is_unified() {
            // The limit with swap, where the kernel has one, may never be the lower of the two.
            let plain = || self.set("memory.limit_in_bytes", memory.unwrap_or(-1));
            let with_swap = || unless_missing(self.set("memory.memsw.limit_in_bytes", memory.unwrap_or(-1)));
            plain()
                .or_else(|error| with_swap().map_err(|_| error).and_then(|()| plain()))
                .and_then(|()| with_swap())?;
            self.set("cpu.shares", shares)?;
            return self.set("cpu.cfs_quota_us", quota.unwrap_or(-1));
        }
        // Here the kernel would kill rather than refuse.
        if memory.zip(self.usage()).is_some_and(|(limit, usage)| usage.memory_bytes > limit.unsigned_abs()) {
            return Err(io::ErrorKind::ResourceBusy.into());
        }
        let or_max = |number: Option<i64>| number.map_or("max".into(), |number| number.to_string());
        self.set("memory.max", or_max(memory))?;
        unless_missing(self.set("memory.swap.max", or_max(memory.map(|_| 0))))?;
        self.set("cpu.weight", 1 + (shares - 2) * 9999 / (MAX_SHARES - 2))?;
        self.set("cpu.max", format!("{} {CPU_PERIOD_MICROS}", or_max(quota)))
    }

    /// As under Kubernetes, a container does not limp on with one of its processes missing. v1 has no such setting.
    pub fn die_together(&self) -> io::Result<()> {
        if is_unified() { self.set("memory.oom.group", 1) } else { Ok(()) }
    }

    pub fn usage(&self) -> Option<Usage> {
        let (cpu_nanos, charged, idle) = if is_unified() {
            (self.number("cpu.stat", "usage_usec ")? * 1000, "memory.current", "inactive_file ")
        } else {
            (self.number("cpuacct.usage", "")?, "memory.usage_in_bytes", "total_inactive_file ")
        };
        let memory_bytes = self.number(charged, "")?.saturating_sub(self.number("memory.stat", idle)?);
        Some(Usage { cpu_nanos, memory_bytes })
    }

    pub fn has_killed_for_memory(&self) -> bool {
        self.number(if is_unified() { "memory.events" } else { "memory.oom_control" }, "oom_kill ") > Some(0)
    }

    pub fn kill_members(&self) {
        kill_members(&self.folder("memory"));
    }

    /// Kills whatever is still in it, and removes it from every hierarchy.
    pub fn destroy(&self) -> io::Result<()> {
        self.folders().iter().try_for_each(|folder| remove(folder))
    }
}

fn kill_members(folder: &Path) {
    let members = fs::read_to_string(folder.join("cgroup.procs")).unwrap_or_default();
    for pid in members.lines().filter_map(|line| Pid::from_raw(line.parse().ok()?)) {
        kill_process(pid, Signal::KILL).ok();
    }
}

fn remove(folder: &Path) -> io::Result<()> {
    for _ in 0..REMOVAL_TRIES {
        match rustix::fs::rmdir(folder) {
            Ok(()) | Err(Errno::NOENT | Errno::NODEV) => return Ok(()),
            Err(Errno::BUSY) => {}
            Err(error) => return Err(error.into()),
        }
        subfolders(folder).iter().try_for_each(|child| remove(child))?;
        kill_members(folder);
        std::thread::sleep(REMOVAL_PAUSE);
    }
    Err(io::Error::other(format!("{} still has processes that will not die", folder.display())))
}

//! The little that berth does to cgroups itself, on v1 and v2. libcontainer creates them.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use berth_api::stable_hash;
use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process};

use super::{identity, subfolders, unless_missing};

const MOUNT: &str = "/sys/fs/cgroup";
const REMOVAL_TRIES: u32 = 500;
const REMOVAL_PAUSE: Duration = Duration::from_millis(4);

/// A path below the top of each hierarchy.
pub struct Cgroup(PathBuf);

pub fn is_unified() -> bool {
    Path::new(MOUNT).join("cgroup.controllers").exists()
}

impl Cgroup {
    pub fn of_node(root: &Path) -> Self {
        Self(format!("berth-{:08x}", stable_hash(identity(root)) as u32).into())
    }

    /// `folder` is `ROOT/POD/RUN`.
    pub fn of_run(folder: &Path) -> Self {
        let pod = folder.parent().unwrap_or(folder);
        let [pod_name, run_name] = [pod, folder].map(|path| path.file_name().unwrap_or_default().to_string_lossy());
        Self(Self::of_node(pod.parent().unwrap_or(pod)).0.join(format!("{pod_name}.{run_name}")))
    }

    pub fn absolute(&self) -> PathBuf {
        Path::new("/").join(&self.0)
    }

    fn memory_file(&self, v1_name: &str, v2_name: &str) -> PathBuf {
        let (hierarchy, name) = if is_unified() { ("", v2_name) } else { ("memory", v1_name) };
        Path::new(MOUNT).join(hierarchy).join(&self.0).join(name)
    }

    /// On v1 this fails with `ResourceBusy` if more is in use already; on v2 the kernel kills instead.
    pub fn limit_memory(&self, bytes: i64) -> io::Result<()> {
        let set = |file: PathBuf, number: i64| {
            io::Write::write_all(&mut std::fs::File::options().write(true).open(file)?, number.to_string().as_bytes())
        };
        set(self.memory_file("memory.limit_in_bytes", "memory.max"), bytes)?;
        // No swap on top of the limit, where the kernel accounts for swap at all.
        unless_missing(set(
            self.memory_file("memory.memsw.limit_in_bytes", "memory.swap.max"),
            if is_unified() { 0 } else { bytes },
        ))
    }

    pub fn has_killed_for_memory(&self) -> bool {
        let counters =
            std::fs::read_to_string(self.memory_file("memory.oom_control", "memory.events")).unwrap_or_default();
        counters.lines().filter_map(|line| line.strip_prefix("oom_kill ")).any(|count| count != "0")
    }

    /// Kills whatever is still in it, and removes it from every hierarchy.
    pub fn destroy(&self) -> io::Result<()> {
        let hierarchies = if is_unified() { vec![MOUNT.into()] } else { subfolders(Path::new(MOUNT)) };
        hierarchies.iter().try_for_each(|hierarchy| remove(&hierarchy.join(&self.0)))
    }
}

fn remove(folder: &Path) -> io::Result<()> {
    for _ in 0..REMOVAL_TRIES {
        match rustix::fs::rmdir(folder) {
            Ok(()) | Err(Errno::NOENT) => return Ok(()),
            Err(Errno::BUSY) => {}
            Err(error) => return Err(error.into()),
        }
        subfolders(folder).iter().try_for_each(|child| remove(child))?;
        let members = std::fs::read_to_string(folder.join("cgroup.procs")).unwrap_or_default();
        for pid in members.lines().filter_map(|line| Pid::from_raw(line.parse().ok()?)) {
            kill_process(pid, Signal::KILL).ok();
        }
        std::thread::sleep(REMOVAL_PAUSE);
    }
    Err(io::Error::other(format!("{} still has processes that will not die", folder.display())))
}

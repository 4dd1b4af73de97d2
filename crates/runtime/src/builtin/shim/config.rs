//! The OCI configuration of a container's namespaces and kernel file systems. The rest is its `Profile` and its mounts.

use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use berth_lifecycle::{Launch, Processes};
use rustix::fs::{major, minor};
use serde_json::{Value, json};

use super::create::ROOTFS;
use crate::builtin::cgroup::{Cgroup, is_unified};
use crate::builtin::sandbox::{PROCESSES, PodFolder, own_namespaces};
use crate::builtin::{MASKED_PATHS, READ_ONLY_PATHS};

const CGROUPS: &str = "/sys/fs/cgroup";
/// Those of v1 that programs consult to size themselves.
const CONTROLLERS: [&str; 5] = ["cpu", "cpuacct", "cpuset", "memory", "pids"];
/// Those that a container runtime inside a privileged container needs too.
const MORE_CONTROLLERS: &str = "blkio devices freezer hugetlb net_cls net_prio perf_event";
/// The container has its own of these.
const OWN_DEVICES: [&str; 5] = ["console", "mqueue", "ptmx", "pts", "shm"];

fn words(text: &str) -> Vec<&str> {
    text.split_whitespace().collect()
}

/// `target` is the PID namespace of an ephemeral container's target.
pub fn build(folder: &Path, launch: &Launch, target: Option<PathBuf>) -> Value {
    let (pod, is_privileged) = (PodFolder::around(folder), launch.security.privileged);
    let joined = |name: &str, path| json!({"type": if name == "net" { "network" } else { name }, "path": path});
    let processes = match (target, launch.namespaces.processes) {
        (Some(path), _) => Some(joined("pid", path)),
        (None, Processes::Own) => Some(json!({"type": "pid"})),
        (None, Processes::Pod) => Some(joined("pid", pod.path().join(PROCESSES))),
        (None, Processes::Host) => None,
    };
    let shared = own_namespaces(launch.namespaces).map(|(name, _)| joined(name, pod.path().join(name)));
    let namespaces: Value = shared.chain(processes).chain(["mount", "cgroup"].map(|it| json!({"type": it}))).collect();
    let cgroup = Cgroup::of_run(folder);
    let unless_privileged = |paths| words(if is_privileged { "" } else { paths });
    json!({
        "ociVersion": "1.0.2",
        "root": {"path": ROOTFS},
        "process": {"args": [launch.id.name], "cwd": "/", "user": {"uid": 0, "gid": 0}},
        "mounts": kernel_mounts(&cgroup, is_privileged),
        "linux": {
            "namespaces": namespaces,
            "cgroupsPath": cgroup.absolute(),
            "resources": {"devices": [{"allow": is_privileged, "access": "rwm"}]},
            "devices": if is_privileged { devices_under(Path::new("/dev")) } else { Vec::new() },
            "maskedPaths": unless_privileged(MASKED_PATHS),
            "readonlyPaths": unless_privileged(READ_ONLY_PATHS),
        },
    })
}

fn kernel_mounts(cgroup: &Cgroup, is_privileged: bool) -> Value {
    let system = if is_privileged { "nosuid noexec nodev rw" } else { "nosuid noexec nodev ro" };
    let mounts = [
        ("/proc", "proc", "nosuid noexec nodev"),
        ("/dev", "tmpfs", "nosuid strictatime mode=755 size=65536k"),
        ("/dev/pts", "devpts", "nosuid noexec newinstance ptmxmode=0666 mode=0620 gid=5"),
        ("/dev/mqueue", "mqueue", "nosuid noexec nodev"),
        ("/sys", "sysfs", system),
        if is_unified() {
            (CGROUPS, "cgroup", system)
        } else {
            (CGROUPS, "tmpfs", "nosuid noexec nodev mode=755 size=4k")
        },
    ];
    let mount =
        |(at, kind, options)| json!({"destination": at, "type": kind, "source": kind, "options": words(options)});
    // libcontainer cannot mount v1's hierarchies for a process that joins a PID namespace.
    let controllers = CONTROLLERS.into_iter().chain(words(if is_privileged { MORE_CONTROLLERS } else { "" }));
    let controllers = controllers.filter(|name| Path::new(CGROUPS).join(name).join("tasks").exists());
    let bind = |name| {
        let (at, options) = (format!("{CGROUPS}/{name}"), [&["bind"], &words(system)[..]].concat());
        json!({"destination": at, "type": "bind", "source": cgroup.folder(name), "options": options})
    };
    mounts.into_iter().map(mount).chain(controllers.map(bind)).collect()
}

fn devices_under(folder: &Path) -> Vec<Value> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let entries = entries.filter(|entry| entry.file_name().to_str().is_some_and(|name| !OWN_DEVICES.contains(&name)));
    let describe = |(path, file): (PathBuf, std::fs::Metadata)| {
        let kind = match file.file_type() {
            kind if kind.is_dir() => return devices_under(&path),
            kind if kind.is_char_device() => "c",
            kind if kind.is_block_device() => "b",
            _ => return Vec::new(),
        };
        vec![json!({
            "path": path, "type": kind, "major": major(file.rdev()), "minor": minor(file.rdev()),
            "fileMode": file.mode() & 0o777, "uid": file.uid(), "gid": file.gid(),
        })]
    };
    entries.filter_map(|entry| Some((entry.path(), entry.metadata().ok()?))).flat_map(describe).collect()
}

//! The OCI runtime configuration of a container.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use berth_api::JsonExt;
use berth_lifecycle::{Fault, Launch, Security};
use rustix::thread::{CapabilitySet, capabilities};
use serde_json::{Value, json};

use super::account::Account;
use super::create::ROOTFS;
use crate::builtin::cgroup::{self, Cgroup};
use crate::builtin::run_folder::Plan;
use crate::builtin::sandbox::{ETC_FILES, NAMESPACES, SHARED_MEMORY};

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const CPU_PERIOD_MICROS: i64 = 100_000;

/// The usual set, less MKNOD: on cgroup v2 nothing here filters devices.
const DEFAULT_CAPABILITIES: &str = "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL NET_BIND_SERVICE NET_RAW SETFCAP \
                                    SETGID SETPCAP SETUID SYS_CHROOT";
const MASKED: &str = "/proc/acpi /proc/asound /proc/interrupts /proc/kcore /proc/keys /proc/latency_stats /proc/sched_debug \
                      /proc/scsi /proc/timer_list /proc/timer_stats /sys/devices/virtual/powercap /sys/firmware";
const READ_ONLY: &str = "/proc/bus /proc/fs /proc/irq /proc/sys /proc/sysrq-trigger";

fn words(text: &str) -> Vec<&str> {
    text.split_whitespace().collect()
}

/// Also returns the program that it runs.
pub fn build(folder: &Path, plan: &Plan, account: &Account) -> Result<(Value, String), Fault> {
    let (launch, pod) = (&plan.launch, folder.parent().unwrap_or(folder));
    let arguments = arguments(plan);
    let program = arguments.first().ok_or(Fault::NoCommand)?.clone();
    let bounding = capability_names(&launch.security)?;
    let shared =
        NAMESPACES.map(|name| json!({"type": if name == "net" { "network" } else { name }, "path": pod.join(name)}));
    let own = ["pid", "mount", "cgroup"].map(|name| json!({"type": name}));
    let config = json!({
        "ociVersion": "1.0.2",
        "root": {"path": ROOTFS, "readonly": launch.security.read_only_root},
        "process": {
            "args": arguments,
            "env": environment(plan, account),
            "cwd": working_dir(plan),
            "user": {"uid": account.user, "gid": account.group, "additionalGids": account.groups},
            "capabilities": {"bounding": bounding, "effective": bounding, "permitted": bounding, "inheritable": [], "ambient": []},
            "noNewPrivileges": launch.security.no_new_privileges,
            "oomScoreAdj": launch.oom_score_adjustment.max(lowest_oom_score_adjustment()),
        },
        "mounts": mounts(pod, launch.security.read_only_root),
        "linux": {
            "namespaces": ([shared, own].concat()),
            "cgroupsPath": Cgroup::of_run(folder).absolute(),
            "resources": resources(launch),
            "maskedPaths": words(MASKED),
            "readonlyPaths": words(READ_ONLY),
        },
    });
    Ok((config, program))
}

pub fn working_dir(plan: &Plan) -> PathBuf {
    let choices = [&plan.launch.working_dir, &plan.image.defaults.working_dir];
    Path::new("/").join(choices.into_iter().flatten().next().map_or("", String::as_str))
}

/// A command replaces both the image's entrypoint and its arguments.
fn arguments(Plan { launch, image, .. }: &Plan) -> Vec<String> {
    let of_image = |words: &Option<Vec<String>>| words.clone().unwrap_or_default();
    match (launch.command.is_empty(), launch.args.is_empty()) {
        (false, _) => [launch.command.clone(), launch.args.clone()].concat(),
        (true, false) => [of_image(&image.defaults.entrypoint), launch.args.clone()].concat(),
        (true, true) => [of_image(&image.defaults.entrypoint), of_image(&image.defaults.cmd)].concat(),
    }
}

fn environment(plan: &Plan, account: &Account) -> Vec<String> {
    let mut variables = BTreeMap::from([("PATH", DEFAULT_PATH), ("HOME", &account.home)]);
    variables.extend(plan.image.defaults.env.iter().flatten().filter_map(|entry| entry.split_once('=')));
    variables.extend(plan.launch.environment.iter().map(|(name, value)| (name.as_str(), value.as_str())));
    variables.iter().map(|(name, value)| format!("{name}={value}")).collect()
}

fn held_capabilities() -> CapabilitySet {
    capabilities(None).map_or(CapabilitySet::empty(), |sets| sets.permitted)
}

fn capability_names(security: &Security) -> Result<Vec<String>, Fault> {
    let plain = |names: &[String]| -> BTreeSet<_> {
        names.iter().map(|name| name.to_uppercase().trim_start_matches("CAP_").to_owned()).collect()
    };
    let (mut added, dropped) = (plain(&security.added_capabilities), plain(&security.dropped_capabilities));
    let held = held_capabilities().iter_names().map(|(name, _)| name.to_owned());
    let available: BTreeSet<_> = held.filter(|name| name != "MKNOD" || !cgroup::is_unified()).collect();
    let is_default = |name: &String| words(DEFAULT_CAPABILITIES).contains(&name.as_str());
    let wants_all = added.remove("ALL");
    if let Some(name) = added.difference(&available).next() {
        return Err(Fault::Config(format!(
            "this node cannot grant the capability {name}; change securityContext.capabilities.add"
        )));
    }
    let granted = available
        .into_iter()
        .filter(|name| added.contains(name) || (!dropped.contains("ALL") && (wants_all || is_default(name))));
    Ok(granted.filter(|name| !dropped.contains(name)).map(|name| format!("CAP_{name}")).collect())
}

/// Going below one's own score needs CAP_SYS_RESOURCE.
fn lowest_oom_score_adjustment() -> i32 {
    let own = std::fs::read_to_string("/proc/self/oom_score_adj").ok().and_then(|text| text.trim().parse().ok());
    if held_capabilities().contains(CapabilitySet::SYS_RESOURCE) { -1000 } else { own.unwrap_or(0) }
}

fn resources(launch: &Launch) -> Value {
    let mut cpu =
        json!({"shares": (launch.resources.cpu_request_millis.saturating_mul(1024) / 1000).clamp(2, 262_144)});
    if let Some(millis) = launch.resources.cpu_limit_millis {
        cpu.set("period", CPU_PERIOD_MICROS);
        cpu.set("quota", millis.saturating_mul(CPU_PERIOD_MICROS / 1000).clamp(1000, 1 << 40));
    }
    json!({"cpu": cpu, "devices": [{"allow": false, "access": "rwm"}]})
}

fn mounts(pod: &Path, read_only_root: bool) -> Vec<Value> {
    let kernel = [
        ("/proc", "proc", "nosuid noexec nodev"),
        ("/dev", "tmpfs", "nosuid strictatime mode=755 size=65536k"),
        ("/dev/pts", "devpts", "nosuid noexec newinstance ptmxmode=0666 mode=0620 gid=5"),
        ("/dev/mqueue", "mqueue", "nosuid noexec nodev"),
        ("/sys", "sysfs", "nosuid noexec nodev ro"),
        ("/sys/fs/cgroup", "cgroup", "nosuid noexec nodev relatime ro"),
    ];
    let mount = |(destination, kind, options)| json!({"destination": destination, "type": kind, "source": kind, "options": words(options)});
    let bind = |name: &str, folder: &str, read_only: bool| {
        let options = ["rbind", "rprivate", if read_only { "ro" } else { "rw" }];
        json!({"destination": format!("{folder}/{name}"), "type": "bind", "source": pod.join(name), "options": options})
    };
    let files = ETC_FILES.map(|name| bind(name, "/etc", read_only_root));
    kernel.map(mount).into_iter().chain(files).chain([bind(SHARED_MEMORY, "/dev", false)]).collect()
}

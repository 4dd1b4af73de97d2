//! What a machine is and has.

use std::net::{IpAddr, Ipv4Addr};
use std::path::{Path, PathBuf};

use berth_api::{ZONE_LABEL, check_subdomain};
use berth_lifecycle::{Gauge, Machine, Resolver, Thresholds};
use berth_view::SIMULATED_LABEL;
use serde_json::{Value, json};

/// The host name, in a form that can name a Node and be a label value.
pub fn host_name() -> String {
    let name = rustix::system::uname().nodename().to_string_lossy().to_lowercase().replace('_', "-");
    Some(name).filter(|name| name.len() <= 63 && check_subdomain(name).is_ok()).unwrap_or_else(|| "localhost".into())
}

/// The IPv4 addresses of its links, apart from loopback and berth's own.
pub fn host_addresses() -> Vec<IpAddr> {
    let links =
        nix::ifaddrs::getifaddrs().into_iter().flatten().filter(|link| !link.interface_name.starts_with("berth"));
    let addresses = links.filter_map(|link| Some(link.address?.as_sockaddr_in()?.ip()));
    addresses.filter(|address| !address.is_loopback()).map(IpAddr::V4).collect()
}

/// `disk` is a folder on the file system that holds the containers.
pub fn this_machine(name: &str, disk: &Path) -> Machine {
    let memory = rustix::system::sysinfo();
    Machine {
        name: name.into(),
        address: host_addresses().first().copied().unwrap_or(Ipv4Addr::LOCALHOST.into()),
        agent_port: None,
        resolver: resolver(&std::fs::read_to_string("/etc/resolv.conf").unwrap_or_default()),
        name_server: None,
        cpu_millis: std::thread::available_parallelism().map_or(1, usize::from) as i64 * 1000,
        memory_bytes: memory.totalram as i64 * i64::from(memory.mem_unit),
        storage_bytes: rustix::fs::statvfs(disk).map_or(0, |disk| (disk.f_blocks * disk.f_frsize) as i64),
        disk: disk.into(),
        thresholds: Thresholds::default(),
        allowed_sysctls: Vec::new(),
        labels: Vec::new(),
        system: system_info(),
        is_simulated: false,
    }
}

/// Machines are numbered from 1, and dealt to the zones in turn.
pub fn simulated_machine(number: u16, zones: u16) -> Machine {
    let [high, low] = number.to_be_bytes();
    let zone = number.saturating_sub(1) % zones.max(1) + 1;
    Machine {
        name: format!("sim-{number}").into(),
        // This range is reserved, so nothing that dials a simulated pod reaches a real host.
        address: Ipv4Addr::new(240, high, low, 1).into(),
        agent_port: None,
        resolver: Resolver::default(),
        name_server: None,
        cpu_millis: 32_000,
        memory_bytes: 128 << 30,
        storage_bytes: 1 << 40,
        disk: PathBuf::new(),
        thresholds: Thresholds::default(),
        allowed_sysctls: Vec::new(),
        labels: vec![(SIMULATED_LABEL.into(), "true".into()), (ZONE_LABEL.into(), format!("zone-{zone}"))],
        system: json!({
            "architecture": berth_api::architecture(),
            "operatingSystem": "linux",
            "kernelVersion": "simulated",
            "osImage": "simulated",
        }),
        is_simulated: true,
    }
}

fn system_info() -> Value {
    let read = |path| std::fs::read_to_string(path).unwrap_or_default().trim().to_owned();
    let release = read("/etc/os-release");
    json!({
        "architecture": berth_api::architecture(),
        "operatingSystem": "linux",
        "kernelVersion": rustix::system::uname().release().to_string_lossy(),
        "osImage": release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME=")).unwrap_or_default().trim_matches('"'),
        "machineID": read("/etc/machine-id"),
        "bootID": read("/proc/sys/kernel/random/boot_id"),
    })
}

/// Reads the text of a `resolv.conf`.
fn resolver(text: &str) -> Resolver {
    let mut resolver = Resolver::default();
    for line in text.lines() {
        let mut words = line.split(['#', ';']).next().unwrap_or_default().split_whitespace();
        match words.next() {
            Some("nameserver") => resolver.servers.extend(words.next().map(str::to_owned)),
            Some("search" | "domain") => {
                let domains = words.map(|domain| domain.trim_end_matches('.')).filter(|domain| !domain.is_empty());
                resolver.searches = domains.map(str::to_owned).collect();
            }
            Some("options") => resolver.options.extend(words.map(str::to_owned)),
            _ => {}
        }
    }
    resolver
}

pub(crate) struct Reading {
    pub available: u64,
    pub capacity: u64,
}

/// `None` if the machine does not say.
pub(crate) fn read(gauge: Gauge, machine: &Machine) -> Option<Reading> {
    let (text, disk) = (|path| std::fs::read_to_string(path).ok(), || rustix::fs::statvfs(&machine.disk).ok());
    let (available, capacity) = match gauge {
        Gauge::Memory => {
            let info = text("/proc/meminfo")?;
            let kibibytes: u64 = info.split_once("MemAvailable:")?.1.split_whitespace().next()?.parse().ok()?;
            (kibibytes << 10, machine.memory_bytes.unsigned_abs())
        }
        Gauge::Disk => disk().map(|disk| (disk.f_bavail * disk.f_frsize, disk.f_blocks * disk.f_frsize))?,
        Gauge::Inodes => disk().map(|disk| (disk.f_ffree, disk.f_files))?,
        Gauge::Processes => {
            let most: u64 = text("/proc/sys/kernel/pid_max")?.trim().parse().ok()?;
            (most.saturating_sub(text("/proc/loadavg")?.split(['/', ' ']).nth(4)?.parse().ok()?), most)
        }
    };
    Some(Reading { available, capacity })
}

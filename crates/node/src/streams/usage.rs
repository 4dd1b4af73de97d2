//! Reads the counters of the machine and its containers.

use berth_api::{ContainerSample, NodeUsage, Sample, Time};

use crate::Agent;

/// The unit of times in `/proc`, on every processor that berth runs on.
const TICK_NANOS: u64 = 10_000_000;
/// The columns of `/proc/stat` for user, nice, system, interrupt and soft interrupt time.
const BUSY_COLUMNS: [usize; 5] = [0, 1, 2, 5, 6];

pub async fn sample(agent: &Agent) -> NodeUsage {
    let mut containers = Vec::new();
    for run in agent.records.running() {
        let Some(usage) = agent.runtime.usage(&run.id).await else { continue };
        let sample = Sample { at: agent.clock.now(), cpu_nanos: usage.cpu_nanos, memory_bytes: usage.memory_bytes };
        containers.push(ContainerSample { pod: run.pod, name: run.id.name, started: Some(run.since), sample });
    }
    NodeUsage { machine: machine(agent.clock.now()), containers }
}

fn machine(at: Time) -> Option<Sample> {
    let (times, memory) = (std::fs::read_to_string("/proc/stat").ok()?, std::fs::read_to_string("/proc/meminfo").ok()?);
    let ticks: u64 = BUSY_COLUMNS.into_iter().filter_map(|column| number(&times, "cpu ", column)).sum();
    let [total, free, reclaimable] = ["MemTotal:", "MemFree:", "Inactive(file):"].map(|row| number(&memory, row, 0));
    Some(Sample { at, cpu_nanos: ticks * TICK_NANOS, memory_bytes: total?.saturating_sub(free? + reclaimable?) << 10 })
}

fn number(table: &str, row: &str, column: usize) -> Option<u64> {
    table.lines().find_map(|line| line.strip_prefix(row))?.split_whitespace().nth(column)?.parse().ok()
}

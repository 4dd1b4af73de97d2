//! How little a node may have left before it evicts pods.

use std::str::FromStr;

use berth_api::Quantity;

/// Something that a node can run out of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gauge {
    Memory,
    Disk,
    Inodes,
    Processes,
}

impl Gauge {
    const ALL: [Self; 4] = [Self::Memory, Self::Disk, Self::Inodes, Self::Processes];

    /// Its name in a threshold.
    pub fn signal(self) -> &'static str {
        match self {
            Self::Memory => "memory.available",
            Self::Disk => "nodefs.available",
            Self::Inodes => "nodefs.inodesFree",
            Self::Processes => "pid.available",
        }
    }

    pub fn resource(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Disk => "ephemeral-storage",
            Self::Inodes => "inodes",
            Self::Processes => "pids",
        }
    }

    /// The Node's condition that reports it.
    pub fn condition(self) -> &'static str {
        match self {
            Self::Memory => "MemoryPressure",
            Self::Disk | Self::Inodes => "DiskPressure",
            Self::Processes => "PIDPressure",
        }
    }
}

/// Each is the smaller of a percentage and an amount.
#[derive(Clone, Debug, PartialEq)]
pub struct Thresholds(Vec<(Gauge, f64, u64)>);

impl Default for Thresholds {
    /// A tenth of a large disk is still plenty, so the amount caps it.
    fn default() -> Self {
        Self(vec![(Gauge::Memory, 10.0, 100 << 20), (Gauge::Disk, 10.0, 1 << 30), (Gauge::Inodes, 5.0, 50_000)])
    }
}

impl Thresholds {
    pub fn gauges(&self) -> impl Iterator<Item = Gauge> {
        self.0.iter().map(|(gauge, ..)| *gauge)
    }

    /// How much of `capacity` must stay free.
    pub fn floor(&self, gauge: Gauge, capacity: u64) -> u64 {
        let own = self.0.iter().filter(|(known, ..)| *known == gauge);
        own.map(|(_, percent, amount)| ((capacity as f64 * percent / 100.0) as u64).min(*amount)).max().unwrap_or(0)
    }
}

/// Reads a list such as `memory.available<100Mi,nodefs.available<10%`, which may be empty.
impl FromStr for Thresholds {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.split(',').map(str::trim).filter(|it| !it.is_empty()).map(parse).collect::<Result<_, _>>().map(Self)
    }
}

fn parse(text: &str) -> Result<(Gauge, f64, u64), String> {
    let (signal, bound) =
        text.split_once('<').ok_or_else(|| format!("{text:?} must be like memory.available<100Mi"))?;
    let gauge = Gauge::ALL.into_iter().find(|gauge| gauge.signal() == signal);
    let gauge =
        gauge.ok_or_else(|| format!("{signal:?} must be one of {}", Gauge::ALL.map(Gauge::signal).join(", ")))?;
    let parsed = match bound.strip_suffix('%') {
        Some(percent) => percent.parse().ok().filter(|it| (0.0..=100.0).contains(it)).map(|it| (gauge, it, u64::MAX)),
        None => Quantity::of(&bound.into()).and_then(|it| it.units().try_into().ok()).map(|it| (gauge, 100.0, it)),
    };
    parsed.ok_or_else(|| format!("{bound:?} must be a quantity such as 100Mi, or a percentage"))
}

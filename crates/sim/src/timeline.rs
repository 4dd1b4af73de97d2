//! Everything that happened, in order.

use std::fmt;

use berth_api::resource::{BUDGETS, DEPLOYMENTS, JOBS, LEASES, NODES, PODS, REPLICA_SETS, STATEFUL_SETS};
use berth_api::{Change, JsonExt, Key, Object, Time, find_condition, stable_hash};

use crate::Fault;

/// The longest pause that one failure earns: a sandbox is tried again after two seconds.
const RETRY_MILLIS: i64 = 2000;

#[derive(Clone)]
pub struct Timeline {
    start: Time,
    entries: Vec<(Time, Entry)>,
}

#[derive(Clone)]
pub(crate) enum Entry {
    Change(Change),
    Fault { fault: Fault, subject: String, until: Time },
    Note(String),
}

impl Timeline {
    pub(crate) fn new(start: Time) -> Self {
        Self { start, entries: Vec::new() }
    }

    pub(crate) fn push(&mut self, time: Time, entry: Entry) {
        self.entries.push((time, entry));
    }

    pub fn changes(&self) -> impl Iterator<Item = (Time, &Change)> {
        self.entries.iter().filter_map(|(time, it)| if let Entry::Change(it) = it { Some((*time, it)) } else { None })
    }

    pub fn faults(&self) -> impl Iterator<Item = Fault> {
        self.entries.iter().filter_map(|(_, it)| if let Entry::Fault { fault, .. } = it { Some(*fault) } else { None })
    }

    /// When a change to the object first passed `test`.
    pub fn first(&self, key: &Key, test: impl Fn(&Change) -> bool) -> Option<Time> {
        self.changes().find(|(_, change)| change.object.key == *key && test(change)).map(|(time, _)| time)
    }

    /// How many milliseconds between two moments can be blamed on faults. Each counts twice, since pauses between
    /// retries double while it lasts, and brings one more retry.
    pub fn excuse_millis(&self, from: Time, to: Time) -> i64 {
        let cost = |(time, entry): &(Time, Entry)| match entry {
            Entry::Fault { until, .. } => Some(2 * (until.millis() - time.millis()) + RETRY_MILLIS)
                .filter(|cost| *time <= to && time.plus_millis(*cost) >= from),
            _ => None,
        };
        self.entries.iter().filter_map(cost).sum()
    }

    /// Covers every byte that was stored, and when.
    pub fn fingerprint(&self) -> u64 {
        self.changes().fold(0, |hash, (time, change)| {
            stable_hash([&hash.to_le_bytes()[..], &time.millis().to_le_bytes(), &change.object.json()].concat())
        })
    }
}

/// One line for each entry, in seconds from the start. Heartbeats are left out.
impl fmt::Display for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (time, entry) in &self.entries {
            let text = match entry {
                Entry::Change(change) if change.object.key.resource == LEASES => continue,
                Entry::Change(Change { object, previous, removed }) => {
                    let sign = match (removed, previous) {
                        (true, _) => '-',
                        (_, None) => '+',
                        _ => '~',
                    };
                    format!("{sign} {}{}{}", object.key, flag(object.is_deleting(), "deleting"), summary(object))
                }
                Entry::Fault { fault, subject, until } if until == time => format!("! {fault:?}: {subject}"),
                Entry::Fault { fault, subject, until } => {
                    format!("! {fault:?} for {:?}: {subject}", until.since(*time))
                }
                Entry::Note(text) => format!("# {text}"),
            };
            writeln!(f, "{:9.3} {text}", time.since(self.start).as_secs_f64())?;
        }
        Ok(())
    }
}

fn flag(holds: bool, word: &str) -> String {
    if holds { format!(" {word}") } else { String::new() }
}

fn summary(object: &Object) -> String {
    let value = object.value();
    let (spec, status) = (&value["spec"], &value["status"]);
    let ready = flag(find_condition(status, "Ready")["status"] == "True", "ready");
    match object.key.resource.as_str() {
        PODS => format!(" {} on {}{ready}", status["phase"].text(), spec["nodeName"].as_str().unwrap_or("no node")),
        NODES => spec["taints"]
            .items()
            .iter()
            .fold(ready, |text, taint| format!("{text} {}:{}", taint["key"].text(), taint["effect"].text())),
        JOBS => format!(
            " {} active, {} succeeded, {} failed",
            status["active"].int(),
            status["succeeded"].int(),
            status["failed"].int()
        ),
        DEPLOYMENTS | REPLICA_SETS | STATEFUL_SETS => {
            let counts = [&spec["replicas"], &status["replicas"], &status["availableReplicas"]].map(JsonExt::int);
            format!(" wants {}, has {}, {} available", counts[0], counts[1], counts[2])
        }
        BUDGETS => {
            format!(" allows {}, {} reserved", status["disruptionsAllowed"], status["disruptedPods"].entries().count())
        }
        _ => String::new(),
    }
}

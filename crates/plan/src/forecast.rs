//! The answer. Pods are named `namespace/name`, and workloads `Kind namespace/name`.

use std::collections::BTreeMap;

use serde::Serialize;
use smol_str::SmolStr;

/// Its events and moves are those of one run: the one that went worst.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Forecast {
    pub operation: String,
    pub verdict: Verdict,
    pub summary: String,
    /// Whose choices were followed.
    pub policy: &'static str,
    pub runs: usize,
    /// Of the runs that finish.
    pub duration: Option<Span>,
    pub events: Vec<Event>,
    pub moves: Vec<Move>,
    pub workloads: Vec<Impact>,
    pub blockers: Vec<Blocker>,
    pub stranded: Vec<Stranded>,
    pub already_pending: Vec<String>,
    pub lost_data: Vec<LostData>,
    pub staying: Vec<Staying>,
    pub depends_on: Vec<String>,
    pub unknowns: Vec<String>,
}

impl Forecast {
    /// Whether it finishes, and leaves no pod Pending that was not so before.
    pub fn is_clear(&self) -> bool {
        self.verdict == Verdict::Finishes && self.stranded.is_empty()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Verdict {
    Finishes,
    Depends,
    Blocks,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Span {
    pub best_seconds: u64,
    pub worst_seconds: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Event {
    pub seconds: f64,
    pub kind: EventKind,
    pub object: String,
    pub node: Option<SmolStr>,
    pub workload: Option<String>,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum EventKind {
    Cordoned,
    Uncordoned,
    NodeDown,
    Tainted,
    Applied,
    Evicted,
    Preempted,
    Deleted,
    Gone,
    Created,
    Scheduled,
    Unschedulable,
    Ready,
}

/// A pod that goes, a pod that comes, or both.
#[derive(Clone, Debug, Serialize)]
pub struct Move {
    pub pod: Option<String>,
    pub workload: Option<String>,
    pub from: Option<SmolStr>,
    pub replacement: Option<String>,
    pub to: Option<SmolStr>,
    /// Where else the workload's new pods went in other runs.
    pub alternatives: Vec<SmolStr>,
    pub fate: Fate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Fate {
    Ready,
    Unready,
    Pending,
    NotReplaced,
    Unknown,
}

/// `before`, `lowest` and `after` count ready pods. A spread counts those that are placed, by zone.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Impact {
    pub name: String,
    pub wanted: i64,
    pub before: i64,
    pub lowest: i64,
    pub after: i64,
    pub spread_before: BTreeMap<SmolStr, i64>,
    pub spread: BTreeMap<SmolStr, i64>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Blocker {
    pub object: String,
    pub node: Option<SmolStr>,
    pub reason: SmolStr,
    /// The budgets, finalizers or node behind the reason.
    pub by: Vec<SmolStr>,
    /// It follows the object's name.
    pub message: String,
    /// The same cause blocks in every run, if not always the same pod.
    pub certain: bool,
}

/// A replacement that is left without a node, or cannot even be made.
#[derive(Clone, Debug, Serialize)]
pub struct Stranded {
    pub pod: String,
    pub workload: Option<String>,
    pub message: String,
    /// Its workload has such a pod in every run.
    pub certain: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct LostData {
    pub pod: String,
    pub volume: SmolStr,
    pub kind: &'static str,
    pub node: SmolStr,
    pub message: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct Staying {
    pub pod: String,
    pub message: String,
}

//! Why something waits or fails, from a snapshot. `docs/why.md` gives the rules. No I/O.
//!
//! Each kind has a method of `Inquiry` that says what state an object is in, and either names a cause or follows
//! another object. The links that were followed become the chain of a `Finding`.

mod answer;
mod budget;
mod cause;
mod events;
mod fleet;
mod generic;
mod inquiry;
mod node;
mod placement;
mod pod;
mod quota;
mod refusal;
mod removal;
mod storage;
mod survey;
mod template;
#[cfg(test)]
mod tests;
mod text;
mod traffic;
mod words;
mod workload;

use std::sync::{Mutex, OnceLock};

use berth_api::Key;
use berth_api::resource::EVENTS;
use berth_snapshot::Snapshot;
use berth_view::{Delta, View};

pub use answer::{Answer, Finding, Fix, Group, Link, Problem, Reference, Survey, Verdict};
pub use cause::Cause;
use inquiry::Inquiry;
use placement::Bench;

/// Answers any number of questions about one snapshot.
pub struct Explainer {
    snapshot: Snapshot,
    view: View,
    deltas: Vec<Delta>,
    /// Most questions need no scheduler.
    bench: OnceLock<Mutex<Bench>>,
}

impl Explainer {
    pub fn new(snapshot: &Snapshot) -> Self {
        let objects = snapshot.objects.iter().filter(|object| object.key.resource != EVENTS).cloned().collect();
        let (view, deltas) = View::new(snapshot.kinds.clone(), 0, objects);
        Self { snapshot: snapshot.clone(), view, deltas, bench: OnceLock::new() }
    }

    /// `None` if the snapshot has no such object.
    pub fn why(&self, key: &Key) -> Option<Answer> {
        Inquiry::new(self).answer(key)
    }

    /// All that is wrong in one namespace, or in the whole cluster.
    pub fn survey(&self, namespace: Option<&str>) -> Survey {
        Inquiry::new(self).survey(namespace)
    }
}

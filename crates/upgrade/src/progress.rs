//! How far an upgrade has come, and the conditions that say so.

use berth_api::{Condition, JsonExt, Key, Time};
use serde_json::{Value, json};

use crate::history;

const MAX_NAMED_WAITS: usize = 3;
const MAX_LISTED: usize = 20;
const MAX_LINE_BYTES: usize = 1000;

#[derive(Default)]
pub struct Progress {
    pub done: usize,
    pub total: usize,
    pub waits: Vec<Awaited>,
    pub faults: Vec<(Fault, String)>,
}

pub struct Awaited {
    /// `None` if no object stands for it yet.
    pub key: Option<Key>,
    pub subject: String,
    pub state: String,
}

/// Its name is the reason of `Failing`.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    ReleaseUnavailable,
    ObjectRefused,
    ObjectFailed,
    ExecutableFailed,
    PoolDegraded,
    ManifestsNotApplied,
}

/// At most `most` of the items, and how many more there are.
pub fn listed(items: impl ExactSizeIterator<Item = String>, most: usize, separator: &str) -> String {
    let more = items.len().checked_sub(most).filter(|more| *more > 0).map(|more| format!("and {more} more"));
    items.take(most).map(|item| shortened(&item).to_owned()).chain(more).collect::<Vec<_>>().join(separator)
}

fn shortened(line: &str) -> &str {
    &line[..line.floor_char_boundary(MAX_LINE_BYTES)]
}

impl Progress {
    pub fn wait(&mut self, key: Option<&Key>, subject: impl Into<String>, state: impl Into<String>) {
        self.waits.push(Awaited { key: key.cloned(), subject: subject.into(), state: state.into() });
    }

    pub fn show_in(&self, status: &mut Value, now: Time) {
        let version = history::completed_version(status).to_owned();
        Condition::new("Available", true, "", &format!("Done applying {version}")).set_in(status, now);

        let reason = self.faults.first().map(|(fault, _)| format!("{fault:?}")).unwrap_or_default();
        // Each list of faults has a limit of its own where it is long, and `--manifests` may show a hundred.
        let lines = listed(self.faults.iter().map(|(_, line)| line.clone()), 6 * MAX_LISTED, "\n");
        Condition::new("Failing", !self.faults.is_empty(), &reason, &lines).set_in(status, now);

        let is_under_way = history::is_under_way(status);
        let message = match is_under_way {
            true => format!("Working towards {}{}", status["desired"]["version"].text(), self.summary()),
            false => format!("Cluster version is {version}"),
        };
        Condition::new("Progressing", is_under_way, "", &message).set_in(status, now);

        let entry = |Awaited { key, state, .. }: &Awaited| {
            let Key { resource, namespace, name } = key.as_ref()?;
            Some(json!({"resource": resource, "namespace": namespace, "name": name, "message": shortened(state)}))
        };
        let entries: Vec<_> = self.waits.iter().filter_map(entry).take(MAX_LISTED).collect();
        status.set("waitingOn", Some(entries).filter(|entries| !entries.is_empty()));
    }

    fn summary(&self) -> String {
        let Self { done, total, waits, .. } = self;
        let percent = (done * 100).checked_div(*total).map(|percent| percent.min(99));
        let count = percent.map(|percent| format!(": {done} of {total} done ({percent}% complete)"));
        let named = waits.iter().map(|Awaited { subject, state, .. }| format!("{subject} ({state})"));
        let waiting = (!waits.is_empty()).then(|| format!(", waiting on {}", listed(named, MAX_NAMED_WAITS, ", ")));
        count.into_iter().chain(waiting).collect()
    }
}

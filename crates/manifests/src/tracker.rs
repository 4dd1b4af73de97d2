//! What has become of each object in a set of files.

use std::collections::BTreeMap;

use berth_api::manifest::{key_of, objects_in};
use berth_api::{JsonExt, Key};
use berth_registry::Registry;
use serde_json::Value;

use crate::apply::apply;

/// What admission looks up, and what defines other kinds, goes first.
const FIRST: [&str; 8] = [
    "Namespace",
    "CustomResourceDefinition",
    "ServiceAccount",
    "PriorityClass",
    "RuntimeClass",
    "StorageClass",
    "LimitRange",
    "ResourceQuota",
];
/// A webhook whose server is not up yet would refuse the rest.
const LAST: [&str; 2] = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];

/// By file name.
#[derive(Default)]
pub struct Tracker(BTreeMap<String, Vec<Entry>>);

struct Entry {
    /// The file, kind and name.
    subject: String,
    state: State,
}

enum State {
    Unreadable(String),
    Waiting { object: Value, why: String },
    Applied(Key),
}

impl Tracker {
    /// Takes in a file that is new or has been saved again. `Err` says why it cannot be read.
    pub fn load(&mut self, file: &str, content: Result<Vec<u8>, String>) {
        let entry = |object: Result<Value, String>| match object {
            Err(why) => Entry { subject: file.into(), state: State::Unreadable(why) },
            Ok(object) => {
                let (kind, name) = (object["kind"].as_str().unwrap_or("object"), object["metadata"]["name"].text());
                let subject = format!("{file}: {kind} {name}").trim_end().into();
                Entry { subject, state: State::Waiting { object, why: "it has not been tried yet".into() } }
            }
        };
        let objects = content.map_or_else(|why| vec![Err(why)], |bytes| objects_in(&bytes));
        self.0.insert(file.into(), objects.into_iter().map(entry).collect());
    }

    /// Its objects stay in the cluster.
    pub fn forget(&mut self, file: &str) {
        self.0.remove(file);
    }

    /// Tries what is not applied yet, again and again while that gets anywhere. Returns the warnings.
    pub async fn apply(&mut self, registry: &Registry) -> Vec<String> {
        let mut warnings = Vec::new();
        let mut taken: BTreeMap<_, _> = self.applied_entries().map(|(key, it)| (key.clone(), it.to_owned())).collect();
        let mut entries: Vec<_> = self.0.values_mut().flatten().collect();
        entries.sort_by_key(|entry| entry.state.rank());
        loop {
            let taken_before = taken.len();
            for Entry { subject, state } in &mut entries {
                let State::Waiting { object, why } = state else { continue };
                let outcome = match key_of(&registry.kinds(), object, "default") {
                    Ok(key) if taken.contains_key(&key) => Err(format!("it repeats {}", taken[&key])),
                    Ok(key) => apply(registry, key.clone(), object.clone()).await.map(|warnings| (key, warnings)),
                    Err(problem) => Err(problem),
                };
                match outcome {
                    Ok((key, own)) => {
                        warnings.extend(own.iter().map(|warning| format!("{subject}: {warning}")));
                        taken.insert(key.clone(), subject.clone());
                        *state = State::Applied(key);
                    }
                    Err(problem) => *why = problem,
                }
            }
            if taken.len() == taken_before {
                return warnings;
            }
        }
    }

    /// A line for each object that does not exist, and for each part of a file that cannot be read.
    pub fn problems(&self, registry: &Registry) -> Vec<String> {
        let problem = |Entry { subject, state }: &Entry| match state {
            State::Unreadable(why) | State::Waiting { why, .. } => Some(format!("{subject}: {why}")),
            // Whoever deleted it meant to, and a Job that came back would run for ever.
            State::Applied(key) if registry.store().get(key).is_none() => {
                Some(format!("{subject}: it has been deleted; touch the file to bring it back"))
            }
            State::Applied(_) => None,
        };
        self.0.values().flatten().filter_map(problem).collect()
    }

    pub fn applied(&self) -> impl Iterator<Item = &Key> {
        self.applied_entries().map(|(key, _)| key)
    }

    /// How many objects another `apply` would try.
    pub fn waiting(&self) -> usize {
        self.0.values().flatten().filter(|entry| matches!(entry.state, State::Waiting { .. })).count()
    }

    fn applied_entries(&self) -> impl Iterator<Item = (&Key, &str)> {
        self.0.values().flatten().filter_map(|entry| match &entry.state {
            State::Applied(key) => Some((key, entry.subject.as_str())),
            _ => None,
        })
    }
}

impl State {
    fn rank(&self) -> usize {
        let Self::Waiting { object, .. } = self else { return 0 };
        let kind = object["kind"].text();
        FIRST.iter().position(|first| *first == kind).unwrap_or(FIRST.len() + usize::from(LAST.contains(&kind)))
    }
}

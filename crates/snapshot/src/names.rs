//! Finds kinds and objects by the names that kubectl takes.

use std::sync::Arc;

use berth_api::{Key, Kind, Object};

use crate::Snapshot;

impl Snapshot {
    /// Takes a plural, singular, short name or kind, each with an optional `.GROUP` or `.VERSION.GROUP`.
    pub fn kind(&self, word: &str) -> Result<&Arc<Kind>, String> {
        let lower = word.to_lowercase();
        let (name, qualifier) = lower.split_once('.').unwrap_or((&lower, ""));
        let is_spelled_out =
            |kind: &Kind| kind.plural() == name || kind.singular == name || kind.kind.eq_ignore_ascii_case(name);
        let is_in_group = |kind: &Kind| {
            let versioned = qualifier.split_once('.').filter(|(version, _)| *version == kind.version());
            kind.group().starts_with(qualifier) || versioned.is_some_and(|(_, group)| group == kind.group())
        };
        let named = self.kinds.served().filter(|kind| {
            (is_spelled_out(kind) || kind.short_names.iter().any(|short| short == name)) && is_in_group(kind)
        });
        // The machine kinds come with berth, and must not hide another project's kinds of the same name.
        let rank = |kind: &&Arc<Kind>| {
            (
                kind.group() != qualifier,
                !is_spelled_out(kind),
                kind.custom.is_some(),
                self.all(&kind.storage).is_empty(),
            )
        };
        let stored = named.min_by_key(rank).and_then(|kind| self.kinds.by_resource(&kind.storage));
        stored.ok_or_else(|| format!("there is no kind {word:?}; `kubectl api-resources` lists them"))
    }

    /// The key of `KIND/NAME`, whether or not there is such an object.
    pub fn resolve(&self, reference: &str, namespace: &str) -> Result<Key, String> {
        let parts = reference.split_once('/').filter(|(kind, name)| !kind.is_empty() && !name.is_empty());
        let (kind, name) = parts.ok_or_else(|| format!("expected KIND/NAME, such as pod/web, not {reference:?}"))?;
        let kind = self.kind(kind)?;
        Ok(Key::new(kind.storage.clone(), if kind.namespaced { namespace } else { "" }, name))
    }

    pub fn find(&self, reference: &str, namespace: &str) -> Result<&Arc<Object>, String> {
        let key = self.resolve(reference, namespace)?;
        self.get(&key).ok_or_else(|| self.absence(&key))
    }

    fn absence(&self, key: &Key) -> String {
        let Key { resource, namespace, name } = key;
        let kind = self.kinds.by_resource(resource).map_or(resource, |kind| &kind.singular);
        let place = if namespace.is_empty() { String::new() } else { format!(" in namespace {namespace}") };
        let namesakes = self.all(resource).iter().filter(|object| object.key.name == *name);
        let flags: Vec<_> = namesakes.take(5).map(|object| format!("-n {}", object.key.namespace)).collect();
        let advice = if flags.is_empty() { String::new() } else { format!("; try {}", flags.join(" or ")) };
        if self.knows_in(resource, namespace) {
            format!("there is no {kind} {name:?}{place}{advice}")
        } else {
            format!("{kind} {name:?} is unknown: {resource}{place} were not captured{advice}")
        }
    }
}

//! Small pieces of sentences and commands.

use std::fmt::Display;
use std::time::Duration;

use berth_api::{JsonExt, Selector};
pub use berth_view::counted as count;
use serde_json::Value;

use crate::Reference;

const MAX_QUOTE_CHARS: usize = 400;
const MAX_LISTED: usize = 4;
const MEBIBYTE: i64 = 1 << 20;

/// One line of bounded length. The middle goes, because errors put their cause at the end.
pub fn clip(text: &str) -> String {
    let chars: Vec<_> = text.split_whitespace().collect::<Vec<_>>().join(" ").chars().collect();
    if chars.len() <= MAX_QUOTE_CHARS {
        return chars.into_iter().collect();
    }
    let (head, tail) = (&chars[..MAX_QUOTE_CHARS / 2], &chars[chars.len() - MAX_QUOTE_CHARS / 2..]);
    format!("{} ... {}", String::from_iter(head), String::from_iter(tail))
}

/// "a, b and c", or "a, b, c, d and 7 more".
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let mut shown: Vec<_> = items.by_ref().take(MAX_LISTED + 1).map(|item| item.to_string()).collect();
    if let Some((last, more @ 1..)) = shown.last_mut().zip(Some(items.count())) {
        *last = format!("{} more", more + 1);
    }
    match shown.split_last() {
        Some((last, [])) => last.clone(),
        Some((last, others)) => format!("{} and {last}", others.join(", ")),
        None => "none".into(),
    }
}

pub fn span(duration: Duration) -> String {
    match duration.as_secs() {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

pub fn is_in_bytes(resource: &str) -> bool {
    resource == "memory" || resource.ends_with("storage") || resource.starts_with("hugepages-")
}

/// One of the scheduler's `Amounts`, as a quantity that is no greater.
pub fn amount(resource: &str, amount: i64) -> String {
    match resource {
        "cpu" if amount % 1000 == 0 => (amount / 1000).to_string(),
        "cpu" => format!("{amount}m"),
        _ if !is_in_bytes(resource) || amount < MEBIBYTE => amount.to_string(),
        _ if amount / MEBIBYTE % 1024 == 0 => format!("{}Gi", amount >> 30),
        _ => format!("{}Mi", amount / MEBIBYTE),
    }
}

pub fn selector(selector: &Selector) -> String {
    if selector.0.is_empty() { "any labels".into() } else { selector.to_string() }
}

/// "Ready is False (Reason): message".
pub fn condition(condition: &Value) -> String {
    let [kind, status, reason, message] = ["type", "status", "reason", "message"].map(|field| condition[field].text());
    if kind.is_empty() {
        return String::new();
    }
    let reason = if reason.is_empty() { String::new() } else { format!(" ({reason})") };
    clip(&format!("{kind} is {status}{reason}{}{message}", if message.is_empty() { "" } else { ": " }))
}

/// The candidate that `wanted` may be a misspelling of.
pub fn closest<'a>(wanted: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let distances = candidates.into_iter().map(|candidate| (strsim::osa_distance(wanted, candidate), candidate));
    distances.filter(|(distance, _)| (1..=(wanted.len() / 3).min(3)).contains(distance)).min().map(|(_, it)| it)
}

/// The text between two marks, or from the first to the end.
pub fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    text.split_once(start)?.1.split(end).next()
}

pub fn mentions(text: &str, phrases: &[&str]) -> bool {
    let text = text.to_lowercase();
    phrases.iter().any(|phrase| text.contains(phrase))
}

/// Text from a cluster stays one word when a command is pasted into a shell.
pub fn quoted(word: impl Display) -> String {
    let word = word.to_string();
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:=,@".contains(c));
    if is_plain { word } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

pub fn kubectl_in(namespace: &str) -> String {
    if namespace.is_empty() { "kubectl".into() } else { format!("kubectl -n {}", quoted(namespace)) }
}

impl Reference {
    /// `kubectl -n NAMESPACE VERB KIND/NAME`.
    pub(crate) fn kubectl(&self, verb: &str) -> String {
        // Other groups may have a kind of the same name.
        let is_custom = self.resource.matches('.').count() > 1 && !self.resource.ends_with(".k8s.io");
        let kind = if is_custom { self.resource.to_string() } else { self.kind.to_lowercase() };
        format!("{} {verb} {}", kubectl_in(&self.namespace), quoted(format!("{kind}/{}", self.name)))
    }

    pub(crate) fn merge(&self, patch: Value) -> String {
        format!("{} --type=merge -p {}", self.kubectl("patch"), quoted(patch))
    }

    pub(crate) fn amend(&self, operations: Value) -> String {
        format!("{} --type=json -p {}", self.kubectl("patch"), quoted(operations))
    }
}

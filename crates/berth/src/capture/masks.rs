//! Takes the values of Secrets out of what programs print.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use berth_api::JsonExt;
use berth_api::resource::{EVENTS, PODS, SECRETS};
use parking_lot::Mutex;
use serde_json::Value;

/// Anything shorter turns up by chance, and a mask would give it away.
const SHORTEST_VALUE: usize = 6;
/// A file's short lines are its syntax.
const SHORTEST_LINE: usize = 16;
/// Helm keeps whole releases in Secrets.
const LARGEST_BYTES: usize = 32 << 10;
/// The Events that quote a command's output.
const QUOTING: [&str; 4] = ["Unhealthy", "ProbeWarning", "FailedPostStartHook", "FailedPreStopHook"];
pub const STATUS_LISTS: [&str; 3] = ["initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses"];

/// What stands in for each value. The longest comes first, since it may contain another.
type Substitutes = BTreeMap<(Reverse<usize>, String), String>;

/// By namespace, since a pod is given only the Secrets of its own.
#[derive(Clone, Default)]
pub struct Masks(Arc<Mutex<BTreeMap<String, Substitutes>>>);

impl Masks {
    /// Learns a Secret's values, and masks those that it knows in a pod or an Event.
    pub fn screen(&self, resource: &str, object: &mut Value) {
        let namespace = object["metadata"]["namespace"].text().to_owned();
        let mask = |report: &mut Value| {
            if let Some(Value::String(message)) = report.get_mut("message") {
                *message = self.apply(&namespace, std::mem::take(message));
            }
        };
        match resource {
            SECRETS => self.learn(&namespace, object),
            EVENTS if QUOTING.contains(&object["reason"].text()) => mask(object),
            PODS => {
                let Some(status) = object.get_mut("status") else { return };
                for list in STATUS_LISTS {
                    for container in status.items_in(list) {
                        container.pointer_mut("/state/terminated").into_iter().for_each(mask);
                        container.pointer_mut("/lastState/terminated").into_iter().for_each(mask);
                    }
                }
            }
            _ => {}
        }
    }

    fn learn(&self, namespace: &str, secret: &Value) {
        let mut all = self.0.lock();
        let known = all.entry(namespace.into()).or_default();
        for (key, encoded) in secret["data"].entries().filter(|(_, it)| it.text().len() <= LARGEST_BYTES) {
            let bytes = BASE64_STANDARD.decode(encoded.text()).unwrap_or_default();
            let plain = String::from_utf8_lossy(&bytes);
            let plain = plain.trim();
            // A service account's token comes with the name of its namespace.
            if plain.len() < SHORTEST_VALUE || plain == namespace {
                continue;
            }
            let lines = plain.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_LINE);
            for form in lines.chain([plain, encoded.text()]) {
                let substitute = format!("[{key} of Secret {}]", secret["metadata"]["name"].text());
                known.insert((Reverse(form.len()), form.into()), substitute);
            }
        }
    }

    pub fn apply(&self, namespace: &str, text: String) -> String {
        let all = self.0.lock();
        let found = all.get(namespace).into_iter().flatten().filter(|((_, form), _)| text.contains(form));
        // One pass, so that no substitute is masked in its turn.
        let mut spans: Vec<_> = found
            .flat_map(|((_, form), substitute)| {
                text.match_indices(form.as_str()).map(move |(start, form)| (start, start + form.len(), substitute))
            })
            .collect();
        spans.sort_by_key(|(start, ..)| *start);
        let (mut masked, mut done) = (String::new(), 0);
        for (start, end, substitute) in spans {
            if start >= done {
                masked.extend([&text[done..start], substitute]);
            }
            done = done.max(end);
        }
        masked + &text[done..]
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_a_program_prints_of_a_secret_is_masked() {
        let masks = Masks::default();
        let values = [("a", "hunter2\n"), ("b", "hunter2-more"), ("port", "80"), ("pem", "x:\n  0123456789abcdef\n")];
        let data: Value = values.into_iter().map(|(key, value)| (key, BASE64_STANDARD.encode(value))).collect();
        masks.screen(SECRETS, &mut json!({"metadata": {"name": "s", "namespace": "shop"}, "data": data}));
        assert_eq!(
            masks.apply("shop", "hunter2-more é hunter2 80 x: 0123456789abcdef aHVudGVyMgo=".into()),
            "[b of Secret s] é [a of Secret s] 80 x: [pem of Secret s] [a of Secret s]"
        );
        let status = json!({"containerStatuses": [{"lastState": {"terminated": {"message": "bad hunter2"}}}]});
        let mut object =
            json!({"metadata": {"namespace": "shop"}, "reason": "Unhealthy", "message": "hunter2", "status": status});
        [PODS, EVENTS].into_iter().for_each(|resource| masks.screen(resource, &mut object));
        assert!(!object.to_string().contains("hunter2"), "{object}");
    }
}

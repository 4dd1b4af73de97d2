//! A pod's own fields, as the text of files.

use berth_api::JsonExt;
use berth_lifecycle::{Machine, resource_value};
use serde_json::Value;

pub fn can_change(item: &Value) -> bool {
    !["metadata.name", "metadata.namespace", "metadata.uid"].contains(&item["fieldRef"]["fieldPath"].text())
}

pub fn text_of(item: &Value, pod: &Value, machine: &Machine) -> Option<String> {
    let Some(path) = item["fieldRef"]["fieldPath"].as_str() else {
        return resource_value(&pod["spec"], "", &item["resourceFieldRef"], machine);
    };
    let (metadata, path) = (&pod["metadata"], path.strip_prefix("metadata.")?);
    if let Some((map, key)) = path.strip_suffix("']").and_then(|path| path.split_once("['")) {
        return Some(metadata[map][key].text().into());
    }
    let line = |(key, value): (&String, &Value)| format!("{key}=\"{}\"", escaped(value.text()));
    Some(match path {
        "labels" | "annotations" => metadata[path].entries().map(line).collect::<Vec<_>>().join("\n"),
        _ => metadata[path].as_str()?.into(),
    })
}

/// As Go quotes strings, since that is what readers undo.
fn escaped(text: &str) -> String {
    let escape = |c: char| match "\x07\x08\t\n\x0b\x0c\r\"\\".find(c) {
        Some(index) => format!("\\{}", &"abtnvfr\"\\"[index..=index]),
        None if c.is_ascii_control() => format!("\\x{:02x}", u32::from(c)),
        None if c.is_control() || (c.is_whitespace() && c != ' ') => format!("\\u{:04x}", u32::from(c)),
        None => c.into(),
    };
    text.chars().map(escape).collect()
}

//! What must be right in a Machine's spec before a host is ordered, beyond its schema.

use std::collections::BTreeSet;

use berth_api::{JsonExt, check_label_key, check_label_value};
use serde_json::Value;

use super::link::is_managed;

pub fn check(spec: &Value, providers: &BTreeSet<String>) -> Result<(), String> {
    let (value, known) = (&spec["providerSpec"]["value"], Vec::from_iter(providers.iter().cloned()).join(", "));
    match &value["provider"] {
        Value::String(name) if providers.contains(name) => {}
        Value::Null => return Err(format!("spec.providerSpec.value.provider is missing; this server has {known}")),
        name => {
            return Err(format!(
                "spec.providerSpec.value.provider is {name}, which is unknown; this server has {known}"
            ));
        }
    }
    let checked = |field: &str, text: &Value, check: fn(&str) -> Result<(), &'static str>| {
        let outcome = if text.is_null() { Ok(()) } else { text.as_str().ok_or("must be a string").and_then(check) };
        outcome.map_err(|why| format!("spec.{field} has {text}: {why}"))
    };
    checked("providerSpec.value.zone", &value["zone"], check_label_value)?;
    for (key, value) in spec["metadata"]["labels"].entries() {
        checked("metadata.labels", &key.as_str().into(), check_label_key)?;
        checked("metadata.labels", value, check_label_value)?;
    }
    for (key, _) in spec["metadata"]["annotations"].entries() {
        checked("metadata.annotations", &key.to_lowercase().into(), check_label_key)?;
    }
    spec["taints"].items().iter().try_for_each(|taint| {
        if is_managed(taint) {
            return Err(format!("spec.taints has {}, which only the node controller sets", taint["key"]));
        }
        checked("taints", &taint["key"], check_label_key)?;
        checked("taints", &taint["value"], check_label_value)
    })
}

//! The machine and upgrade kinds. They behave as custom resources, whose definitions come with berth.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};
use smol_str::SmolStr;

use crate::codec::yaml;
use crate::{Draft, JsonExt, Object, resource};

/// By resource.
pub static DEFINITIONS: LazyLock<BTreeMap<SmolStr, Arc<Object>>> = LazyLock::new(|| {
    let outlines = yaml::documents(include_bytes!("shipped.yaml")).unwrap_or_default();
    let kinds = outlines.iter().flat_map(|outline| outline["kinds"].items());
    let drafts = kinds.filter_map(|kind| Draft::new(&resource::DEFINITIONS.into(), &definition(kind)).ok());
    drafts.map(|draft| (draft.key().name.clone(), Arc::new(draft.at(0)))).collect()
});

fn definition(outline: &Value) -> Value {
    let (group, version) = outline["apiVersion"].text().split_once('/').unwrap_or_default();
    let (kind, singular) = (outline["kind"].text(), outline["kind"].text().to_lowercase());
    let names = json!({
        "kind": kind, "listKind": format!("{kind}List"), "plural": format!("{singular}s"), "singular": singular,
        "shortNames": outline["shortNames"],
    });
    let column = |row: &Value| json!({"name": row[0], "type": row[1], "jsonPath": row[2], "priority": row[3].int()});
    let mut root = json!({"type": "object", "description": outline["description"], "properties": {}});
    root["properties"].set("spec", schema(&outline["spec"]));
    if outline["subresources"].get("status").is_some() {
        root["properties"].set("status", schema(&json!({"description": "What berth has seen and done."})));
    }
    json!({
        "metadata": {"name": format!("{singular}s.{group}")},
        "spec": {"group": group, "scope": outline["scope"], "names": names, "versions": [{
            "name": version, "served": true, "storage": true,
            "subresources": outline.get("subresources").unwrap_or(&json!({})),
            "additionalPrinterColumns": outline["columns"].items().iter().map(column).collect::<Value>(),
            "schema": {"openAPIV3Schema": root},
        }]},
        "status": {"acceptedNames": names, "conditions": [{"type": "Established", "status": "True"}]},
    })
}

/// Spells out the shorthand that `shipped.yaml` describes.
fn schema(short: &Value) -> Value {
    if let Some((type_name, description)) = short.as_str().map(|text| text.split_once(", ").unwrap_or((text, ""))) {
        let mut full = json!({"type": type_name});
        full.set("description", Some(description).filter(|text| !text.is_empty()));
        return schema(&full);
    }
    let mut full = short.clone();
    if let Some(items) = short.get("items") {
        full.set("type", "array");
        full.set("items", schema(items));
    }
    if let Some(fields) = short.get("properties") {
        full.set("properties", fields.entries().map(|(name, field)| (name, schema(field))).collect::<Value>());
    }
    if !short["x-kubernetes-int-or-string"].flag() {
        full.or_set("type", "object");
    }
    if full["type"] == "object" && short.get("additionalProperties").is_none() {
        full.set("x-kubernetes-preserve-unknown-fields", true);
    }
    full
}

//! Turns a manifest into the patch that also removes what its last applied version had and it lacks.

use berth_api::JsonExt;
use berth_api::schema::{Field, Message, Shape};
use serde_json::{Value, json};

/// Without a schema the result is a merge patch, in which lists are replaced whole.
pub fn add_removals(manifest: &mut Value, last: &Value, schema: Option<&'static Message>) {
    let Some(fields) = manifest.as_object_mut() else { return };
    for (name, value) in fields.iter_mut() {
        let field = schema.and_then(|schema| schema.field(name));
        let inner = field.and_then(|field| message_in(&field.shape));
        match (value, field.and_then(|field| field.merge_key)) {
            (Value::Array(items), Some(key)) => {
                for item in items.iter_mut() {
                    let earlier = last[name].items().iter().find(|earlier| earlier[key] == item[key]);
                    add_removals(item, earlier.unwrap_or(&Value::Null), inner);
                    retain_keys(item, field);
                }
                let dropped = last[name].items().iter().filter(|old| items.iter().all(|item| item[key] != old[key]));
                let dropped: Vec<_> = dropped.map(|old| json!({key: old[key], "$patch": "delete"})).collect();
                items.extend(dropped);
            }
            (value, _) => {
                add_removals(value, &last[name], inner);
                retain_keys(value, field);
            }
        }
    }
    // kubectl records the namespace and annotations even of a manifest that has none.
    for (name, old) in last.entries().filter(|(name, _)| *name != "namespace") {
        if old.as_object().is_none_or(|old| !old.is_empty()) {
            fields.entry(name).or_insert(Value::Null);
        }
    }
}

fn message_in(shape: &Shape) -> Option<&'static Message> {
    match shape {
        Shape::Message(id) => Some(id.get()),
        Shape::List(item) => message_in(item),
        _ => None,
    }
}

/// In a union, such as a volume's source, the members that the manifest does not name must go.
fn retain_keys(value: &mut Value, field: Option<&Field>) {
    let names: Vec<_> = value.entries().filter(|(_, it)| !it.is_null()).map(|(name, _)| name.clone()).collect();
    if field.is_some_and(|field| field.retains_keys) && !names.is_empty() {
        value.set("$retainKeys", names);
    }
}

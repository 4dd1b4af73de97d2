//! Strategic merge patch, with the directives that `kubectl apply` sends.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use crate::JsonExt;
use crate::schema::{Field, Message, Shape};

const ORDER: &str = "$setElementOrder/";
const DELETE: &str = "$deleteFromPrimitiveList/";

/// Merges an object into `target`. Without a schema, lists are replaced whole.
pub fn merge(target: &mut Value, patch: &Value, schema: Option<&'static Message>) -> Result<(), String> {
    let mut object = match (patch["$patch"].as_str(), target.take()) {
        (None | Some("merge"), Value::Object(object)) => object,
        (None | Some("merge" | "replace"), _) => Map::new(),
        (Some("delete"), _) => {
            *target = Map::new().into();
            return Ok(());
        }
        (Some(other), _) => return Err(format!("$patch must be merge, replace or delete, not {other:?}")),
    };
    if let Some(kept) = patch["$retainKeys"].as_array() {
        let kept: BTreeSet<_> = kept.iter().map(JsonExt::text).collect();
        let mut given = patch.entries().filter(|(key, value)| !key.starts_with('$') && !value.is_null());
        if let Some((name, _)) = given.find(|(name, _)| !kept.contains(name.as_str())) {
            return Err(format!("$retainKeys must list {name:?}, since the patch sets it"));
        }
        object.retain(|name, _| kept.contains(name.as_str()));
    }
    for (key, value) in patch.entries() {
        if let Some(name) = key.strip_prefix(DELETE) {
            let unwanted: BTreeSet<_> = value.items().iter().map(Value::to_string).collect();
            if let Some(Value::Array(items)) = object.get_mut(name) {
                items.retain(|item| !unwanted.contains(&item.to_string()));
            }
            continue;
        }
        let (name, value) = match key.strip_prefix(ORDER) {
            Some(name) if patch.get(name).is_none() && object.contains_key(name) => (name, &Value::Array(Vec::new())),
            Some(_) => continue,
            None if key == "$patch" || key == "$retainKeys" => continue,
            None => (key.as_str(), value),
        };
        let field = schema.and_then(|schema| schema.field(name));
        let merged = match (value, field) {
            (Value::Null, _) => {
                object.remove(name);
                Ok(())
            }
            (Value::Object(_), _) if value["$patch"] == "delete" && !object.contains_key(name) => Ok(()),
            (Value::Object(_), _) => {
                let inner = field
                    .filter(|field| matches!(field.shape, Shape::Message(_)))
                    .and_then(|field| field.shape.message());
                merge(object.entry(name).or_insert(Value::Null), value, inner)
            }
            (Value::Array(items), Some(field)) if field.merges => {
                let order = patch[format!("{ORDER}{name}")].as_array();
                merge_list(object.entry(name).or_insert(Value::Null), items, order, field)
            }
            _ if key != name => Ok(()),
            (Value::Array(items), _) => {
                object.insert(name.into(), items.iter().filter(|item| item.get("$patch").is_none()).cloned().collect());
                Ok(())
            }
            _ => {
                object.insert(name.into(), value.clone());
                Ok(())
            }
        };
        merged.map_err(|problem| format!("{name}: {problem}"))?;
    }
    *target = object.into();
    Ok(())
}

fn merge_list(target: &mut Value, patch: &[Value], order: Option<&Vec<Value>>, field: &Field) -> Result<(), String> {
    let identity = |item: &Value| field.merge_key.map_or(item, |key| &item[key]).to_string();
    let mut items = match target.take() {
        Value::Array(items) if !patch.iter().any(|item| item["$patch"] == "replace") => items,
        _ => Vec::new(),
    };
    let (directives, patch): (Vec<_>, Vec<_>) = patch.iter().partition(|item| item.get("$patch").is_some());
    directives.iter().try_for_each(|directive| check_directive(directive, field))?;
    let deleted: BTreeSet<_> = directives.into_iter().filter(|item| item["$patch"] == "delete").map(identity).collect();
    items.retain(|item| !deleted.contains(&identity(item)));

    let existing = items.len();
    let mut positions: BTreeMap<_, _> = items.iter().enumerate().rev().map(|(i, item)| (identity(item), i)).collect();
    for item in &patch {
        let position = *positions.entry(identity(item)).or_insert_with(|| {
            items.push(Value::Null);
            items.len() - 1
        });
        match field.merge_key {
            Some(key) if item.get(key).is_none() => return Err(format!("each item needs its merge key {key:?}")),
            Some(_) => merge(&mut items[position], item, field.shape.message())?,
            None => items[position] = (*item).clone(),
        }
    }

    let named = order.map_or(patch.clone(), |order| order.iter().collect());
    let ranks: BTreeMap<_, _> =
        named.into_iter().enumerate().rev().map(|(rank, item)| (identity(item), rank)).collect();
    if !ranks.is_empty() && patch.iter().any(|item| !ranks.contains_key(&identity(item))) {
        return Err("$setElementOrder must list each item of the patch".into());
    }
    *target = arrange(items, existing, |item| ranks.get(&identity(item)).copied()).into();
    Ok(())
}

fn check_directive(item: &Value, field: &Field) -> Result<(), String> {
    match (item["$patch"].text(), field.merge_key) {
        ("delete", Some(key)) if item.get(key).is_none() => Err(format!("each item needs its merge key {key:?}")),
        ("delete" | "replace", _) => Ok(()),
        _ => Err(format!("$patch in a list must be replace or delete, not {}", item["$patch"])),
    }
}

/// Items that the patch names take its order. The others stay ahead of the named items that they used to precede.
fn arrange(items: Vec<Value>, existing: usize, rank: impl Fn(&Value) -> Option<usize>) -> Vec<Value> {
    let (mut named, others): (Vec<_>, Vec<_>) =
        items.into_iter().enumerate().partition(|(_, item)| rank(item).is_some());
    named.sort_by_cached_key(|(_, item)| rank(item));
    let mut others = others.into_iter().peekable();
    let mut arranged = Vec::new();
    for (position, item) in named {
        while let Some((_, earlier)) = others.next_if(|(other, _)| position < existing && *other < position) {
            arranged.push(earlier);
        }
        arranged.push(item);
    }
    arranged.extend(others.map(|(_, item)| item));
    arranged
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn patched(patch: Value) -> Value {
        let containers = json!([{"name": "a", "image": "1"}, {"name": "b", "image": "1", "args": ["x"]}]);
        let mut pod = json!({"metadata": {"finalizers": ["f", "g"]}, "spec": {"containers": containers}});
        merge(&mut pod, &patch, crate::schema::of_kind("v1", "Pod")).unwrap();
        pod
    }

    #[test]
    fn keyed_lists_merge_and_others_are_replaced() {
        let pod = patched(json!({"spec": {"containers": [{"name": "b", "args": ["y"]}]}}));
        let expected = json!([{"name": "a", "image": "1"}, {"name": "b", "image": "1", "args": ["y"]}]);
        assert_eq!(pod["spec"]["containers"], expected);
    }

    #[test]
    fn directives_delete_order_and_replace() {
        let pod = patched(json!({
            "metadata": {"$deleteFromPrimitiveList/finalizers": ["f"]},
            "spec": {
                "$setElementOrder/containers": [{"name": "b"}, {"name": "c"}],
                "containers": [{"name": "c"}, {"name": "a", "$patch": "delete"}],
            },
        }));
        assert_eq!(pod["metadata"]["finalizers"], json!(["g"]));
        assert_eq!(pod["spec"]["containers"], json!([{"name": "b", "image": "1", "args": ["x"]}, {"name": "c"}]));
        let pod = patched(json!({"spec": {"containers": [{"$patch": "replace"}, {"name": "z"}]}}));
        assert_eq!(pod["spec"]["containers"], json!([{"name": "z"}]));
    }
}

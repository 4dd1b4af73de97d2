//! Small changes to an object: written in a case, or drawn from a seed.

use berth_api::JsonExt;
use fastrand::Rng;
use serde_json::{Value, json};

/// The keys of an edit that are not paths.
const OPTIONS: [&str; 6] = ["ignore", "known", "manager", "path", "query", "via"];

pub fn edited(mut object: Value, edits: &Value, under: &str) -> Value {
    for (path, value) in edits.entries().filter(|(path, _)| !OPTIONS.contains(&path.as_str())) {
        let path = path.strip_prefix('/').map_or(format!("{under}.{path}"), String::from).replace("\\.", "\0");
        let parts: Vec<_> = path.split('.').filter(|part| !part.is_empty()).map(|it| it.replace('\0', ".")).collect();
        set(&mut object, &parts, value);
    }
    object
}

fn set(target: &mut Value, path: &[String], value: &Value) {
    let Some((part, rest)) = path.split_first() else { return *target = value.clone() };
    let removes = rest.is_empty() && value.is_null();
    match part.parse::<usize>().ok().filter(|_| !target.is_object()) {
        Some(index) => {
            let mut items = target.items().to_vec();
            items.resize(items.len().max(index + 1), Value::Null);
            if removes {
                items.remove(index);
            } else {
                set(&mut items[index], rest, value);
            }
            *target = items.into();
        }
        None if removes => drop(target.unset(part)),
        None => set(&mut target[part], rest, value),
    }
}

/// An edit that drops one field of `object`, or gives it an odd value of the same type.
pub fn mutation(object: &Value, rng: &mut Rng) -> Value {
    let mut fields = Vec::new();
    collect("", object, &mut fields);
    fields.retain(|(path, _)| !["", "apiVersion", "kind", "metadata", "metadata.namespace"].contains(&path.as_str()));
    let (path, old) = rng.choice(fields).unwrap();
    let choices = match old {
        Value::String(text) => {
            json!([
                null,
                "",
                "Odd Value!",
                "a",
                "a.b",
                "-1",
                "0",
                "/a/../b",
                "150%",
                "x".repeat(70),
                text.to_uppercase()
            ])
        }
        Value::Number(_) => json!([null, -1, 0, 1, 2, 101, 70_000, i32::MAX]),
        Value::Bool(flag) => json!([null, !flag]),
        Value::Array(items) => json!([null, [], ([items.clone(), items.clone()].concat())]),
        _ => json!([null, {}]),
    };
    json!({format!("/{path}"): rng.choice(choices.items())})
}

fn collect<'a>(path: &str, value: &'a Value, fields: &mut Vec<(String, &'a Value)>) {
    fields.push((path.into(), value));
    let items = value.items().iter().enumerate().map(|(index, item)| (index.to_string(), item));
    for (part, child) in value.entries().map(|(key, entry)| (key.replace('.', "\\."), entry)).chain(items) {
        collect(&if path.is_empty() { part } else { format!("{path}.{part}") }, child, fields);
    }
}

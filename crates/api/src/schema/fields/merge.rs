//! What an apply does to the live object.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::typed::Step;
use super::{FieldSet, Type};

/// Lays `applied` over `live`.
pub fn merge(live: &mut Value, applied: &Value, typed: Type) {
    match (typed.parts(applied), &mut *live) {
        (Some(parts), Value::Object(fields)) if applied.is_object() => {
            for (step, part) in &parts {
                if let Step::Field(name) = step {
                    merge(fields.entry(*name).or_insert(Value::Null), part, typed.part(step));
                }
            }
        }
        (Some(parts), Value::Array(_)) if applied.is_array() => *live = merge_items(live, &parts, typed).into(),
        // Null says nothing about parts that others may own.
        (None, live) if applied.is_null() && typed.parts(live).is_some_and(|parts| !parts.is_empty()) => {}
        _ => *live = applied.clone(),
    }
}

/// Applied items take the applied order. The others stay ahead of the applied item that they used to precede.
fn merge_items(live: &Value, applied: &[(Step, &Value)], typed: Type) -> Vec<Value> {
    let live = typed.parts(live).unwrap_or_default();
    let positions: BTreeMap<_, _> = live.iter().enumerate().map(|(position, (step, _))| (step, position)).collect();
    let named: BTreeSet<_> = applied.iter().map(|(step, _)| step).collect();
    let mut others = live.iter().enumerate().filter(|(_, (step, _))| !named.contains(step)).peekable();
    let mut shared = applied.iter().filter_map(|(step, _)| positions.get(step).copied()).peekable();
    let (mut items, mut passed) = (Vec::new(), 0);
    for (step, part) in applied {
        passed = shared.peek().copied().filter(|next| *next >= passed).unwrap_or(live.len());
        while let Some((_, (_, other))) = others.next_if(|(position, _)| *position < passed) {
            items.push((*other).clone());
        }
        let mut item = positions.get(step).and_then(|_| shared.next()).map_or(Value::Null, |at| live[at].1.clone());
        merge(&mut item, part, typed.part(step));
        items.push(item);
    }
    items.extend(others.map(|(_, (_, other))| (*other).clone()));
    items
}

/// Removes from `object` what was applied `before` and is no longer `owned` by anybody.
pub fn prune(object: &mut Value, before: &FieldSet, owned: &FieldSet, typed: Type) {
    let nothing = FieldSet::default();
    let stays = |step: &Step, part: &mut Value| {
        let edge = step.to_string();
        let Some(before) = before.child(&edge) else { return true };
        // A declared field belongs to whoever owns anything in it. An item or an entry has owners of its own.
        let holds = |set: &FieldSet| set.member || set.has_children() && typed.declared(step).is_some();
        let owned = owned.child(&edge).unwrap_or(&nothing);
        prune(part, before, owned, typed.part(step));
        !holds(before) || holds(owned)
    };
    let Some(parts) = typed.parts(object) else { return };
    let edges: Vec<_> = parts.into_iter().map(|(step, _)| step.to_string()).collect();
    match object {
        Value::Object(fields) => fields.retain(|name, part| stays(&Step::Field(name), part)),
        Value::Array(items) => {
            let mut steps = edges.into_iter().map(Step::Item);
            items.retain_mut(|item| steps.next().is_none_or(|step| stays(&step, item)));
        }
        _ => {}
    }
}

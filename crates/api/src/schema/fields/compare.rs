//! Which fields a write touches.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::set::readable;
use super::typed::Step;
use super::{FieldSet, Type};
use crate::schema::conform::closest_field;

#[derive(Debug, Default)]
pub struct Changes {
    /// Added, or given another value.
    pub written: FieldSet,
    pub removed: FieldSet,
}

/// Null counts as absent. The cost follows what differs, not the size of the objects.
pub fn compare(old: &Value, new: &Value, typed: Type) -> Changes {
    let mut changes = Changes::default();
    if old == new {
        return changes;
    }
    let (before, after) = (typed.parts(old), typed.parts(new));
    changes.written.member = !new.is_null() && (before.is_none() || after.is_none());
    changes.removed.member = new.is_null();

    let mut pairs: BTreeMap<_, _> =
        before.into_iter().flatten().map(|(step, old)| (step, (old, &Value::Null))).collect();
    for (step, new) in after.into_iter().flatten() {
        pairs.entry(step).or_insert((&Value::Null, new)).1 = new;
    }
    for (step, (old_part, new_part)) in pairs.into_iter().filter(|(_, (old, new))| old != new) {
        let part = typed.part(&step);
        let mut below = compare(old_part, new_part, part);
        // A required list is there as soon as its parent is, so filling it does not add it.
        below.written.member &= old.is_null() || !matches!(part, Type::List(field, _) if field.required);
        changes.written.attach(&step, below.written);
        changes.removed.attach(&step, below.removed);
    }
    changes
}

/// The fields that whoever applies `object` has an opinion on. The error starts with the path of what is wrong.
pub fn applied(object: &Value, typed: Type) -> Result<FieldSet, String> {
    let mut set = FieldSet::default();
    let Some(parts) = typed.parts(object) else {
        set.member = true;
        return Ok(set);
    };
    let mut seen = BTreeSet::new();
    for (step, part) in parts {
        let name = || readable(&step.to_string());
        let declared = typed.declared(&step).is_some();
        match &step {
            Step::Field(field) if !declared && typed.is_closed() => {
                return Err(format!("{}: field not declared in schema{}", name(), hint(typed, field)));
            }
            Step::Item(edge) if edge == "k:{}" => {
                return Err(format!(": an item has none of the keys {:?}", typed.keys().unwrap_or_default()));
            }
            Step::Item(edge) if !seen.insert(edge.clone()) => {
                return Err(format!(": duplicate entries for key {}", name()));
            }
            _ => {}
        }
        let mut below = applied(part, typed.part(&step)).map_err(|problem| name() + &problem)?;
        below.member |= !declared || part.as_object().is_some_and(|fields| fields.is_empty());
        set.attach(&step, below);
    }
    Ok(set)
}

fn hint(typed: Type, field: &str) -> String {
    let Type::Message(message) = typed else { return String::new() };
    closest_field(message, field).map(|name| format!(" (did you mean {name:?}?)")).unwrap_or_default()
}

//! Lists, and lists taken as sets.

use std::cmp::Ordering;

use crate::custom::cel::Val::{self, Bool, Int, List};
use crate::custom::cel::evaluate::Machine;
use crate::custom::cel::{Outcome, operators};

pub const NAMES: &str = "distinct first flatten isSorted last lists.range max min reverse slice sort sum \
    sets.contains sets.equivalent sets.intersects";

fn order(one: &Val, other: &Val) -> Result<Ordering, String> {
    let comparable = one.compare(other).filter(|_| one.type_name() == other.type_name());
    comparable.ok_or_else(|| format!("a {} and a {} have no order", one.type_name(), other.type_name()))
}

/// The first of each pair, in the order of the second.
pub fn sorted(mut pairs: Vec<(Val, Val)>) -> Outcome {
    // Sorting needs a total order, which values of one type have, NaN aside.
    pairs.iter().try_for_each(|(_, key)| order(key, &pairs[0].1).map(drop))?;
    pairs.sort_by(|(_, one), (_, other)| one.compare(other).unwrap_or(Ordering::Equal));
    Val::list(pairs.into_iter().map(|(item, _)| item))
}

fn flattened(items: &[Val], depth: i64) -> Vec<Val> {
    let parts = |item: &Val| match item {
        List(inner) if depth > 0 => flattened(&inner.inner, depth - 1),
        _ => vec![item.clone()],
    };
    items.iter().flat_map(parts).collect()
}

pub fn call(machine: &mut Machine, name: &str, arguments: &[Val]) -> Option<Outcome> {
    let (items, rest) = match (name, arguments) {
        ("lists.range", [Int(count)]) => {
            let count = usize::try_from(*count).unwrap_or(0);
            return Some(machine.charge(count).and_then(|()| Val::list(0..count)));
        }
        (_, [List(list), rest @ ..]) => (&list.inner[..], rest),
        _ => return None,
    };
    // These compare every item with every item of the last argument.
    if (name == "distinct" || name.starts_with("sets."))
        && let Err(error) = machine.charge_weight(items.len().saturating_mul(arguments.last()?.weight()))
    {
        return Some(Err(error));
    }
    let covers = |one: &[Val], other: &[Val]| other.iter().all(|item| one.contains(item));
    let index = |found: Option<usize>| Ok(found.map_or(Int(-1), Val::from));
    Some(match (name, rest) {
        ("first", []) => Val::optional(items.first().cloned()),
        ("last", []) => Val::optional(items.last().cloned()),
        ("indexOf", [wanted]) => index(items.iter().position(|item| item == wanted)),
        ("lastIndexOf", [wanted]) => index(items.iter().rposition(|item| item == wanted)),
        ("isSorted", []) => Ok(Bool(items.is_sorted_by(|one, other| one.compare(other).is_some_and(Ordering::is_le)))),
        ("min" | "max", []) => {
            let wanted = if name == "min" { Ordering::Less } else { Ordering::Greater };
            let best = items.iter().reduce(|best, item| if item.compare(best) == Some(wanted) { item } else { best });
            best.cloned().ok_or_else(|| format!("{name} called on empty list"))
        }
        ("sum", []) => match items.split_first() {
            None => Ok(Int(0)),
            Some((first, _)) if first.number().is_none() && !matches!(first, Val::Duration(_)) => return None,
            Some((first, others)) => others.iter().try_fold(first.clone(), |sum, item| {
                operators::call("_+_", &[sum, item.clone()])
                    .unwrap_or_else(|| Err("sum needs items of one type".into()))
            }),
        },
        ("reverse", []) => Val::list(items.iter().rev().cloned()),
        ("sort", []) => sorted(items.iter().map(|item| (item.clone(), item.clone())).collect()),
        ("flatten", []) => Val::list(flattened(items, 1)),
        ("flatten", [Int(depth @ 0..)]) => Val::list(flattened(items, *depth)),
        ("distinct", []) => {
            Val::list(items.iter().enumerate().filter(|(at, it)| !items[..*at].contains(it)).map(|(_, it)| it.clone()))
        }
        ("slice", [Int(start), Int(end)]) => match items.get(*start as usize..*end as usize) {
            Some(part) => Val::list(part.to_vec()),
            None => Err(format!("cannot slice({start}, {end}) a list of {} items", items.len())),
        },
        ("sets.contains", [List(other)]) => Ok(Bool(covers(items, &other.inner))),
        ("sets.equivalent", [List(other)]) => Ok(Bool(covers(items, &other.inner) && covers(&other.inner, items))),
        ("sets.intersects", [List(other)]) => Ok(Bool(items.iter().any(|item| other.inner.contains(item)))),
        _ => return None,
    })
}

//! Selection, indexing, comparison and arithmetic.

use super::Outcome;
use super::Val::{self, Bool, Bytes, Double, Duration, Int, List, Map, Optional, Text, Time, Uint};

/// A property whose name is no identifier is spelled with escapes.
pub fn unescape(name: &str) -> String {
    let escapes = [("__dash__", "-"), ("__dot__", "."), ("__slash__", "/"), ("__underscores__", "__")];
    match name.strip_prefix("__").and_then(|rest| rest.strip_suffix("__")) {
        Some(keyword) if keyword.bytes().all(|byte| byte.is_ascii_lowercase()) => keyword.into(),
        _ => escapes.iter().fold(name.into(), |name: String, (escape, text)| name.replace(escape, text)),
    }
}

/// `None` if the container lacks it. An empty optional lacks everything.
fn look_up<'v>(container: &'v Val, key: &Val) -> Result<Option<&'v Val>, String> {
    match (container, key) {
        (Optional(optional), _) => optional.inner.first().map_or(Ok(None), |inner| look_up(inner, key)),
        (Map(_), Text(name)) if name.contains("__") => {
            Ok(container.get(name).or_else(|| container.get(&unescape(name))))
        }
        (Map(map), _) => Ok(map.inner.get(&key.key()?)),
        (List(list), Int(_) | Uint(_)) => {
            Ok(key.number().filter(|it| *it >= 0.0).and_then(|it| list.inner.get(it as usize)))
        }
        (Val::Null, _) => Ok(None),
        _ => Err(format!("no such overload: a {} cannot be indexed by a {}", container.type_name(), key.type_name())),
    }
}

fn index(container: &Val, key: &Val) -> Outcome {
    match (container, look_up(container, key)?.cloned()) {
        (Optional(_), found) => Val::optional(found),
        (_, Some(found)) => Ok(found),
        (List(_), None) => Err(format!("index out of bounds: {}", key.number().unwrap_or_default())),
        (_, None) => Err(format!("no such key: {:.200}", super::library::spell(key).unwrap_or_default())),
    }
}

pub fn select(container: &Val, field: &smol_str::SmolStr) -> Outcome {
    index(container, &Text(field.clone()))
}

pub fn has(container: &Val, field: &smol_str::SmolStr) -> Outcome {
    Ok(Bool(look_up(container, &Text(field.clone()))?.is_some()))
}

pub fn call(name: &str, arguments: &[Val]) -> Option<Outcome> {
    let checked = |value: Option<Val>| value.ok_or_else(|| String::from("overflow"));
    Some(match (name, arguments) {
        ("_[_]", [container, key]) => index(container, key),
        ("_[?_]" | "_?._", [container, key]) => look_up(container, key).and_then(|found| Val::optional(found.cloned())),
        ("_==_", [one, other]) => Ok(Bool(one == other)),
        ("_!=_", [one, other]) => Ok(Bool(one != other)),
        ("_<_", [one, other]) => Ok(Bool(one.compare(other)?.is_lt())),
        ("_<=_", [one, other]) => Ok(Bool(one.compare(other)?.is_le())),
        ("_>_", [one, other]) => Ok(Bool(one.compare(other)?.is_gt())),
        ("_>=_", [one, other]) => Ok(Bool(one.compare(other)?.is_ge())),
        ("@in", [item, List(list)]) => Ok(Bool(list.inner.contains(item))),
        ("@in", [key, Map(map)]) => Ok(Bool(key.key().is_ok_and(|key| map.inner.contains_key(&key)))),
        ("!_", [Bool(flag)]) => Ok(Bool(!flag)),
        ("-_", [Int(number)]) => checked(number.checked_neg().map(Int)),
        ("-_", [Double(number)]) => Ok(Double(-number)),
        ("-_", [Duration(length)]) => checked(length.checked_neg().map(Duration)),
        ("_/_", [_, Int(0) | Uint(0)]) => Err("division by zero".into()),
        ("_%_", [_, Int(0) | Uint(0)]) => Err("modulus by zero".into()),
        (_, [Int(one), Int(other)]) => checked(whole(name, (*one).into(), (*other).into())?.try_into().ok().map(Int)),
        (_, [Uint(one), Uint(other)]) => {
            checked(whole(name, (*one).into(), (*other).into())?.try_into().ok().map(Uint))
        }
        ("_+_", [Double(one), Double(other)]) => Ok(Double(one + other)),
        ("_-_", [Double(one), Double(other)]) => Ok(Double(one - other)),
        ("_*_", [Double(one), Double(other)]) => Ok(Double(one * other)),
        ("_/_", [Double(one), Double(other)]) => Ok(Double(one / other)),
        ("_+_", [Text(one), Text(other)]) => Ok([one.as_str(), other].concat().into()),
        ("_+_", [Bytes(one), Bytes(other)]) => Ok(Bytes([&one[..], other].concat().into())),
        ("_+_", [List(one), List(other)]) => Val::list(one.inner.iter().chain(&other.inner).cloned()),
        ("_+_", [Duration(one), Duration(other)]) => checked(one.checked_add(*other).map(Duration)),
        ("_-_", [Duration(one), Duration(other)]) => checked(one.checked_sub(*other).map(Duration)),
        ("_+_", [Time(time), Duration(length)] | [Duration(length), Time(time)]) => {
            checked(time.checked_add(*length).ok().map(Time))
        }
        ("_-_", [Time(time), Duration(length)]) => checked(time.checked_sub(*length).ok().map(Time)),
        ("_-_", [Time(one), Time(other)]) => Ok(Duration(one.duration_since(*other))),
        _ => return None,
    })
}

/// Wide enough that an overflow shows when the result is narrowed. The divisor is not zero.
fn whole(operator: &str, one: i128, other: i128) -> Option<i128> {
    match operator {
        "_+_" => Some(one + other),
        "_-_" => Some(one - other),
        "_*_" => Some(one.saturating_mul(other)),
        "_/_" => Some(one / other),
        "_%_" => Some(one % other),
        _ => None,
    }
}

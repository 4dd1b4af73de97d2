//! Strings and regular expressions. Positions count characters, not bytes.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use regex::Regex;
use smol_str::SmolStr;

use super::spell;
use crate::custom::cel::Outcome;
use crate::custom::cel::Val::{self, Bool, Int, List, Map, Text};
use crate::custom::cel::evaluate::{Machine, Patterns};
use crate::custom::cel::value::UNIT_WEIGHT;
use crate::custom::pattern;

pub const NAMES: &str = "charAt contains endsWith find findAll format indexOf join lastIndexOf lowerAscii matches \
    replace split startsWith strings.quote substring trim upperAscii";

/// Compiling a pattern takes as long as thousands of steps.
const COMPILE_COST: usize = 5_000;
const MAX_KEPT_PATTERNS: usize = 128;
/// Compiled. It is less than a schema allows, because an expression can take its patterns from the object.
const MAX_PATTERN_BYTES: usize = 4 << 20;
const MAX_PRECISION: usize = 100;

/// A negative count is no limit.
fn limit(rest: &[Val]) -> Option<usize> {
    match rest {
        [] => Some(usize::MAX),
        [Int(count)] => Some(usize::try_from(*count).unwrap_or(usize::MAX)),
        _ => None,
    }
}

fn offset(text: &str, position: i64) -> Result<usize, String> {
    let mut offsets = text.char_indices().map(|(offset, _)| offset).chain([text.len()]);
    usize::try_from(position)
        .ok()
        .and_then(|it| offsets.nth(it))
        .ok_or_else(|| format!("index out of range: {position}"))
}

fn position(text: &str, offset: Option<usize>) -> Val {
    offset.map_or(Int(-1), |offset| text[..offset].chars().count().into())
}

pub fn call(machine: &mut Machine, name: &str, arguments: &[Val]) -> Option<Outcome> {
    let (text, rest) = match (name, arguments) {
        ("join", [List(list)]) => return join(machine, &list.inner, ""),
        ("join", [List(list), Text(separator)]) => return join(machine, &list.inner, separator),
        (_, [Text(text), rest @ ..]) => (text.as_str(), rest),
        _ => return None,
    };
    Some(match (name, rest) {
        ("contains", [Text(part)]) => Ok(Bool(text.contains(part.as_str()))),
        ("startsWith", [Text(part)]) => Ok(Bool(text.starts_with(part.as_str()))),
        ("endsWith", [Text(part)]) => Ok(Bool(text.ends_with(part.as_str()))),
        ("lowerAscii", []) => Ok(text.to_ascii_lowercase().into()),
        ("upperAscii", []) => Ok(text.to_ascii_uppercase().into()),
        ("trim", []) => Ok(text.trim().into()),
        ("strings.quote", []) => Ok(serde_json::Value::from(text).to_string().into()),
        ("charAt", [Int(at)]) => offset(text, *at).map(|at| text[at..].chars().take(1).collect::<String>().into()),
        ("substring", [Int(start)]) => offset(text, *start).map(|start| text[start..].into()),
        ("substring", [Int(start), Int(end)]) => {
            offset(text, *end).and_then(|end| offset(&text[..end], *start).map(|start| text[start..end].into()))
        }
        ("indexOf", [Text(part)]) => Ok(position(text, text.find(part.as_str()))),
        ("indexOf", [Text(part), Int(from)]) => {
            offset(text, *from).map(|from| position(text, text[from..].find(part.as_str()).map(|at| from + at)))
        }
        ("lastIndexOf", [Text(part)]) => Ok(position(text, text.rfind(part.as_str()))),
        ("lastIndexOf", [Text(part), Int(from)]) => offset(text, *from)
            .map(|from| position(text, text[..text.floor_char_boundary(from + part.len())].rfind(part.as_str()))),
        ("replace", [Text(old), Text(new), rest @ ..]) => {
            let count = text.matches(old.as_str()).take(limit(rest)?).count();
            machine
                .charge_weight(count.saturating_mul(new.len()))
                .map(|()| text.replacen(old.as_str(), new, count).into())
        }
        ("split", [Text(separator), rest @ ..]) => {
            let count = text.split(separator.as_str()).take(limit(rest)?).count();
            machine.charge_weight(count * UNIT_WEIGHT).and_then(|()| match separator.as_str() {
                "" => Val::list(text.split_inclusive(|_| true).take(count)),
                separator => Val::list(text.splitn(count, separator)),
            })
        }
        ("format", [List(values)]) => format(text, &values.inner),
        ("matches", [Text(source)]) => regex(machine, source, text).map(|regex| Bool(regex.is_match(text))),
        ("find", [Text(source)]) => {
            regex(machine, source, text).map(|regex| regex.find(text).map_or("", |it| it.as_str()).into())
        }
        ("findAll", [Text(source), rest @ ..]) => find_all(machine, source, text, limit(rest)?),
        _ => return None,
    })
}

fn join(machine: &mut Machine, items: &[Val], separator: &str) -> Option<Outcome> {
    let parts = items.iter().map(Val::text).collect::<Option<Vec<_>>>()?;
    Some(machine.charge_weight(parts.len().saturating_mul(separator.len())).map(|()| parts.join(separator).into()))
}

/// Also pays for one search of `text`. The price is the same whether or not the pattern was at hand.
fn regex(machine: &mut Machine, source: &SmolStr, text: &str) -> Result<Regex, String> {
    static RECENT: Mutex<Patterns> = Mutex::new(BTreeMap::new());
    machine.charge_weight(text.len().saturating_mul(source.len()) / 2)?;
    let alphabet = pattern::is_bulky(source).then(|| pattern::alphabet_of(text));
    let key = (source.clone(), alphabet);
    if let Some(regex) = machine.patterns.get(&key) {
        return Ok(regex.clone());
    }
    let alphabet = key.1.as_deref();
    let length = source.len().saturating_mul(1 + alphabet.map_or(0, str::len) / UNIT_WEIGHT);
    machine.charge(COMPILE_COST * machine.patterns.len().min(1) + length)?;
    let known = RECENT.lock().get(&key).cloned();
    let regex = known
        .map_or_else(|| pattern::compile(source, alphabet, MAX_PATTERN_BYTES), Ok)
        .or_else(|why| machine.charge(COMPILE_COST).and(Err(why)))?;
    let mut recent = RECENT.lock();
    if recent.len() >= MAX_KEPT_PATTERNS {
        recent.clear();
    }
    recent.insert(key.clone(), regex.clone());
    machine.patterns.insert(key, regex.clone());
    Ok(regex)
}

fn find_all(machine: &mut Machine, source: &SmolStr, text: &str, limit: usize) -> Outcome {
    let mut found = Vec::new();
    // Each search can read to the end of the text.
    for part in regex(machine, source, text)?.find_iter(text).take(limit) {
        machine.charge(1 + (text.len() - part.end()) / 1024)?;
        found.push(part.as_str());
    }
    Val::list(found)
}

fn display(value: &Val) -> Option<String> {
    let inner = |value: &Val| value.text().map(|text| format!("{text:?}")).or_else(|| display(value));
    Some(match value {
        Val::Null => "null".into(),
        List(list) => format!("[{}]", list.inner.iter().map(inner).collect::<Option<Vec<_>>>()?.join(", ")),
        Map(map) => {
            let entries =
                map.inner.iter().map(|(key, value)| Some(format!("{}:{}", inner(&key.into())?, inner(value)?)));
            format!("{{{}}}", entries.collect::<Option<Vec<_>>>()?.join(", "))
        }
        scalar => spell(scalar)?,
    })
}

fn clause(verb: char, precision: usize, value: &Val) -> Option<String> {
    match (verb, value) {
        ('s', _) => display(value),
        ('d', Int(_) | Val::Uint(_)) => spell(value),
        ('f', _) => Some(format!("{:.precision$}", value.number()?)),
        ('e', _) => Some(format!("{:.precision$e}", value.number()?)),
        ('b', Int(number)) => Some(format!("{number:b}")),
        ('o', Int(number)) => Some(format!("{number:o}")),
        ('x', Int(number)) => Some(format!("{number:x}")),
        ('x', Text(text)) => Some(text.bytes().map(|byte| format!("{byte:02x}")).collect()),
        ('X', _) => clause('x', precision, value).map(|text| text.to_uppercase()),
        _ => None,
    }
}

fn format(mut template: &str, values: &[Val]) -> Outcome {
    let (mut out, mut values) = (String::new(), values.iter());
    while let Some((before, after)) = template.split_once('%') {
        let (options, rest) =
            after.split_at(after.find(|c: char| c != '.' && !c.is_ascii_digit()).unwrap_or(after.len()));
        let precision = options.trim_start_matches('.').parse().unwrap_or(6).min(MAX_PRECISION);
        let verb = rest.chars().next().ok_or("the format ends with %")?;
        let text =
            if verb == '%' { Some("%".into()) } else { values.next().and_then(|it| clause(verb, precision, it)) };
        out.extend([before, &text.ok_or_else(|| format!("no value that suits %{verb}"))?]);
        template = &rest[verb.len_utf8()..];
    }
    Ok((out + template).into())
}

//! The JSONPath of printer columns: fields, indexes, slices, wildcards, descent and filters.

use berth_api::JsonExt;
use serde_json::Value;

/// Descents multiply the matches, so only so many are followed.
const MAX_MATCHES: usize = 10_000;

pub struct JsonPath(Vec<Step>);

enum Step {
    Field(String),
    Slice(i64, Option<i64>),
    Every,
    Descend,
    /// With no comparison, it keeps the items in which the path exists.
    Filter(JsonPath, Option<(&'static str, Value)>),
}

impl JsonPath {
    pub fn parse(mut text: &str) -> Option<Self> {
        let mut steps = Vec::new();
        while !text.is_empty() {
            let step;
            (step, text) = match text.split_at_checked(1)? {
                (".", rest) if rest.starts_with('.') => (Step::Descend, rest),
                (".", rest) if rest.is_empty() || rest.starts_with('[') => {
                    text = rest;
                    continue;
                }
                (".", rest) => field(rest),
                ("[", rest) if rest.starts_with("?(") => {
                    let (inner, rest) = rest[2..].split_once(")]")?;
                    (filter(inner.trim())?, rest)
                }
                ("[", rest) => rest.split_once(']').and_then(|(inner, rest)| Some((subscript(inner.trim())?, rest)))?,
                _ => return None,
            };
            steps.push(step);
        }
        Some(Self(steps))
    }

    /// The names, for a path that has nothing else.
    pub fn fields(&self) -> Option<Vec<&str>> {
        self.0.iter().map(|step| if let Step::Field(name) = step { Some(name.as_str()) } else { None }).collect()
    }

    pub fn first<'a>(&self, root: &'a Value) -> Option<&'a Value> {
        let advance = |found: Vec<&'a Value>, step: &Step| {
            found.into_iter().flat_map(|value| step.apply(value)).take(MAX_MATCHES).collect()
        };
        self.0.iter().fold(vec![root], advance).first().copied()
    }
}

fn field(text: &str) -> (Step, &str) {
    let (mut name, mut characters) = (String::new(), text.chars());
    while !characters.as_str().starts_with(['.', '['])
        && let Some(character) = characters.next()
    {
        name.extend(if character == '\\' { characters.next() } else { Some(character) });
    }
    (if name == "*" { Step::Every } else { Step::Field(name.trim_end().into()) }, characters.as_str())
}

fn unquoted(text: &str) -> Option<&str> {
    ['\'', '"'].iter().find_map(|quote| text.strip_prefix(*quote)?.strip_suffix(*quote))
}

fn subscript(text: &str) -> Option<Step> {
    if let Some(name) = unquoted(text) {
        return Some(Step::Field(name.replace("\\.", ".")));
    }
    // Only the first match is shown, so the rest of a union and a slice's stride do not matter.
    let mut bounds = text.split(',').next()?.split(':');
    Some(match (bounds.next()?, bounds.next()) {
        ("*", None) => Step::Every,
        (index, None) => {
            index.parse().map(|index: i64| Step::Slice(index, index.checked_add(1).filter(|end| *end != 0))).ok()?
        }
        (start, Some(end)) => Step::Slice(start.parse().unwrap_or(0), end.parse().ok()),
    })
}

fn filter(text: &str) -> Option<Step> {
    let found = ["==", "!=", "<=", ">=", "<", ">"].into_iter().find_map(|sign| Some((sign, text.split_once(sign)?)));
    let (path, comparison) = match found {
        Some((sign, (path, literal))) => {
            let literal = unquoted(literal.trim()).map(Value::from).or_else(|| serde_json::from_str(literal).ok())?;
            (path.trim(), Some((sign, literal)))
        }
        None => (text, None),
    };
    Some(Step::Filter(JsonPath::parse(path.strip_prefix('@')?)?, comparison))
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    value.items().iter().chain(value.entries().map(|(_, entry)| entry))
}

impl Step {
    fn apply<'a>(&self, value: &'a Value) -> Vec<&'a Value> {
        let items = value.items();
        match self {
            Self::Field(name) => value.get(name).into_iter().collect(),
            Self::Every => children(value).collect(),
            Self::Descend => [value].into_iter().chain(children(value).flat_map(|child| self.apply(child))).collect(),
            Self::Slice(start, end) => {
                let place =
                    |index: i64| usize::try_from(if index < 0 { index + items.len() as i64 } else { index }).ok();
                let range = place(*start).zip(end.map_or(Some(items.len()), place));
                range.and_then(|(start, end)| items.get(start..end)).unwrap_or_default().iter().collect()
            }
            Self::Filter(path, comparison) => {
                let passes = |found| comparison.as_ref().is_none_or(|(sign, literal)| compares(found, sign, literal));
                items.iter().filter(|item| path.first(item).is_some_and(passes)).collect()
            }
        }
    }
}

fn compares(found: &Value, sign: &str, literal: &Value) -> bool {
    let order = match (found, literal) {
        (Value::String(one), Value::String(other)) => Some(one.cmp(other)),
        (Value::Bool(one), Value::Bool(other)) => Some(one.cmp(other)),
        _ => found.as_f64().zip(literal.as_f64()).map(|(one, other)| one.total_cmp(&other)),
    };
    order.is_some_and(|order| match sign {
        "==" => order.is_eq(),
        "!=" => order.is_ne(),
        "<=" => order.is_le(),
        ">=" => order.is_ge(),
        "<" => order.is_lt(),
        _ => order.is_gt(),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_step_finds_its_first_match() {
        let object = json!({"a.b/c": 1, "list": [{"type": "A", "n": 2}, {"type": "Ready", "n": 3, "deep": {"x": 4}}]});
        let first = |path| JsonPath::parse(path).unwrap().first(&object).and_then(Value::as_i64);
        for (path, expected) in [
            (r".a\.b/c", Some(1)),
            (".list[*].n", Some(2)),
            (".list[-1:].n", Some(3)),
            (".list[-1].n", Some(3)),
            (r#".list[?(@.type == "Ready")].n"#, Some(3)),
            (".list[?(@.n>2)]['n']", Some(3)),
            ("..x", Some(4)),
            (".list[7].n", None),
        ] {
            assert_eq!(first(path), expected, "{path}");
        }
    }
}

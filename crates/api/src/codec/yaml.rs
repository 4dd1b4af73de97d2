//! Reads YAML as Kubernetes does: version 1.1 scalars, anchors and merge keys. JSON is read too.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};
use serde_json::{Map, Value, json};

use super::{MAX_DEPTH, MAX_PARTS, check_density, too_many_parts};
use crate::JsonExt;
use crate::patch::CopyBudget;
use crate::schema::repeated_fields;

/// What a text holds.
#[derive(Default)]
struct Contents {
    documents: Vec<Value>,
    /// A complaint for each key that a mapping gives twice. The last value counts.
    repeats: Vec<String>,
}

const MAX_REPEATS: usize = 100;

/// The documents of a file, without the empty ones.
pub fn documents(bytes: &[u8]) -> Result<Vec<Value>, String> {
    read(&to_text(bytes)?, 0).map(|contents| contents.documents)
}

/// The one document of a request's body, and a complaint for each repeated key.
pub fn body(bytes: &[u8]) -> Result<(Value, Vec<String>), String> {
    let Contents { documents, repeats } = read(&to_text(bytes)?, 0)?;
    match <[Value; 1]>::try_from(documents) {
        Ok([document]) => Ok((document, repeats)),
        Err(documents) => Err(format!("the body must have one YAML document, not {}", documents.len())),
    }
}

/// Reads each document by itself, so that a broken one hides no other. A repeated key is an error here: it is most
/// often a forgotten `---`, and would lose an object.
pub fn each_document(bytes: &[u8]) -> Vec<Result<Value, String>> {
    let text = match to_text(bytes) {
        Ok(text) => text,
        Err(problem) => return vec![Err(problem.into())],
    };
    let mut parts = vec![(0, String::new())];
    for (number, line) in text.split_inclusive('\n').enumerate() {
        let starts_document =
            line.strip_prefix("---").is_some_and(|rest| rest.chars().next().is_none_or(char::is_whitespace));
        match parts.last_mut() {
            // A directive belongs to the document after it.
            Some((_, part)) if !starts_document || part.starts_with('%') && !part.contains("\n---") => {
                part.push_str(line)
            }
            _ => parts.push((number, line.into())),
        }
    }
    let outcomes = |(lines_before, part): &(usize, String)| match read(part, *lines_before) {
        Ok(Contents { documents, repeats }) => match repeats.first() {
            Some(repeat) => vec![Err(format!("{repeat}; is a `---` missing between two objects?"))],
            None => documents.into_iter().map(Ok).collect(),
        },
        Err(problem) => vec![Err(problem)],
    };
    parts.iter().flat_map(outcomes).collect()
}

fn read(text: &str, lines_before: usize) -> Result<Contents, String> {
    // JSON allows tabs and escapes that YAML does not.
    if check_density(text.as_bytes()).is_ok()
        && let Ok(mut documents) = serde_json::Deserializer::from_str(text).into_iter().collect::<Result<Vec<_>, _>>()
    {
        documents.iter_mut().for_each(round_whole_numbers);
        return Ok(Contents { documents, repeats: repeated_fields(text.as_bytes()) });
    }
    let mut reader = Reader {
        parser: Parser::new_from_str(text),
        anchors: BTreeMap::new(),
        budget: CopyBudget::default(),
        parts: 0,
        line: 0,
        lines_before,
        repeats: Vec::new(),
    };
    let mut documents = Vec::new();
    loop {
        match reader.next()? {
            Event::StreamEnd => return Ok(Contents { documents, repeats: reader.repeats }),
            Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd => {}
            event => documents.extend(Some(reader.node(event, 0)?).filter(|document| !document.is_null())),
        }
    }
}

fn to_text(bytes: &[u8]) -> Result<String, &'static str> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        char::decode_utf16(bytes.as_chunks().0.iter().copied().map(unit)).collect::<Result<String, _>>().ok()
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8(rest.to_vec()).ok(),
    };
    // Files that were joined each bring their own mark.
    let text = text.map(|text| text.replace("\n\u{feff}", "\n"));
    text.filter(|text| !text.contains('\0')).ok_or("is not text in UTF-8, or in UTF-16 with a byte order mark")
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    anchors: BTreeMap<usize, Value>,
    budget: CopyBudget,
    /// Mappings and sequences so far.
    parts: usize,
    line: usize,
    lines_before: usize,
    repeats: Vec<String>,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<Event<'a>, String> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => {
                self.line = self.lines_before + span.start.line();
                self.parts += usize::from(matches!(event, Event::MappingStart(..) | Event::SequenceStart(..)));
                if self.parts > MAX_PARTS { Err(self.error(&too_many_parts())) } else { Ok(event) }
            }
            Some(Err(error)) => Err(format!("line {}: {}", self.lines_before + error.marker().line(), error.info())),
            None => Ok(Event::StreamEnd),
        }
    }

    fn error(&self, problem: &str) -> String {
        format!("line {}: {problem}", self.line)
    }

    fn node(&mut self, event: Event, level: usize) -> Result<Value, String> {
        let (anchor, value) = match event {
            _ if level > MAX_DEPTH => return Err(self.error("nested too deeply")),
            Event::Alias(anchor) => {
                let value = self.anchors.get(&anchor).cloned().ok_or_else(|| self.error("an alias contains itself"))?;
                self.count_copy(&value, level)?;
                (0, value)
            }
            Event::Scalar(text, _, anchor, Some(tag)) if tag.suffix == "binary" => {
                let bytes = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>());
                (anchor, String::from_utf8_lossy(&bytes.map_err(|_| self.error("!!binary must be base64"))?).into())
            }
            Event::Scalar(text, style, anchor, tag) => {
                let is_string = tag.map_or(style != ScalarStyle::Plain, |tag| tag.suffix == "str");
                (anchor, if is_string { text.into() } else { plain_scalar(&text) })
            }
            Event::SequenceStart(anchor, _) => (anchor, self.sequence(level + 1)?),
            Event::MappingStart(anchor, _) => (anchor, self.mapping(level + 1)?),
            _ => return Err(self.error("expected a value")),
        };
        if anchor != 0 {
            self.count_copy(&value, level)?;
            self.anchors.insert(anchor, value.clone());
        }
        Ok(value)
    }

    fn count_copy(&mut self, value: &Value, level: usize) -> Result<(), String> {
        if !self.budget.allows(value, level) {
            return Err(self.error("aliases make the document too large"));
        }
        Ok(())
    }

    fn sequence(&mut self, level: usize) -> Result<Value, String> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd => return Ok(items.into()),
                event => items.push(self.node(event, level)?),
            }
        }
    }

    fn mapping(&mut self, level: usize) -> Result<Value, String> {
        let (mut entries, mut own_keys) = (Map::new(), BTreeSet::new());
        loop {
            let key = match self.next()? {
                Event::MappingEnd => return Ok(entries.into()),
                Event::Scalar(text, ScalarStyle::Plain, ..) if text == "<<" => None,
                event => Some(self.node(event, level)?),
            };
            if let Some(key) = key.as_ref().filter(|key| !own_keys.insert(key.to_string()))
                && self.repeats.len() < MAX_REPEATS
            {
                self.repeats.push(self.error(&format!("key {key} already set in map")));
            }
            let event = self.next()?;
            match (key, self.node(event, level)?) {
                (None, merged) => {
                    let sources = merged.as_array().map_or(std::slice::from_ref(&merged), Vec::as_slice);
                    if !sources.iter().all(Value::is_object) {
                        return Err(self.error("<< merges only mappings"));
                    }
                    for (key, value) in sources.iter().flat_map(JsonExt::entries) {
                        entries.entry(key).or_insert_with(|| value.clone());
                    }
                }
                (Some(Value::String(key)), value) => drop(entries.insert(key, value)),
                (Some(key @ (Value::Bool(_) | Value::Number(_))), value) => {
                    drop(entries.insert(key.to_string(), value))
                }
                _ => return Err(self.error("a key must be a string, a number or a boolean")),
            }
        }
    }
}

fn plain_scalar(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => json!(true),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => json!(false),
        _ => number(text).unwrap_or_else(|| text.into()),
    }
}

fn number(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let unsigned =
        Some(unsigned).filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit() || c == '.'))?.replace('_', "");
    let sign = if text.starts_with('-') { "-" } else { "" };
    let prefixes = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)];
    let integer = prefixes.iter().find_map(|(prefix, radix)| {
        let digits = unsigned.strip_prefix(prefix).filter(|digits| !digits.starts_with(['+', '-']))?;
        i64::from_str_radix(&format!("{sign}{digits}"), *radix).ok()
    });
    integer.map(Value::from).or_else(|| {
        let float = format!("{sign}{unsigned}").parse::<f64>().ok().filter(|float| float.is_finite())?;
        Some(plainest_number(float))
    })
}

/// `replicas: 2.0` is an integer by the time that kubectl sends it.
fn plainest_number(float: f64) -> Value {
    if float.fract() == 0.0 && float.abs() < 1e15 { json!(float as i64) } else { json!(float) }
}

fn round_whole_numbers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(round_whole_numbers),
        Value::Object(entries) => entries.values_mut().for_each(round_whole_numbers),
        Value::Number(number) if number.is_f64() => *value = plainest_number(number.as_f64().unwrap_or_default()),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::schema::arbitrary::{for_each_seed, junk};

    const WORDS: [&str; 10] = ["a", "on", "0644", "", "b: c", "# d", "- e", "é\n\t\"", "<<", "*f"];

    /// Writes `value` after a key or a dash, in any of the styles that people mix.
    fn spell(value: &Value, indent: usize, rng: &mut Rng) -> String {
        let margin = " ".repeat(indent);
        let (anchor, end) = (["", " &x"][rng.usize(..2)], ["\n", "  \n", " # note\n", "\n\n"][rng.usize(..4)]);
        let (deeper, is_block) = (indent + rng.usize(1..5), rng.u8(..4) > 0);
        let lines: String = match value {
            Value::Array(items) if is_block => {
                items.iter().map(|item| format!("{margin}-{}", spell(item, deeper, rng))).collect()
            }
            Value::Object(entries) if is_block => {
                entries.iter().map(|(key, it)| format!("{margin}{}:{}", json!(key), spell(it, deeper, rng))).collect()
            }
            _ => String::new(),
        };
        match value {
            Value::Bool(true) => format!(" {}{end}", ["yes", "On", "true"][rng.usize(..3)]),
            Value::Number(number) if number.is_u64() && rng.bool() => format!(" 0{:o}{end}", value.int()),
            _ if lines.is_empty() => format!("{anchor} {value}{end}"),
            _ => format!("{anchor}{end}{lines}"),
        }
    }

    #[test]
    fn a_value_reads_back_however_it_is_spelled() {
        for_each_seed(1000, |rng| {
            let value = junk(rng, &WORDS, 4);
            let start = ["", "\u{feff}", "---\n", "%YAML 1.1\n---\n"][rng.usize(..4)];
            let text = format!("{start}root:{}", spell(&value, 2, rng)).replace('\n', ["\n", "\r\n"][rng.usize(..2)]);
            assert_eq!(body(text.as_bytes()), Ok((json!({"root": value}), Vec::new())), "{text}");
        });
    }

    #[test]
    fn a_damaged_text_is_read_or_refused_by_line() {
        for_each_seed(2000, |rng| {
            let mut text = format!("root:{}", spell(&junk(rng, &WORDS[..7], 4), 2, rng)).into_bytes();
            for _ in 0..3 {
                text.insert(rng.usize(..text.len()), rng.choice(*b"[]{}:,-?&*!|>'\"%@#\t\r\n x").unwrap());
            }
            assert!(documents(&text).err().is_none_or(|problem| problem.starts_with("line ")));
        });
    }

    #[test]
    fn scalars_follow_yaml_1_1() {
        let read = documents(b"[0644, on, 'on', 0.5, 1_000, 0x1f, 1.2.3, !!str 7, ~, 08, 100m]").unwrap();
        assert_eq!(read, [json!([420, true, "on", 0.5, 1000, 31, "1.2.3", "7", null, 8, "100m"])]);
    }

    #[test]
    fn files_as_editors_save_them_are_read() {
        let text = "\u{feff}# note\r\n---\r\nbase: &b {a: 1, c: 2}\r\nuse:\r\n  <<: *b\r\n  c: 3\r\n---\r\n";
        let expected = [json!({"base": {"a": 1, "c": 2}, "use": {"a": 1, "c": 3}})];
        assert_eq!(documents(text.as_bytes()).unwrap(), expected);
        let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(documents(&utf16).unwrap(), expected);
    }

    #[test]
    fn runaway_aliases_and_nesting_are_refused() {
        let levels = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1));
        let bomb = format!("a0: &a0 text\n{}", levels.collect::<String>());
        assert!(documents(bomb.as_bytes()).unwrap_err().contains("too large"));
        assert!(documents("- ".repeat(10_000).as_bytes()).unwrap_err().contains("too deeply"));
    }
}

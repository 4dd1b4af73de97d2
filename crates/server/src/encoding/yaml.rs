//! Writes YAML that versions 1.1 and 1.2 read alike.

use serde_json::Value;

/// Words that some reader takes for a boolean or for null.
const RESERVED: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
/// A longer key must be marked as one.
const MAX_PLAIN_KEY: usize = 1000;

pub fn document(value: &Value) -> String {
    let mut out = String::new();
    write(&mut out, value, 0);
    out
}

/// The first line is already indented.
fn write(out: &mut String, value: &Value, indent: usize) {
    let pad = |out: &mut String, width| out.extend(std::iter::repeat_n(' ', width));
    match value {
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                pad(out, if index > 0 { indent } else { 0 });
                out.push_str("- ");
                write(out, item, indent + 2);
            }
        }
        Value::Object(entries) if !entries.is_empty() => {
            for (index, (key, entry)) in entries.iter().enumerate() {
                pad(out, if index > 0 { indent } else { 0 });
                match string(key) {
                    key if key.len() > MAX_PLAIN_KEY => out.push_str(&format!("? {key}\n{:indent$}", "")),
                    key => out.push_str(&key),
                }
                let below = match entry {
                    Value::Array(items) if !items.is_empty() => Some(indent),
                    Value::Object(entries) if !entries.is_empty() => Some(indent + 2),
                    _ => None,
                };
                out.push_str(if below.is_some() { ":\n" } else { ": " });
                pad(out, below.unwrap_or(0));
                write(out, entry, below.unwrap_or(0));
            }
        }
        Value::String(text) => out.extend([&string(text), "\n"]),
        other => out.extend([&other.to_string(), "\n"]),
    }
}

fn string(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || " -_./".contains(c))
        && !text.ends_with(' ')
        && !RESERVED.iter().any(|word| word.eq_ignore_ascii_case(text));
    if is_plain {
        return text.into();
    }
    // JSON's quoting is YAML's, but for the characters that YAML forbids or takes for line breaks.
    let mut quoted = String::new();
    for c in Value::from(text).to_string().chars() {
        match c {
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                quoted.push_str(&format!("\\u{:04x}", u32::from(c)));
            }
            c => quoted.push(c),
        }
    }
    quoted
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn any_pair_of_awkward_strings_is_read_back() {
        let long = "k".repeat(2000);
        let pieces =
            ["", "a", "on", "No", "~", "0644", "1e3", " ", ": ", " #", "- ", "\n", "\"", "<<", "\u{85}", "é", &long];
        for text in pieces.iter().flat_map(|first| pieces.map(|second| format!("{first}{second}"))) {
            let value = json!({"list": [[text, 1, -2.5], {&text: {"x": null}, "z": [true]}, [], {}], &text: text});
            let yaml = super::document(&value);
            assert_eq!(berth_api::codec::yaml::documents(yaml.as_bytes()).unwrap(), [value], "{yaml}");
        }
    }
}

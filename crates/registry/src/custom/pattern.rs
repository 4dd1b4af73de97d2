//! Regular expressions as Kubernetes reads them, which is RE2.
//!
//! The `regex` crate is stricter about braces, brackets and escapes, and its `\w`, `\d`, `\s` and `\b` are not ASCII.

use std::collections::BTreeSet;

use regex::{Regex, RegexBuilder};

/// A Unicode class compiles to some 50 KB, and that again for each time that it is counted, as in `\pL{0,256}`.
pub fn is_bulky(pattern: &str) -> bool {
    (pattern.contains("\\p") || pattern.contains("\\P")) && pattern.split('{').skip(1).any(starts_repetition)
}

/// The characters of `text` that are not ASCII, each once.
pub fn alphabet_of(text: &str) -> String {
    text.chars().filter(|character| !character.is_ascii()).collect::<BTreeSet<_>>().into_iter().collect()
}

/// With an `alphabet`, the result is small, and right only for texts that consist of that and ASCII.
pub fn compile(pattern: &str, alphabet: Option<&str>, max_bytes: usize) -> Result<Regex, String> {
    RegexBuilder::new(&translate(pattern, alphabet)).size_limit(max_bytes).octal(true).build().map_err(summary)
}

/// Checks the syntax alone, which is far cheaper than compiling.
pub fn check(pattern: &str) -> Result<(), String> {
    match RegexBuilder::new(&translate(pattern, Some(""))).size_limit(0).octal(true).build() {
        Err(error @ regex::Error::Syntax(_)) => Err(summary(error)),
        _ => Ok(()),
    }
}

fn summary(error: regex::Error) -> String {
    error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").into()
}

fn translate(pattern: &str, alphabet: Option<&str>) -> String {
    let (mut out, mut rest) = (String::new(), pattern);
    while let Some(character) = take(&mut rest) {
        match character {
            '\\' if rest.starts_with('Q') => {
                let literal;
                (literal, rest) = rest[1..].split_once("\\E").unwrap_or((&rest[1..], ""));
                out += &regex::escape(literal);
            }
            '\\' => out += &escape(&mut rest, alphabet).0,
            '[' => class(&mut rest, alphabet, &mut out),
            '(' => {
                rest = after_group_name(rest).unwrap_or(rest);
                out.push('(');
            }
            '{' if !starts_repetition(rest) => out += "\\{",
            other => out.push(other),
        }
    }
    out
}

fn take(rest: &mut &str) -> Option<char> {
    let character = rest.chars().next()?;
    *rest = &rest[character.len_utf8()..];
    Some(character)
}

/// Nothing reads a group's name, and RE2 lets two groups share one.
fn after_group_name(rest: &str) -> Option<&str> {
    let named = rest.strip_prefix("?P<").or(rest.strip_prefix("?<"))?;
    named.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_').strip_prefix('>')
}

fn starts_repetition(rest: &str) -> bool {
    let after = rest.trim_start_matches(|c: char| c.is_ascii_digit());
    let end = after.strip_prefix(',').unwrap_or(after).trim_start_matches(|c: char| c.is_ascii_digit());
    after.len() < rest.len() && end.starts_with('}')
}

fn literal(character: char) -> String {
    format!("\\x{{{:x}}}", u32::from(character))
}

/// What follows a backslash, and whether that is a single character.
fn escape(rest: &mut &str, alphabet: Option<&str>) -> (String, bool) {
    let Some(letter) = take(rest) else { return ("\\".into(), true) };
    let set = match letter {
        'd' => "[0-9]",
        'D' => "[^0-9]",
        'w' => "[0-9A-Za-z_]",
        'W' => "[^0-9A-Za-z_]",
        's' => r"[\t\n\f\r ]",
        'S' => r"[^\t\n\f\r ]",
        'b' => r"(?-u:\b)",
        'p' | 'P' | 'x' => {
            let short = if letter == 'x' { 2 } else { 1 };
            let length = if rest.starts_with('{') { rest.find('}').map_or(rest.len(), |end| end + 1) } else { short };
            let argument;
            (argument, *rest) = rest.split_at_checked(length).unwrap_or((rest, ""));
            let spelled = match argument.strip_prefix("{^") {
                Some(name) => format!("[^\\{letter}{{{name}]"),
                None => format!("\\{letter}{argument}"),
            };
            let narrowed = alphabet.filter(|_| letter != 'x').map(|more| format!("[{spelled}&&[[:ascii:]{more}]]"));
            return (narrowed.unwrap_or(spelled), letter == 'x');
        }
        _ if letter.is_ascii_punctuation() || letter == ' ' => return (literal(letter), true),
        _ => return (format!("\\{letter}"), true),
    };
    (set.into(), false)
}

fn class(rest: &mut &str, alphabet: Option<&str>, out: &mut String) {
    out.push('[');
    if rest.starts_with('^') {
        out.extend(take(rest));
    }
    let member = |character, rest: &mut &str| match character {
        '\\' => escape(rest, alphabet),
        _ if character.is_ascii_alphanumeric() => (character.to_string(), true),
        _ => (literal(character), true),
    };
    let start = out.len();
    while let Some(character) = take(rest) {
        if character == ']' && out.len() > start {
            return out.push(']');
        }
        let named = rest.strip_prefix(':').filter(|_| character == '[');
        if let Some(end) = named.and_then(|named| named.bytes().take(9).position(|byte| byte == b':'))
            && rest[end + 2..].starts_with(']')
        {
            *out += &format!("[{}", &rest[..end + 3]);
            *rest = &rest[end + 3..];
            continue;
        }
        let (text, is_single) = member(character, rest);
        *out += &text;
        if is_single && rest.starts_with('-') && !rest.starts_with("-]") {
            out.extend(take(rest));
            out.extend(take(rest).map(|last| member(last, rest).0));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn re2_spellings_are_understood() {
        for (pattern, yes, no) in [
            (r"^{.*}$", "{a}", "a"),
            (r"^[\w-.]+$", "a-b.c", "é"),
            (r"^[][&&~~]+$", "[]&~", "a"),
            (r"^[[:alpha:]+--]{2,3}$", "a,", "a"),
            (r"^\<\Qa.b\E\>\/$", "<a.b>/", "<axb>/"),
            (r"^\p{L}[\x41-\x{43}]a{,2}$", "éBa{,2}", "éBa"),
            (r"^(?P<a>\p{^L})(?<a>[^\p{Lu}])$", "1é", "1É"),
        ] {
            for alphabet in [None, Some("éÉ")] {
                let regex = compile(pattern, alphabet, 1 << 20).unwrap();
                assert!(check(pattern).is_ok() && regex.is_match(yes) && !regex.is_match(no), "{pattern}");
            }
        }
        assert!(["(", "[a", "(?!a)", "*"].iter().all(|pattern| check(pattern).is_err()));
    }
}

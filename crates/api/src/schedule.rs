//! A CronJob's schedule. Validation and the controller both read it here, so that they cannot disagree.

use std::collections::BTreeSet;
use std::str::FromStr;

#[derive(Debug, PartialEq)]
pub enum Schedule {
    /// Five fields, each `*` or a list of numbers, which every dialect of cron reads alike.
    Calendar(String),
    Every {
        seconds: i64,
    },
}

struct Unit {
    first: u32,
    last: u32,
    /// For the numbers from `first` on.
    names: &'static [&'static str],
    rule: &'static str,
}

const MONTHS: &[&str] = &["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const DAYS: &[&str] = &["sun", "mon", "tue", "wed", "thu", "fri", "sat"];
const UNITS: [Unit; 5] = [
    Unit { first: 0, last: 59, names: &[], rule: "the minute must be *, or numbers, ranges and steps from 0 to 59" },
    Unit { first: 0, last: 23, names: &[], rule: "the hour must be *, or numbers, ranges and steps from 0 to 23" },
    Unit { first: 1, last: 31, names: &[], rule: "the day must be *, or numbers, ranges and steps from 1 to 31" },
    Unit { first: 1, last: 12, names: MONTHS, rule: "the month must be *, or from 1 to 12, or from jan to dec" },
    Unit { first: 0, last: 6, names: DAYS, rule: "the weekday must be *, or from 0 to 6, or from sun to sat" },
];
const SHORTHANDS: [(&str, &str); 7] = [
    ("yearly", "0 0 1 1 *"),
    ("annually", "0 0 1 1 *"),
    ("monthly", "0 0 1 * *"),
    ("weekly", "0 0 * * 0"),
    ("daily", "0 0 * * *"),
    ("midnight", "0 0 * * *"),
    ("hourly", "0 * * * *"),
];
const SECONDS_IN: [(&str, f64); 7] =
    [("ns", 1e-9), ("us", 1e-6), ("µs", 1e-6), ("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("h", 3600.0)];

impl FromStr for Schedule {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.contains("TZ") {
            return Err("cannot use TZ or CRON_TZ; use the timeZone field");
        }
        if let Some(word) = text.strip_prefix('@') {
            let named = SHORTHANDS.iter().find(|(name, _)| *name == word).map(|(_, it)| Self::Calendar((*it).into()));
            let every = word.strip_prefix("every ").and_then(seconds_of).map(|it| Self::Every { seconds: it.max(1) });
            return named
                .or(every)
                .ok_or("must be @yearly, @monthly, @weekly, @daily, @hourly, or @every and a duration such as 1h30m");
        }
        let fields: Vec<_> = text.split_whitespace().collect();
        if fields.len() != UNITS.len() {
            return Err("must have five fields: minute, hour, day, month and weekday");
        }
        let plain = fields.iter().zip(&UNITS).map(|(field, unit)| unit.spell_out(field).ok_or(unit.rule));
        Ok(Self::Calendar(plain.collect::<Result<Vec<_>, _>>()?.join(" ")))
    }
}

impl Unit {
    /// A star is kept, since a day or a weekday is enough unless one of them is a star.
    fn spell_out(&self, field: &str) -> Option<String> {
        let (mut numbers, mut is_star) = (BTreeSet::new(), false);
        for term in field.split(',').filter(|term| !term.is_empty()) {
            let (range, step) = term.split_once('/').unwrap_or((term, "1"));
            let step = step.parse().ok().filter(|step| *step > 0)?;
            let (from, to) = range.split_once('-').unwrap_or((range, range));
            let (from, to) = if matches!(from, "*" | "?") {
                is_star |= step == 1;
                (self.first, self.last)
            } else {
                let is_open = term.contains('/') && !range.contains('-');
                (self.number(from)?, if is_open { self.last } else { self.number(to)? })
            };
            numbers.extend((from <= to).then_some(from..=to)?.step_by(step));
        }
        Some(if is_star { "*".into() } else { numbers.iter().map(u32::to_string).collect::<Vec<_>>().join(",") })
    }

    fn number(&self, text: &str) -> Option<u32> {
        let named = (self.first..).zip(self.names).find(|(_, name)| name.eq_ignore_ascii_case(text));
        named.map(|(number, _)| number).or(text.parse().ok()).filter(|it| (self.first..=self.last).contains(it))
    }
}

/// The whole seconds of a duration such as `1h30m`.
fn seconds_of(text: &str) -> Option<i64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    if unsigned != "0" && (!unsigned.starts_with(is_numeric) || unsigned.ends_with(is_numeric)) {
        return None;
    }
    let numbers = unsigned.split(|c| !is_numeric(c)).filter(|part| !part.is_empty());
    let units = unsigned.split(is_numeric).filter(|part| !part.is_empty());
    let seconds = |(number, unit): (&str, &str)| {
        Some(number.parse::<f64>().ok()? * SECONDS_IN.iter().find(|(name, _)| *name == unit)?.1)
    };
    let total = numbers.zip(units).map(seconds).sum::<Option<f64>>()? as i64;
    Some(if text.starts_with('-') { -total } else { total })
}

//! The syntax of a CronJob's schedule and time zone.

type Syntax = Result<(), &'static str>;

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
const SHORTHANDS: [&str; 7] = ["yearly", "annually", "monthly", "weekly", "daily", "midnight", "hourly"];

pub fn check(schedule: &str) -> Syntax {
    let fields: Vec<_> = schedule.split_whitespace().collect();
    match schedule.strip_prefix('@') {
        _ if schedule.contains("TZ") => Err("cannot use TZ or CRON_TZ; use the timeZone field"),
        Some(word) if SHORTHANDS.contains(&word) || word.strip_prefix("every ").is_some_and(is_duration) => Ok(()),
        Some(_) => Err("must be @yearly, @monthly, @weekly, @daily, @hourly, or @every and a duration such as 1h30m"),
        None if fields.len() != UNITS.len() => Err("must have five fields: minute, hour, day, month and weekday"),
        None => {
            let is_valid =
                |field: &str, unit: &Unit| field.split(',').all(|term| term.is_empty() || unit.accepts(term));
            fields
                .iter()
                .zip(&UNITS)
                .find(|(field, unit)| !is_valid(field, unit))
                .map_or(Ok(()), |(_, unit)| Err(unit.rule))
        }
    }
}

impl Unit {
    fn accepts(&self, term: &str) -> bool {
        let (range, step) = term.split_once('/').unwrap_or((term, "1"));
        let (from, to) = range.split_once('-').unwrap_or((range, range));
        let is_range = self.number(from).zip(self.number(to)).is_some_and(|(from, to)| from <= to);
        (matches!(from, "*" | "?") || is_range) && step.parse::<u64>().is_ok_and(|step| step > 0)
    }

    fn number(&self, text: &str) -> Option<u32> {
        let named = (self.first..).zip(self.names).find(|(_, name)| name.eq_ignore_ascii_case(text));
        named.map(|(number, _)| number).or(text.parse().ok()).filter(|it| (self.first..=self.last).contains(it))
    }
}

fn is_duration(text: &str) -> bool {
    let text = text.strip_prefix(['+', '-']).unwrap_or(text);
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut numbers = text.split(|c| !is_numeric(c)).filter(|part| !part.is_empty());
    let mut units = text.split(is_numeric).filter(|part| !part.is_empty());
    text == "0"
        || (text.starts_with(is_numeric)
            && !text.ends_with(is_numeric)
            && numbers.all(|number| number.parse::<f64>().is_ok())
            && units.all(|unit| ["ns", "us", "µs", "ms", "s", "m", "h"].contains(&unit)))
}

/// On a machine without a time zone database, only the spelling is checked.
pub fn check_time_zone(name: &str) -> Syntax {
    let is_part = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphabetic())
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_+".contains(&byte))
    };
    let zones = jiff::tz::db();
    let is_known = || zones.is_definitively_empty() || zones.get(name).is_ok_and(|zone| zone.iana_name() == Some(name));
    match name.split('/').all(is_part) && !name.eq_ignore_ascii_case("local") && is_known() {
        true => Ok(()),
        false => Err("must be the name of a time zone, such as Etc/UTC or Europe/Paris"),
    }
}

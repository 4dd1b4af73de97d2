//! The moments at which a CronJob is due.

use berth_api::{JsonExt, Schedule, Time};
use croner::Cron;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use serde_json::Value;

pub struct Timetable {
    rule: Rule,
    zone: TimeZone,
}

enum Rule {
    Calendar(Box<Cron>),
    Every { millis: i64 },
}

/// Why a CronJob never runs: the reason and message of an Event.
pub type Flaw = (&'static str, String);

impl Timetable {
    /// The zone's rules are looked up here, once, so that deciding reads nothing.
    pub fn of(spec: &Value) -> Result<Self, Flaw> {
        let zone = match spec["timeZone"].as_str() {
            None | Some("UTC" | "Etc/UTC") => TimeZone::UTC,
            Some(name) => TimeZone::get(name).map_err(|_| {
                ("UnknownTimeZone", format!("spec.timeZone {name:?} is not in the server's time zone database"))
            })?,
        };
        let text = spec["schedule"].text();
        let never = || ("InvalidSchedule", format!("spec.schedule {text:?} names no moment that exists"));
        let rule = match text.parse().map_err(|_| never())? {
            Schedule::Every { seconds } => Rule::Every { millis: seconds.saturating_mul(1000) },
            Schedule::Calendar(fields) => Rule::Calendar(Box::new(fields.parse().map_err(|_| never())?)),
        };
        let timetable = Self { rule, zone };
        timetable.next(Time::default(), Time::default()).map(|_| timetable).ok_or_else(never)
    }

    /// The last slot up to `now` that comes after `since`.
    pub fn latest(&self, since: Time, now: Time) -> Option<Time> {
        let slot = match &self.rule {
            Rule::Calendar(cron) => time_of(&cron.find_previous_occurrence(&self.local(now)?, true).ok()?),
            Rule::Every { millis } => since.plus_millis((now.millis() - since.millis()) / millis * millis),
        };
        (slot > since).then_some(slot)
    }

    /// The first slot after both `since` and `now`.
    pub fn next(&self, since: Time, now: Time) -> Option<Time> {
        match &self.rule {
            Rule::Calendar(cron) => {
                Some(time_of(&cron.find_next_occurrence(&self.local(since.max(now))?, false).ok()?))
            }
            Rule::Every { millis } => Some(self.latest(since, now).unwrap_or(since).plus_millis(*millis)),
        }
    }

    /// What tells the Job of this slot from all others: minutes since 1970, or seconds if minutes would repeat.
    pub fn number(&self, slot: Time) -> i64 {
        slot.millis() / if matches!(self.rule, Rule::Every { millis: ..60_000 }) { 1000 } else { 60_000 }
    }

    pub fn spell(&self, slot: Time) -> String {
        let local = self.local(slot).filter(|local| !local.offset().is_zero());
        local.map_or(slot.to_string(), |local| local.timestamp().display_with_offset(local.offset()).to_string())
    }

    fn local(&self, time: Time) -> Option<ZonedDateTime> {
        Some(Timestamp::from_second(time.millis() / 1000).ok()?.to_zoned_datetime(self.zone.clone()))
    }
}

fn time_of(local: &ZonedDateTime) -> Time {
    Time::from_millis(local.timestamp().as_millisecond())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The first three slots after Friday, 27 March 2026. Each must also be the latest until the next comes.
    fn slots(schedule: &str, zone: &str) -> String {
        let timetable = Timetable::of(&json!({"schedule": schedule, "timeZone": zone})).unwrap();
        let (mut time, mut words): (Time, _) = ("2026-03-27T12:00:00Z".parse().unwrap(), Vec::new());
        for _ in 0..3 {
            let next = timetable.next(time, time).unwrap();
            assert_eq!(timetable.latest(time, next.plus_millis(-1)), None, "{schedule}");
            assert_eq!(timetable.latest(time, next.plus_millis(999)), Some(next), "{schedule}");
            words.push(timetable.spell(next)[5..16].to_owned());
            time = next;
        }
        words.join(" ")
    }

    #[test]
    fn schedules_mean_what_they_do_in_kubernetes() {
        for (schedule, expected) in [
            ("50/5 12 ? * *", "03-27T12:50 03-27T12:55 03-28T12:50"),
            ("*/100 0,,+13 * * *-3", "03-27T13:00 03-28T00:00 03-28T13:00"),
            ("0 0 * * 1/2", "03-30T00:00 04-01T00:00 04-03T00:00"),
            ("0 0 * * sun-SUN", "03-29T00:00 04-05T00:00 04-12T00:00"),
            ("0 0 1 * mon", "03-30T00:00 04-01T00:00 04-06T00:00"),
            ("0 0 */10 * sat", "03-28T00:00 03-31T00:00 04-01T00:00"),
            ("0 0 1 * 0-6", "03-28T00:00 03-29T00:00 03-30T00:00"),
            ("0 0 1 * 3,*", "04-01T00:00 05-01T00:00 06-01T00:00"),
            ("@weekly", "03-29T00:00 04-05T00:00 04-12T00:00"),
            ("@every 1.5h30m", "03-27T14:00 03-27T16:00 03-27T18:00"),
        ] {
            assert_eq!(slots(schedule, "UTC"), expected, "{schedule}");
        }
    }

    #[test]
    fn a_time_that_the_clocks_skip_is_made_up_for() {
        assert_eq!(slots("30 2 * * *", "Europe/Paris"), "03-28T02:30 03-29T03:00 03-30T02:30");
    }

    #[test]
    fn a_schedule_that_never_comes_is_named() {
        for schedule in ["0 0 30 2 *", ", * * * *"] {
            assert_eq!(Timetable::of(&json!({"schedule": schedule})).err().unwrap().0, "InvalidSchedule");
        }
    }
}

//! Works out when a cluster was captured.

use berth_api::{JsonExt, Time};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use serde_json::Value;

/// The fields that say when something happened. Others, such as deadlines and expiries, may lie ahead.
const PAST: [&str; 15] = [
    "creationTimestamp",
    "deprecatedLastTimestamp",
    "eventTime",
    "finishedAt",
    "lastHeartbeatTime",
    "lastObservedTime",
    "lastProbeTime",
    "lastTimestamp",
    "lastTransitionTime",
    "lastUpdateTime",
    "renewTime",
    "startTime",
    "startedAt",
    "time",
    "timeAdded",
];

/// A time before which an object of a built-in kind cannot have been saved.
pub fn latest_in(value: &Value) -> Time {
    let of_field = |(name, field): (&String, &Value)| match Time::of(field) {
        Some(time) if PAST.contains(&name.as_str()) => time,
        Some(time) if name == "deletionTimestamp" => {
            time.plus_seconds(value["deletionGracePeriodSeconds"].int().saturating_neg())
        }
        _ => latest_in(field),
    };
    let may_hold_times = |(name, field): &(&String, &Value)| match field {
        Value::String(_) => name.ends_with("Timestamp") || PAST.contains(&name.as_str()),
        _ => !matches!(name.as_str(), "annotations" | "data" | "fieldsV1" | "labels"),
    };
    let fields = value.entries().filter(may_hold_times).map(of_field);
    fields.chain(value.items().iter().map(latest_in)).max().unwrap_or_default()
}

/// Reads the `Date` header.
pub fn http_date(text: &str) -> Option<Time> {
    DateTimeParser::new().parse_timestamp(text).ok().map(|time| Time::from_millis(time.as_millisecond()))
}

/// When a must-gather began. Its `timestamp` file starts like `2021-03-04 10:11:12.5 +0100 CET`.
pub fn must_gather_start(text: &str) -> Option<Time> {
    let [date, time, offset, ..] = text.split_whitespace().collect::<Vec<_>>()[..] else { return None };
    let time: Timestamp = format!("{date}T{time}{offset}").parse().ok()?;
    Some(Time::from_millis(time.as_millisecond()))
}

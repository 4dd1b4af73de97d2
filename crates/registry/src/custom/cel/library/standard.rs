//! Conversions, sizes, times and optionals.

use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use crate::custom::cel::Outcome;
use crate::custom::cel::Val::{self, Bool, Bytes, Double, Duration, Int, List, Map, Optional, Text, Time, Uint};
use crate::custom::schema::format;

pub const NAMES: &str = "bool bytes double duration dyn int size string timestamp type uint \
    getDate getDayOfMonth getDayOfWeek getDayOfYear getFullYear getHours getMilliseconds getMinutes getMonth getSeconds \
    hasValue or orValue value optional.none optional.of optional.ofNonZeroValue optional.unwrap unwrapOpt";

/// What `string()` gives.
pub fn spell(value: &Val) -> Option<String> {
    Some(match value {
        Bool(flag) => flag.to_string(),
        Int(number) => number.to_string(),
        Uint(number) => number.to_string(),
        Double(number) => number.to_string(),
        Text(text) | Val::Named(_, text) => text.to_string(),
        Bytes(bytes) => str::from_utf8(bytes).ok()?.into(),
        Time(time) => time.to_string(),
        Duration(length) => format!("{}s", length.as_secs_f64()),
        Val::Ip(address) => address.to_string(),
        Val::Cidr(address, bits) => format!("{address}/{bits}"),
        _ => return None,
    })
}

fn convert(to: &str, value: &Val) -> Option<Val> {
    match (to, value) {
        ("string", _) => spell(value).map(Val::from),
        ("int", Int(_))
        | ("uint", Uint(_))
        | ("bool", Bool(_))
        | ("bytes", Bytes(_))
        | ("timestamp", Time(_))
        | ("duration", Duration(_)) => Some(value.clone()),
        ("int", Uint(number)) => (*number).try_into().ok().map(Int),
        ("int", Double(number)) => (number.abs() < i64::MAX as f64).then_some(Int(*number as i64)),
        ("int", Text(text)) => text.parse().ok().map(Int),
        ("int", Time(time)) => Some(Int(time.as_second())),
        ("int", Duration(length)) => length.as_nanos().try_into().ok().map(Int),
        ("uint", Int(number)) => (*number).try_into().ok().map(Uint),
        ("uint", Double(number)) => (0.0..u64::MAX as f64).contains(number).then_some(Uint(*number as u64)),
        ("uint", Text(text)) => text.parse().ok().map(Uint),
        ("double", Text(text)) => text.parse().ok().map(Double),
        ("double", _) => value.number().map(Double),
        ("bool", Text(text)) if ["1", "t", "true", "TRUE", "True"].contains(&text.as_str()) => Some(Bool(true)),
        ("bool", Text(text)) if ["0", "f", "false", "FALSE", "False"].contains(&text.as_str()) => Some(Bool(false)),
        ("bytes", Text(text)) => Some(Bytes(text.as_bytes().into())),
        ("timestamp", Text(text)) => format::timestamp(text).map(Time),
        ("timestamp", Int(seconds)) => Timestamp::from_second(*seconds).ok().map(Time),
        // Unlike the format of that name, this knows no days or weeks.
        ("duration", Text(text)) if !text.contains(['d', 'w', ' ']) => format::duration(text).map(Duration),
        _ => None,
    }
}

pub fn call(name: &str, arguments: &[Val]) -> Option<Outcome> {
    Some(match (name, arguments) {
        ("bool" | "bytes" | "double" | "duration" | "int" | "string" | "timestamp" | "uint", [value]) => {
            convert(name, value)
                .ok_or_else(|| format!("type conversion error from '{}' to '{name}'", value.type_name()))
        }
        ("dyn", [value]) => Ok(value.clone()),
        ("type", [value]) => Ok(Val::Named("type", value.type_name().into())),
        ("size", [value]) => Ok(size(value)?.into()),
        ("optional.none", []) => Val::optional(None),
        ("optional.of", [value]) => Val::optional(Some(value.clone())),
        ("optional.ofNonZeroValue", [value]) => {
            let is_zero =
                matches!(value, Val::Null | Bool(false)) || value.number() == Some(0.0) || size(value) == Some(0);
            Val::optional((!is_zero).then(|| value.clone()))
        }
        ("optional.unwrap" | "unwrapOpt", [List(list)]) => Val::list(
            list.inner.iter().filter_map(|item| if let Optional(it) = item { it.inner.first().cloned() } else { None }),
        ),
        ("hasValue", [Optional(optional)]) => Ok(Bool(!optional.inner.is_empty())),
        ("value", [Optional(optional)]) => {
            optional.inner.first().cloned().ok_or_else(|| "optional.none() dereference".into())
        }
        (_, [Duration(length)]) => Ok(Int(whole_units(name, *length)?)),
        (_, [Time(time)]) => Ok(Int(calendar_part(name, *time, TimeZone::UTC)?)),
        (_, [Time(time), Text(zone)]) => match time_zone(zone) {
            Some(zone) => Ok(Int(calendar_part(name, *time, zone)?)),
            None => Err(format!("unknown time zone {zone:.60}")),
        },
        _ => return None,
    })
}

fn size(value: &Val) -> Option<usize> {
    match value {
        Text(text) => Some(text.chars().count()),
        Bytes(bytes) => Some(bytes.len()),
        List(list) => Some(list.inner.len()),
        Map(map) => Some(map.inner.len()),
        _ => None,
    }
}

fn whole_units(name: &str, length: SignedDuration) -> Option<i64> {
    match name {
        "getHours" => Some(length.as_hours()),
        "getMinutes" => Some(length.as_mins()),
        "getSeconds" => Some(length.as_secs()),
        "getMilliseconds" => length.as_millis().try_into().ok(),
        _ => None,
    }
}

fn time_zone(name: &str) -> Option<TimeZone> {
    let Some((hours, minutes)) = name.split_once(':') else { return TimeZone::get(name).ok() };
    let seconds = i32::from(hours.parse::<i8>().ok()?).abs() * 3600 + i32::from(minutes.parse::<u8>().ok()?) * 60;
    Offset::from_seconds(if name.starts_with('-') { -seconds } else { seconds }).ok().map(TimeZone::fixed)
}

fn calendar_part(name: &str, time: Timestamp, zone: TimeZone) -> Option<i64> {
    let local = zone.to_datetime(time);
    Some(match name {
        "getFullYear" => local.year().into(),
        "getMonth" => i64::from(local.month()) - 1,
        "getDate" => local.day().into(),
        "getDayOfMonth" => i64::from(local.day()) - 1,
        "getDayOfWeek" => local.weekday().to_sunday_zero_offset().into(),
        "getDayOfYear" => i64::from(local.day_of_year()) - 1,
        "getHours" => local.hour().into(),
        "getMinutes" => local.minute().into(),
        "getSeconds" => local.second().into(),
        "getMilliseconds" => local.millisecond().into(),
        _ => return None,
    })
}

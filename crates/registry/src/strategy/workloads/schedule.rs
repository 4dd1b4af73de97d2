//! The checks of a CronJob's schedule and time zone.

use crate::validate::Syntax;

pub fn check(schedule: &str) -> Syntax {
    schedule.parse::<berth_api::Schedule>().map(drop)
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

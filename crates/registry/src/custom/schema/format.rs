//! The string formats that schemas can ask for.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use base64::Engine;
use berth_api::{check_name, check_subdomain};
use jiff::{SignedDuration, Timestamp};

/// `None` for a format that is not checked.
pub fn accepts(format: &str, text: &str) -> Option<bool> {
    let is_hex = |text: &str| text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let digits = || text.bytes().filter(|byte| !b"- ".contains(byte));
    Some(match format {
        "" => return None,
        "byte" => base64::prelude::BASE64_STANDARD.decode(text).is_ok(),
        "date" => text.len() == 10 && text.parse::<jiff::civil::Date>().is_ok(),
        "date-time" | "datetime" => timestamp(text).is_some(),
        "duration" => duration(text).is_some(),
        "ipv4" => text.parse::<Ipv4Addr>().is_ok(),
        "ipv6" => text.parse::<Ipv6Addr>().is_ok(),
        "cidr" => cidr(text).is_some(),
        "mac" => {
            [6, 8, 20].contains(&text.split([':', '-']).count())
                && text.split([':', '-']).all(|it| it.len() == 2 && is_hex(it))
        }
        "uuid" | "uuid3" | "uuid4" | "uuid5" => {
            let hex = text.replace('-', "");
            hex.len() == 32 && is_hex(&hex) && hex[12..].starts_with(&format[4..])
        }
        "bsonobjectid" => text.len() == 24 && is_hex(text),
        "hexcolor" => {
            Some(text.strip_prefix('#').unwrap_or(text)).is_some_and(|hex| [3, 6].contains(&hex.len()) && is_hex(hex))
        }
        "ssn" => digits().count() == 9 && digits().all(|byte| byte.is_ascii_digit()),
        "uri" => Url::parse(text).is_some(),
        "email" => text
            .rsplit_once('@')
            .is_some_and(|(user, host)| !user.is_empty() && !host.is_empty() && !host.contains(' ')),
        "hostname" => {
            let is_label = |label: &str| {
                (1..64).contains(&label.len())
                    && !label.starts_with('-')
                    && label.chars().all(|c| c.is_alphanumeric() || c == '-')
            };
            text.len() < 256 && text.split('.').all(is_label)
        }
        "k8s-short-name" => check_name(text).is_ok(),
        "k8s-long-name" => check_subdomain(text).is_ok(),
        _ => return None,
    })
}

pub fn timestamp(text: &str) -> Option<Timestamp> {
    let is_rfc_3339 = matches!(text.as_bytes().get(10..17), Some([b'T' | b't', _, _, b':', _, _, b':']));
    // The last day of 9999, which commonly stands for never, is beyond a `Timestamp`.
    let never = || format!("1999-{}", text.strip_prefix("9999-")?).parse::<Timestamp>().ok().map(|_| Timestamp::MAX);
    text.parse().ok().or_else(never).filter(|_| is_rfc_3339)
}

/// Such as `1h30m`, `-1.5s` or `3 days`.
pub fn duration(text: &str) -> Option<SignedDuration> {
    let is_numeral = |c: char| c.is_ascii_digit() || c == '.';
    let (mut rest, mut nanos) = (Some(text.strip_prefix(['-', '+']).unwrap_or(text)).filter(|it| !it.is_empty())?, 0.0);
    while !rest.is_empty() && text != "0" {
        let (number, after) = rest.split_at(rest.find(|c| !is_numeral(c))?);
        let unit;
        (unit, rest) = after.split_at(after.find(is_numeral).unwrap_or(after.len()));
        let unit_nanos = match unit.trim() {
            "ns" => 1.0,
            "us" | "µs" | "μs" => 1e3,
            "ms" => 1e6,
            "s" | "sec" | "second" | "seconds" => 1e9,
            "m" | "min" | "minute" | "minutes" => 60e9,
            "h" | "hr" | "hour" | "hours" => 3600e9,
            "d" | "day" | "days" => 86400e9,
            "w" | "wk" | "week" | "weeks" => 604_800e9,
            _ => return None,
        };
        nanos += (number.parse::<f64>().ok()? * unit_nanos).round();
    }
    (nanos < 9.2e18).then(|| SignedDuration::from_nanos(if text.starts_with('-') { -nanos } else { nanos } as i64))
}

pub fn cidr(text: &str) -> Option<(IpAddr, u8)> {
    let (address, length) = text.split_once('/').filter(|(_, length)| !length.starts_with('+'))?;
    let (address, length) = (address.parse::<IpAddr>().ok()?, length.parse().ok()?);
    (length <= if address.is_ipv4() { 32 } else { 128 }).then_some((address, length))
}

/// An absolute URL or an absolute path, in pieces.
#[derive(Default)]
pub struct Url<'a> {
    pub scheme: &'a str,
    pub user: Option<&'a str>,
    /// With its port, if it has one.
    pub host: &'a str,
    pub path: &'a str,
    pub query: &'a str,
    pub fragment: &'a str,
}

impl<'a> Url<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (rest, fragment) = text.split_once('#').unwrap_or((text, ""));
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let mut url = Self { path, query, fragment, ..Self::default() };
        if !path.starts_with('/') {
            (url.scheme, url.path) = path.split_once(':')?;
            let is_scheme = url.scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
            (is_scheme && url.scheme.starts_with(char::is_alphabetic)).then_some(())?;
            if let Some(rest) = url.path.strip_prefix("//") {
                (url.host, url.path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
                if let Some((user, host)) = url.host.rsplit_once('@') {
                    (url.user, url.host) = (Some(user), host);
                }
            }
        }
        let is_host = !url.host.contains([' ', '\\', '{', '}', '|', '^'])
            && url.name_and_port().1.bytes().all(|it| it.is_ascii_digit());
        (is_host && !text.contains(|c: char| c.is_ascii_control())).then_some(url)
    }

    pub fn name_and_port(&self) -> (&'a str, &'a str) {
        let (name, port) =
            self.host.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((self.host, ""));
        (name.trim_matches(['[', ']']), port)
    }
}

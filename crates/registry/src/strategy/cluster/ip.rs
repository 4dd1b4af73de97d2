//! IP addresses and blocks, as fields hold them.

use std::net::IpAddr;

use berth_api::JsonExt;

use super::checks::Syntax;
use crate::validate::{Field, Problems};

/// Older fields allow leading zeros, and IPv4 written as IPv6.
pub fn parse(text: &str) -> Option<IpAddr> {
    let padded = || {
        let octet = |part: &str| part.parse().ok().filter(|_| !part.starts_with('+'));
        let octets: [u8; 4] = text.split('.').map(octet).collect::<Option<Vec<_>>>()?.try_into().ok()?;
        Some(octets.into())
    };
    text.parse::<IpAddr>().ok().or_else(padded).map(|address| address.to_canonical())
}

pub fn family(address: IpAddr) -> &'static str {
    if address.is_ipv4() { "IPv4" } else { "IPv6" }
}

pub fn canonical(text: &str) -> Syntax {
    let fits = parse(text).is_some_and(|address| address.to_string() == text);
    fits.then_some(()).ok_or("must be an IP address in its shortest form, such as 10.9.8.7 or 2001:db8::ffff")
}

pub fn address(field: &Field, problems: &mut Problems) -> Option<IpAddr> {
    let address = parse(field.text());
    match address {
        None => problems.invalid(field, "must be a valid IP address, such as 10.9.8.7 or 2001:db8::ffff"),
        Some(address) if *field.value != address.to_string() => {
            problems.warn(field, format_args!("{} is better written \"{address}\"", field.value));
        }
        Some(_) => {}
    }
    address
}

/// An address that traffic can be sent to from another machine.
pub fn routable(field: &Field, problems: &mut Problems) -> Option<IpAddr> {
    let address = address(field, problems)?;
    let is_link_local = match address {
        IpAddr::V4(v4) => v4.is_link_local() || v4.octets()[..3] == [224, 0, 0],
        IpAddr::V6(v6) => v6.is_unicast_link_local() || v6.segments()[0] & 0xff0f == 0xff02,
    };
    if address.is_unspecified() || address.is_loopback() || is_link_local {
        problems.invalid(field, "may not be an unspecified, loopback or link-local address");
    }
    Some(address)
}

#[derive(Clone, Copy)]
pub struct Block {
    pub address: IpAddr,
    length: u32,
}

impl Block {
    pub fn parse(text: &str) -> Option<Self> {
        let (address, length) = text.split_once('/').filter(|(_, length)| !length.starts_with('+'))?;
        let width = if address.contains(':') { 128 } else { 32 };
        let (address, length) = (parse(address)?, length.parse::<u32>().ok().filter(|length| *length <= width)?);
        Some(Self { address, length: if address.is_ipv4() { length.saturating_sub(width - 32) } else { length } })
    }

    pub fn check(field: &Field, problems: &mut Problems) -> Option<Self> {
        let block = Self::parse(field.text().trim());
        match block {
            None => problems.invalid(field, "must be a valid CIDR value, such as 10.9.8.0/24 or 2001:db8::/64"),
            Some(block) if !block.is_spelled(field.text()) => {
                problems.warn(field, format_args!("{} is ambiguous or not in the standard form", field.value));
            }
            Some(_) => {}
        }
        block
    }

    /// Whether `text` is its shortest form, with no bits set beyond the prefix.
    pub fn is_spelled(self, text: &str) -> bool {
        self.bits().checked_shl(self.length).unwrap_or(0) == 0 && text == format!("{}/{}", self.address, self.length)
    }

    pub fn strictly_contains(self, other: Self) -> bool {
        let shares_prefix = (self.bits() ^ other.bits()).leading_zeros() >= self.length;
        self.address.is_ipv4() == other.address.is_ipv4() && self.length < other.length && shares_prefix
    }

    /// From the top bit down.
    fn bits(self) -> u128 {
        match self.address {
            IpAddr::V4(address) => u128::from(address.to_bits()) << 96,
            IpAddr::V6(address) => address.to_bits(),
        }
    }
}

/// Whether a list of addresses or blocks has at most one of each family.
pub fn is_one_of_each_family(items: &[&str]) -> bool {
    match items {
        [one, other] => one.contains(':') != other.contains(':'),
        _ => items.len() < 2,
    }
}

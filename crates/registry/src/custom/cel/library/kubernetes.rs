//! What Kubernetes adds: quantities, URLs, addresses, named formats, versions and the authorizer.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use berth_api::{check_label_key, check_label_value, check_name, check_subdomain};

use crate::custom::cel::Outcome;
use crate::custom::cel::Val::{self, Bool, Cidr, Int, Ip, Named, Quantity, Text};
use crate::custom::cel::evaluate::Machine;
use crate::custom::cel::value::MapKey;
use crate::custom::definition::check_word;
use crate::custom::schema::format::{self, Url};

pub const NAMES: &str = "add asApproximateFloat asInteger compareTo isGreaterThan isInteger isLessThan isQuantity \
    quantity sign sub getEscapedPath getHost getHostname getPort getQuery getScheme isURL url \
    cidr containsCIDR containsIP family ip ip.isCanonical isCIDR isGlobalUnicast isIP isLinkLocalMulticast \
    isLinkLocalUnicast isLoopback isUnspecified masked prefixLength format.named validate \
    isSemver major minor patch semver \
    allowed check error errored fieldSelector group labelSelector name namespace path reason resource serviceAccount subresource";

const URL: &str = "kubernetes.URL";
const FORMAT: &str = "kubernetes.NamedFormat";
const SEMVER: &str = "kubernetes.Semver";
const BILLION: i128 = 1_000_000_000;
const AUTHORIZATION_COST: usize = 350_000;

pub fn call(machine: &mut Machine, name: &str, arguments: &[Val]) -> Option<Outcome> {
    if let [Text(text), options @ ..] = arguments
        && let Some(parsed) = parse(name.strip_prefix("is").unwrap_or(name), text, options)
    {
        let invalid = || format!("{:?} is not a valid {name}", &text[..text.floor_char_boundary(200)]);
        return Some(if name.starts_with("is") { Ok(Bool(parsed.is_some())) } else { parsed.ok_or_else(invalid) });
    }
    Some(match (name, arguments) {
        ("compareTo", [one, other]) => Ok(Int(compare(one, other)? as i64)),
        ("isLessThan", [one, other]) => Ok(Bool(compare(one, other)?.is_lt())),
        ("isGreaterThan", [one, other]) => Ok(Bool(compare(one, other)?.is_gt())),
        (_, [Quantity(nanos), rest @ ..]) => quantity(name, *nanos, rest)?,
        (_, [Named(URL, text)]) => url(name, &Url::parse(text)?)?,
        (_, [Ip(address)]) => Ok(address_fact(name, *address)?),
        (_, [Cidr(address, bits), rest @ ..]) => network(name, *address, *bits, rest)?,
        ("ip.isCanonical", [Text(text)]) => {
            text.parse::<IpAddr>().map(|it| Bool(it.to_string() == *text)).map_err(|it| it.to_string())
        }
        ("major" | "minor" | "patch", [Named(SEMVER, text)]) => {
            Ok(Int(version(text)?.0[["major", "minor", "patch"].iter().position(|part| *part == name)?]))
        }
        ("format.named", [Text(format)]) => Val::optional(is_format(format).then(|| Named(FORMAT, format.clone()))),
        (_, []) => Ok(Named(FORMAT, name.strip_prefix("format.")?.into())),
        ("validate", [Named(FORMAT, format), Text(text)]) => {
            check_format(format, text)?.err().map(|why| Val::list([why])).transpose().and_then(Val::optional)
        }
        (_, [Val::Map(check), rest @ ..]) => authorizer(machine, name, check.inner.clone(), rest)?,
        _ => return None,
    })
}

/// The outer `None` is for a name that is no such type.
fn parse(name: &str, text: &str, options: &[Val]) -> Option<Option<Val>> {
    let is_plain = |address: &IpAddr| address.to_canonical() == *address;
    Some(match (name, options) {
        ("quantity" | "Quantity", []) => text.parse::<berth_api::Quantity>().ok().map(|it| Quantity(it.nanos())),
        ("url" | "URL", []) => Url::parse(text).map(|_| Named(URL, text.into())),
        ("ip" | "IP", []) => text.parse().ok().filter(is_plain).map(Ip),
        ("cidr" | "CIDR", []) => {
            format::cidr(text).filter(|(it, _)| is_plain(it)).map(|(address, bits)| Cidr(address, bits))
        }
        ("semver" | "Semver", [] | [Bool(false)]) => version(text).map(|_| Named(SEMVER, text.into())),
        ("semver" | "Semver", [Bool(true)]) => {
            let mut parts = text.trim_start_matches('v').splitn(3, '.').chain(["0"; 2]);
            let mut next =
                || parts.next().map_or(String::new(), |it| it.parse::<u64>().map_or(it.into(), |it| it.to_string()));
            parse(name, &[next(), next(), next()].join("."), &[])?
        }
        _ => return None,
    })
}

/// The numbers, whether it is a release, and the parts of a pre-release, in the order by which versions compare.
type Version<'a> = ([i64; 3], bool, Vec<Result<u64, &'a str>>);

fn version(text: &str) -> Option<Version<'_>> {
    let text = text.split('+').next()?;
    let (core, early) = text.split_once('-').map_or((text, None), |(core, early)| (core, Some(early)));
    let numbers = core.split('.').map(|part| part.parse::<i64>().ok().filter(|number| number.to_string() == part));
    let parts = early.into_iter().flat_map(|early| early.split('.')).map(|part| part.parse().map_err(|_| part));
    Some((numbers.collect::<Option<Vec<_>>>()?.try_into().ok()?, early.is_none(), parts.collect()))
}

fn compare(one: &Val, other: &Val) -> Option<Ordering> {
    match (one, other) {
        (Named(SEMVER, one), Named(SEMVER, other)) => Some(version(one)?.cmp(&version(other)?)),
        _ => one.compare(other),
    }
}

fn quantity(name: &str, nanos: i128, rest: &[Val]) -> Option<Outcome> {
    let whole = i64::try_from(nanos / BILLION).ok().filter(|_| nanos % BILLION == 0);
    Some(Ok(match (name, rest) {
        ("sign", []) => Int(nanos.signum() as i64),
        ("isInteger", []) => Bool(whole.is_some()),
        ("asInteger", []) => return Some(whole.map(Int).ok_or_else(|| "cannot convert value to integer".into())),
        ("asApproximateFloat", []) => Val::Double(nanos as f64 / 1e9),
        ("add", [Quantity(other)]) => Quantity(nanos.saturating_add(*other)),
        ("sub", [Quantity(other)]) => Quantity(nanos.saturating_sub(*other)),
        (_, [Int(other)]) => return quantity(name, nanos, &[Quantity(i128::from(*other) * BILLION)]),
        _ => return None,
    }))
}

fn url(name: &str, url: &Url) -> Option<Outcome> {
    let escape = |byte: u8| match byte.is_ascii_alphanumeric() || b"-_.~$&+,/:;=@%!'()*[]".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    Some(Ok(match name {
        "getScheme" => url.scheme.to_lowercase().into(),
        "getHost" => url.host.into(),
        "getHostname" => url.name_and_port().0.into(),
        "getPort" => url.name_and_port().1.into(),
        "getEscapedPath" => url.path.bytes().map(escape).collect::<String>().into(),
        "getQuery" => {
            let mut values = BTreeMap::<_, Vec<_>>::new();
            for (key, value) in form_urlencoded::parse(url.query.as_bytes()).into_owned() {
                values.entry(MapKey::Text(key.into())).or_default().push(value);
            }
            let lists = values.into_iter().map(|(key, values)| Ok((key, Val::list(values)?)));
            return Some(lists.collect::<Result<_, String>>().and_then(Val::map));
        }
        _ => return None,
    }))
}

fn address_fact(name: &str, address: IpAddr) -> Option<Val> {
    let (is_link_local, is_link_local_multicast, is_broadcast) = match address {
        IpAddr::V4(it) => (it.is_link_local(), it.octets().starts_with(&[224, 0, 0]), it.is_broadcast()),
        IpAddr::V6(it) => (it.is_unicast_link_local(), it.segments()[0] & 0xff0f == 0xff02, false),
    };
    Some(Bool(match name {
        "family" => return Some(Int(if address.is_ipv4() { 4 } else { 6 })),
        "isUnspecified" => address.is_unspecified(),
        "isLoopback" => address.is_loopback(),
        "isLinkLocalUnicast" => is_link_local,
        "isLinkLocalMulticast" => is_link_local_multicast,
        "isGlobalUnicast" => {
            !(address.is_unspecified()
                || address.is_loopback()
                || address.is_multicast()
                || is_link_local
                || is_broadcast)
        }
        _ => return None,
    }))
}

fn masked(address: IpAddr, bits: u8) -> IpAddr {
    match address {
        IpAddr::V4(it) => Ipv4Addr::from_bits(it.to_bits() & !u32::MAX.unbounded_shr(bits.into())).into(),
        IpAddr::V6(it) => Ipv6Addr::from_bits(it.to_bits() & !u128::MAX.unbounded_shr(bits.into())).into(),
    }
}

fn network(name: &str, address: IpAddr, bits: u8, rest: &[Val]) -> Option<Outcome> {
    let contains = |other: &IpAddr| masked(*other, bits) == masked(address, bits);
    Some(Ok(match (name, rest) {
        ("ip", []) => Ip(address),
        ("prefixLength", []) => Int(bits.into()),
        ("masked", []) => Cidr(masked(address, bits), bits),
        ("containsIP", [Ip(other)]) => Bool(contains(other)),
        ("containsCIDR", [Cidr(other, other_bits)]) => Bool(*other_bits >= bits && contains(other)),
        (_, [Text(text)]) => {
            return network(name, address, bits, &[parse(name.strip_prefix("contains")?, text, &[])??]);
        }
        _ => return None,
    }))
}

pub fn is_format(name: &str) -> bool {
    check_format(name, "").is_some()
}

fn check_format(name: &str, text: &str) -> Option<Result<(), &'static str>> {
    Some(match name {
        "dns1123Label" => check_name(text),
        "dns1123Subdomain" => check_subdomain(text),
        "dns1035Label" => check_word(text),
        "dns1123LabelPrefix" | "dns1123SubdomainPrefix" | "dns1035LabelPrefix" => check_format(
            name.strip_suffix("Prefix")?,
            &text.strip_suffix('-').map_or(text.into(), |rest| format!("{rest}a")),
        )?,
        "qualifiedName" => check_label_key(text),
        "labelValue" => check_label_value(text),
        "uri" | "uuid" | "byte" | "date" | "datetime" => {
            format::accepts(name, text)?.then_some(()).ok_or("does not have that format")
        }
        _ => return None,
    })
}

/// A check under construction is a map from each call so far to its argument.
fn authorizer(machine: &mut Machine, name: &str, mut check: BTreeMap<MapKey, Val>, rest: &[Val]) -> Option<Outcome> {
    let value = match (name, rest) {
        ("allowed", []) if check.contains_key(&MapKey::Text("check".into())) => {
            let check = machine.charge(AUTHORIZATION_COST).and_then(|()| Val::map(check));
            return Some(check.map(|check| Bool((machine.scope.authorize)(&check))));
        }
        ("errored", []) => return Some(Ok(Bool(false))),
        ("reason" | "error", []) => return Some(Ok("".into())),
        ("serviceAccount", [Text(namespace), Text(account)]) => format!("{namespace}:{account}").into(),
        (
            "path" | "group" | "resource" | "subresource" | "namespace" | "name" | "fieldSelector" | "labelSelector"
            | "check",
            [value @ Text(_)],
        ) => value.clone(),
        _ => return None,
    };
    check.insert(MapKey::Text(name.into()), value);
    Some(Val::map(check))
}

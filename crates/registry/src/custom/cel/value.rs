//! The values of expressions. Cloning one is cheap, and each knows how much work it takes to walk.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use base64::Engine;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use smol_str::SmolStr;

use super::Outcome;
use crate::custom::schema::{Schema, format};

/// Sharing lets a short expression describe a huge or deep value, so both are capped as it is built.
pub const MAX_WEIGHT: usize = 64 << 20;
const MAX_DEPTH: usize = 256;
/// What a value weighs apart from its bytes.
pub const UNIT_WEIGHT: usize = 16;

#[derive(Clone, Debug)]
pub enum Val {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    Text(SmolStr),
    Bytes(Arc<[u8]>),
    List(Arc<Nest<Vec<Val>>>),
    Map(Arc<Nest<BTreeMap<MapKey, Val>>>),
    /// Of no item or one.
    Optional(Arc<Nest<Vec<Val>>>),
    Time(Timestamp),
    Duration(SignedDuration),
    /// In billionths.
    Quantity(i128),
    Ip(IpAddr),
    Cidr(IpAddr, u8),
    /// A value that is no more than its spelling: a type, URL, format or version.
    Named(&'static str, SmolStr),
}

#[derive(Debug)]
pub struct Nest<T> {
    pub inner: T,
    /// A list whose schema makes it a set or a map.
    pub is_unordered: bool,
    weight: usize,
    depth: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MapKey {
    Bool(bool),
    Int(i128),
    Text(SmolStr),
}

impl From<bool> for Val {
    fn from(flag: bool) -> Self {
        Self::Bool(flag)
    }
}

impl From<&str> for Val {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Val {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl From<usize> for Val {
    fn from(count: usize) -> Self {
        Self::Int(count as i64)
    }
}

impl From<&MapKey> for Val {
    fn from(key: &MapKey) -> Self {
        match key {
            MapKey::Bool(flag) => Self::Bool(*flag),
            MapKey::Int(number) => i64::try_from(*number).map_or(Self::Uint(*number as u64), Self::Int),
            MapKey::Text(text) => Self::Text(text.clone()),
        }
    }
}

/// `measures` has the weight and depth of each part.
fn measure(measures: impl Iterator<Item = (usize, usize)>) -> Result<(usize, usize), String> {
    let (weight, depth) = measures.fold((0, 0), |sum: (usize, _), it| (sum.0.saturating_add(it.0), it.1.max(sum.1)));
    if weight > MAX_WEIGHT || depth >= MAX_DEPTH { Err("a value is too large".into()) } else { Ok((weight, depth + 1)) }
}

fn sequence(inner: Vec<Val>, is_unordered: bool) -> Result<Arc<Nest<Vec<Val>>>, String> {
    let (weight, depth) = measure(inner.iter().map(|item| (item.weight(), item.depth())))?;
    Ok(Arc::new(Nest { inner, is_unordered, weight, depth }))
}

impl Val {
    pub fn list(items: impl IntoIterator<Item = impl Into<Self>>) -> Outcome {
        sequence(items.into_iter().map(Into::into).collect(), false).map(Self::List)
    }

    pub fn optional(value: Option<Self>) -> Outcome {
        sequence(value.into_iter().collect(), false).map(Self::Optional)
    }

    pub fn map(inner: BTreeMap<MapKey, Self>) -> Outcome {
        let (weight, depth) =
            measure(inner.iter().map(|(key, it)| (Self::from(key).weight() + it.weight(), it.depth())))?;
        Ok(Self::Map(Arc::new(Nest { inner, is_unordered: true, weight, depth })))
    }

    /// With a schema, formatted strings and whole numbers take the types that it declares.
    pub fn of(json: &Value, schema: Option<&Schema>) -> Outcome {
        Ok(match json {
            Value::Null => Self::Null,
            Value::Bool(flag) => Self::Bool(*flag),
            Value::Number(number) => match number.as_i64().filter(|_| schema.is_none_or(|it| it.type_name != "number"))
            {
                Some(whole) => Self::Int(whole),
                None => Self::Double(number.as_f64().unwrap_or_default()),
            },
            Value::String(text) => {
                Self::formatted(text, schema.map_or("", |it| &it.format)).unwrap_or_else(|| text.as_str().into())
            }
            Value::Array(items) => {
                let items = items.iter().map(|item| Self::of(item, schema.and_then(|it| it.items.as_deref())));
                let is_unordered = schema.is_some_and(|it| it.list_type == "set" || it.list_type == "map");
                Self::List(sequence(items.collect::<Result<_, _>>()?, is_unordered)?)
            }
            Value::Object(fields) => {
                let mut entries = BTreeMap::new();
                // A field that is null counts as absent, unlike an entry of a map.
                for (name, value) in
                    fields.iter().filter(|(_, it)| !it.is_null() || schema.is_none_or(|it| it.properties.is_empty()))
                {
                    entries.insert(MapKey::Text(name.into()), Self::of(value, schema.and_then(|it| it.child(name)))?);
                }
                return Self::map(entries);
            }
        })
    }

    fn formatted(text: &str, format: &str) -> Option<Self> {
        match format {
            "byte" => base64::prelude::BASE64_STANDARD.decode(text).ok().map(|bytes| Self::Bytes(bytes.into())),
            "date" => format::timestamp(&format!("{text}T00:00:00Z")).map(Self::Time),
            "date-time" => format::timestamp(text).map(Self::Time),
            "duration" => format::duration(text).map(Self::Duration),
            _ => None,
        }
    }

    pub fn weight(&self) -> usize {
        UNIT_WEIGHT
            + match self {
                Self::Text(text) | Self::Named(_, text) => text.len(),
                Self::Bytes(bytes) => bytes.len(),
                Self::List(nest) | Self::Optional(nest) => nest.weight,
                Self::Map(nest) => nest.weight,
                _ => 0,
            }
    }

    fn depth(&self) -> usize {
        match self {
            Self::List(nest) | Self::Optional(nest) => nest.depth,
            Self::Map(nest) => nest.depth,
            _ => 0,
        }
    }

    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null_type",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Uint(_) => "uint",
            Self::Double(_) => "double",
            Self::Text(_) => "string",
            Self::Bytes(_) => "bytes",
            Self::List(_) => "list",
            Self::Map(_) => "map",
            Self::Optional(_) => "optional_type",
            Self::Time(_) => "google.protobuf.Timestamp",
            Self::Duration(_) => "google.protobuf.Duration",
            Self::Quantity(_) => "kubernetes.Quantity",
            Self::Ip(_) => "net.IP",
            Self::Cidr(..) => "net.CIDR",
            Self::Named(name, _) => name,
        }
    }

    pub fn truth(&self) -> Result<bool, String> {
        if let Self::Bool(flag) = self {
            Ok(*flag)
        } else {
            Err(format!("expected a bool, not a {}", self.type_name()))
        }
    }

    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn get(&self, name: &str) -> Option<&Self> {
        if let Self::Map(map) = self { map.inner.get(&MapKey::Text(name.into())) } else { None }
    }

    pub fn key(&self) -> Result<MapKey, String> {
        match self {
            Self::Bool(flag) => Ok(MapKey::Bool(*flag)),
            Self::Int(number) => Ok(MapKey::Int((*number).into())),
            Self::Uint(number) => Ok(MapKey::Int((*number).into())),
            Self::Double(number) if number.fract() == 0.0 => Ok(MapKey::Int(*number as i128)),
            Self::Text(text) => Ok(MapKey::Text(text.clone())),
            other => Err(format!("a {} cannot be a key", other.type_name())),
        }
    }

    pub fn number(&self) -> Option<f64> {
        match self {
            Self::Int(number) => Some(*number as f64),
            Self::Uint(number) => Some(*number as f64),
            Self::Double(number) => Some(*number),
            _ => None,
        }
    }

    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Int(_) | Self::Uint(_), Self::Int(_) | Self::Uint(_)) => Some(self.key().cmp(&other.key())),
            (Self::Bool(one), Self::Bool(other)) => Some(one.cmp(other)),
            (Self::Text(one), Self::Text(other)) => Some(one.cmp(other)),
            (Self::Bytes(one), Self::Bytes(other)) => Some(one.cmp(other)),
            (Self::Time(one), Self::Time(other)) => Some(one.cmp(other)),
            (Self::Duration(one), Self::Duration(other)) => Some(one.cmp(other)),
            (Self::Quantity(one), Self::Quantity(other)) => Some(one.cmp(other)),
            _ => self.number()?.partial_cmp(&other.number()?),
        }
    }

    /// A spelling that ignores the order of unordered lists, so that they compare without trying every pair.
    fn fingerprint(&self) -> String {
        match self {
            Self::List(list) | Self::Optional(list) => {
                format!("[{}]", fingerprints(&list.inner, list.is_unordered).join(","))
            }
            Self::Map(map) => {
                map.inner.iter().map(|(key, value)| format!("{key:?}:{};", value.fingerprint())).collect::<String>()
                    + "}"
            }
            Self::Int(_) | Self::Uint(_) | Self::Double(_) => {
                self.key().map_or_else(|_| format!("{self:?}"), |key| format!("{key:?}"))
            }
            scalar => format!("{scalar:?}"),
        }
    }
}

fn fingerprints(items: &[Val], is_unordered: bool) -> Vec<String> {
    let mut all: Vec<_> = items.iter().map(Val::fingerprint).collect();
    if is_unordered {
        all.sort();
    }
    all
}

impl PartialEq for Val {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::List(one), Self::List(other)) if one.is_unordered => {
                one.weight == other.weight && fingerprints(&one.inner, true) == fingerprints(&other.inner, true)
            }
            (Self::List(one), Self::List(other)) | (Self::Optional(one), Self::Optional(other)) => {
                one.inner == other.inner
            }
            (Self::Map(one), Self::Map(other)) => one.inner == other.inner,
            (Self::Ip(one), Self::Ip(other)) => one == other,
            (Self::Cidr(one, bits), Self::Cidr(other, other_bits)) => (one, bits) == (other, other_bits),
            (Self::Named(kind, one), Self::Named(other_kind, other)) => (kind, one) == (other_kind, other),
            _ => self.compare(other) == Some(Ordering::Equal),
        }
    }
}

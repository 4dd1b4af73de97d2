//! Checks a document's types against the schema and brings it into the one form that is stored.
//!
//! Afterwards every field has its declared type, so later code can index the document without checking.

use std::fmt;

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::{Field, Message, Shape};
use crate::Quantity;
use crate::codec::{MAX_DEPTH, depth};

/// A value of the wrong type.
#[derive(Debug)]
pub struct Mismatch {
    pub path: String,
    pub problem: String,
}

/// A field that the schema lacks. It was dropped.
#[derive(Debug)]
pub struct UnknownField {
    pub path: String,
    pub suggestion: Option<&'static str>,
}

/// Enough to act on, and a bound on the work that a document of junk can cause.
pub(super) const MAX_REPORTED_FIELDS: usize = 100;

const JSON_SCHEMA: &str = "apiextensions-apiserver.pkg.apis.apiextensions.v1.JSONSchemaProps";

pub fn conform(document: &mut Value, message: &'static Message) -> Result<Vec<UnknownField>, Mismatch> {
    if depth(document) > MAX_DEPTH {
        return Err(Path::Root.mismatch(format!("is nested more than {MAX_DEPTH} levels deep")));
    }
    let mut unknown = Vec::new();
    conform_message(document, message, &Path::Root, &mut unknown)?;
    Ok(unknown)
}

/// A linked list on the stack, so that a path costs nothing until it is printed.
pub(super) enum Path<'a> {
    Root,
    Field(&'a Path<'a>, &'a str),
    Item(&'a Path<'a>, usize),
    Entry(&'a Path<'a>, &'a str),
}

impl Path<'_> {
    fn mismatch(&self, problem: String) -> Mismatch {
        Mismatch { path: if matches!(self, Self::Root) { "the document".into() } else { self.to_string() }, problem }
    }

    fn expected(&self, wanted: &str, found: &Value) -> Mismatch {
        let found = match found {
            Value::Array(_) => "a list".into(),
            Value::Object(_) => "an object".into(),
            scalar => scalar.to_string().chars().take(60).collect::<String>(),
        };
        self.mismatch(format!("must be {wanted}, not {found}"))
    }
}

fn conform_message(
    value: &mut Value,
    message: &'static Message,
    path: &Path,
    unknown: &mut Vec<UnknownField>,
) -> Result<(), Mismatch> {
    let Value::Object(object) = value else { return Err(path.expected("an object", value)) };
    let mut outcome = Ok(());
    object.retain(|name, value| match message.field(name) {
        _ if outcome.is_err() => true,
        Some(field) if value.is_null() => field.always && matches!(field.shape, Shape::Time | Shape::MicroTime),
        Some(field) => {
            outcome = conform_value(value, &field.shape, &Path::Field(path, name), unknown);
            !is_omitted(field, value)
        }
        None if message.is_open => true,
        None if message.kind.is_some() && matches!(name.as_str(), "apiVersion" | "kind") => true,
        None => {
            if unknown.len() < MAX_REPORTED_FIELDS {
                let path = Path::Field(path, name).to_string();
                unknown.push(UnknownField { path, suggestion: closest_field(message, name) });
            }
            false
        }
    });
    outcome?;
    fill_in(object, message);
    Ok(())
}

fn fill_in(object: &mut Map<String, Value>, message: &Message) {
    for field in message.fields() {
        if field.always && !object.contains_key(field.name) {
            object.insert(field.name.into(), zero(&field.shape));
        }
    }
}

pub(super) fn zero(shape: &Shape) -> Value {
    match shape {
        Shape::String | Shape::Bytes => json!(""),
        Shape::Bool => json!(false),
        Shape::Int32 | Shape::Int64 | Shape::Double | Shape::IntOrString => json!(0),
        Shape::Quantity => json!("0"),
        Shape::List(_) => json!([]),
        Shape::Map(_) => json!({}),
        Shape::Time | Shape::MicroTime | Shape::Json | Shape::Union => Value::Null,
        Shape::Message(message) => {
            let mut object = Map::new();
            fill_in(&mut object, message.get());
            Value::Object(object)
        }
    }
}

fn is_omitted(field: &Field, value: &Value) -> bool {
    match (&field.shape, value) {
        (Shape::List(_), Value::Array(items)) => items.is_empty(),
        (Shape::Map(_), Value::Object(entries)) => entries.is_empty(),
        (Shape::String | Shape::Bytes, Value::String(text)) => text.is_empty() && !field.keeps_zero,
        (Shape::Bool, Value::Bool(flag)) => !flag && !field.keeps_zero,
        (Shape::Int32 | Shape::Int64 | Shape::Double, number) => number.as_f64() == Some(0.0) && !field.keeps_zero,
        _ => false,
    }
}

fn conform_value(
    value: &mut Value,
    shape: &Shape,
    path: &Path,
    unknown: &mut Vec<UnknownField>,
) -> Result<(), Mismatch> {
    if value.is_null() {
        *value = zero(shape);
    }
    match (shape, value) {
        (Shape::Message(message), value) => conform_message(value, message.get(), path, unknown),
        // Kubernetes drops unknown fields here without a word, even for a strict client.
        (Shape::Union, value @ Value::Object(_)) => {
            super::named(JSON_SCHEMA).map_or(Ok(()), |schema| conform_message(value, schema, path, &mut Vec::new()))
        }
        (Shape::List(element), Value::Array(items)) => items
            .iter_mut()
            .enumerate()
            .try_for_each(|(index, item)| conform_value(item, element, &Path::Item(path, index), unknown)),
        (Shape::Map(element), Value::Object(entries)) => entries
            .iter_mut()
            .try_for_each(|(key, entry)| conform_value(entry, element, &Path::Entry(path, key), unknown)),
        (_, value) => conform_scalar(value, shape).map_err(|wanted| path.expected(wanted, value)),
    }
}

/// The error says what was wanted.
fn conform_scalar(value: &mut Value, shape: &Shape) -> Result<(), &'static str> {
    let is_int32 = value.as_i64().is_some_and(|number| i32::try_from(number).is_ok());
    let (fits, wanted) = match shape {
        Shape::Json | Shape::Union => (true, ""),
        Shape::String => (value.is_string(), "a string (put it in quotes)"),
        Shape::Bool => (value.is_boolean(), "true or false"),
        Shape::Int32 => (is_int32, "a 32-bit integer"),
        Shape::Int64 => (value.is_i64(), "an integer"),
        Shape::Double => (value.is_number(), "a number"),
        Shape::IntOrString => (is_int32 || value.is_string(), "an integer or a string"),
        Shape::List(_) => (false, "a list"),
        Shape::Map(_) | Shape::Message(_) => (false, "an object"),
        Shape::Bytes => (respell(value, canonical_base64), "base64"),
        Shape::Quantity => (respell(value, Quantity::canonical), "a quantity such as 2, 500m or 128Mi"),
        Shape::Time | Shape::MicroTime => {
            let digits = if matches!(shape, Shape::Time) { 0 } else { 6 };
            let spell = |value: &Value| Some(format!("{:.digits$}", value.as_str()?.parse::<Timestamp>().ok()?));
            (respell(value, spell), "a time such as 2030-01-02T15:04:05Z")
        }
    };
    if fits { Ok(()) } else { Err(wanted) }
}

fn respell(value: &mut Value, spell: impl Fn(&Value) -> Option<String>) -> bool {
    spell(value).map(|canonical| *value = canonical.into()).is_some()
}

/// The `base64` command wraps its lines, and Kubernetes ignores the spare bits of the last character.
fn canonical_base64(value: &Value) -> Option<String> {
    static LENIENT: GeneralPurpose = GeneralPurpose::new(
        &base64::alphabet::STANDARD,
        GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
    );
    let joined = value.as_str()?.replace(['\r', '\n'], "");
    LENIENT.decode(joined).ok().map(|bytes| LENIENT.encode(bytes))
}

pub(super) fn closest_field(message: &'static Message, name: &str) -> Option<&'static str> {
    let name = Some(name).filter(|name| name.len() < 64)?.to_lowercase();
    let distances =
        message.fields().iter().map(|field| (strsim::osa_distance(&name, &field.name.to_lowercase()), field.name));
    distances.min().filter(|(distance, _)| *distance <= 2 && *distance < name.len()).map(|(_, name)| name)
}

/// Long names are cut short, since a message repeats them for each field below.
impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root => Ok(()),
            Self::Field(Self::Root, name) => write!(f, "{name:.512}"),
            Self::Field(parent, name) => write!(f, "{parent}.{name:.512}"),
            Self::Item(parent, index) => write!(f, "{parent}[{index}]"),
            Self::Entry(parent, key) => write!(f, "{parent}[{key:.512}]"),
        }
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.path, self.problem)
    }
}

impl fmt::Display for UnknownField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "unknown field {:?}", self.path)?;
        self.suggestion.map_or(Ok(()), |name| write!(f, " (did you mean {name:?}?)"))
    }
}

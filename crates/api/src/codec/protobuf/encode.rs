//! Writes protobuf. It takes conformed values, so it has no errors: a value of the wrong type is written as zero.

use base64::Engine;
use jiff::Timestamp;
use serde_json::Value;

use super::{MAGIC, Union, is_marker};
use crate::JsonExt;
use crate::codec::wire::Writer;
use crate::schema::{Field, Message, Shape};

/// An empty content encoding and an empty content type.
pub const ENVELOPE_END: &[u8] = b"\x1a\x00\x22\x00";

fn new() -> Writer {
    Writer::default()
}

/// A whole body: the object, in an envelope that names its type.
pub fn encode(object: &Value, message: &Message) -> Vec<u8> {
    let content = encode_bare(object, message);
    let start = envelope_start(object["apiVersion"].text(), object["kind"].text(), content.as_ref().len());
    [&start, content.as_ref(), ENVELOPE_END].concat()
}

/// What goes before `length` bytes of content.
pub fn envelope_start(api_version: &str, kind: &str, length: usize) -> Vec<u8> {
    [MAGIC, new().with(1, new().with(1, api_version).with(2, kind)).with_opening(2, length).as_ref()].concat()
}

/// The object without an envelope, as it is inside another.
pub fn encode_bare(object: &Value, message: &Message) -> Writer {
    let known = object.entries().filter_map(|(name, value)| Some((message.field(name)?, value)));
    let mut present: Vec<_> = known.filter(|(_, value)| !value.is_null()).collect();
    present.sort_by_key(|(field, _)| &field.numbers);
    write_fields(&present, message, 0)
}

/// `level` counts the enclosing structs that JSON does not show.
fn write_fields(present: &[(&Field, &Value)], owner: &Message, level: usize) -> Writer {
    let groups = present.chunk_by(|(a, _), (b, _)| a.numbers.get(level) == b.numbers.get(level));
    groups.fold(new(), |out, group| {
        let (field, value) = group[0];
        match field.numbers[level..] {
            [] => out,
            [number] if is_marker(field) => out.with(number, ""),
            [number] => Place { owner, field }.write(out, number, &field.shape, value),
            [number, ..] => out.with(number, write_fields(group, owner, level + 1)),
        }
    })
}

#[derive(Clone, Copy)]
struct Place<'a> {
    owner: &'a Message,
    field: &'a Field,
}

impl Place<'_> {
    fn write(self, out: Writer, number: u64, shape: &Shape, value: &Value) -> Writer {
        match shape {
            Shape::String => out.with(number, value.text()),
            Shape::Bool => out.with_integer(number, value.flag()),
            Shape::Int32 | Shape::Int64 => out.with_integer(number, value.int()),
            Shape::Double => out.with_double(number, value.as_f64().unwrap_or_default()),
            Shape::Bytes => out.with(number, base64::prelude::BASE64_STANDARD.decode(value.text()).unwrap_or_default()),
            Shape::Time | Shape::MicroTime => out.with(number, value.text().parse().map(time).unwrap_or_default()),
            Shape::Quantity => out.with(number, new().with(1, value.text())),
            Shape::IntOrString => {
                let either = new().with_integer(1, value.is_string()).with_integer(2, value.int());
                out.with(number, either.with(3, value.text()))
            }
            Shape::Json => out.with(number, new().with(1, value.to_string())),
            Shape::Union => out.with(number, self.union(value)),
            Shape::Message(message) => out.with(number, encode_bare(value, message.get())),
            Shape::List(element) => value.items().iter().fold(out, |out, item| self.write(out, number, element, item)),
            Shape::Map(element) => value.entries().fold(out, |out, (key, entry)| {
                let pair = match **element {
                    // A list inside a map travels in a wrapper message.
                    Shape::List(_) => new().with(1, key).with(2, self.write(new(), 1, element, entry)),
                    _ => self.write(new().with(1, key), 2, element, entry),
                };
                out.with(number, pair)
            }),
        }
    }

    fn union(self, value: &Value) -> Writer {
        let schema = |value| encode_bare(value, self.owner);
        match (Union::of(self.field), value) {
            (Union::SchemaOrBool, Value::Object(_)) => new().with_integer(1, true).with(2, schema(value)),
            (Union::SchemaOrBool, _) => new().with_integer(1, value.flag()),
            (_, Value::Object(_)) => new().with(1, schema(value)),
            (Union::SchemaOrSchemas, _) => new().with_each(2, value.items().iter().map(schema)),
            (Union::SchemaOrNames, _) => new().with_each(2, value.items().iter().map(JsonExt::text)),
        }
    }
}

/// Nanoseconds count forwards, also before 1970.
fn time(time: Timestamp) -> Writer {
    const NANOS: i128 = 1_000_000_000;
    let nanos = time.as_nanosecond();
    new().with_integer(1, nanos.div_euclid(NANOS) as i64).with_integer(2, nanos.rem_euclid(NANOS) as i64)
}

//! Reads the protobuf form of any built-in type, guided by the schema table.

use std::cell::Cell;

use base64::Engine;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{MAGIC, Union, is_marker};
use crate::JsonExt;
use crate::codec::wire::{Wire, fields, read_varint};
use crate::codec::{MAX_DEPTH, MAX_PARTS, check_density, too_many_parts};
use crate::schema::{Message, Shape};

/// Decodes a body into JSON that still has protobuf's zero values; `schema::conform` drops those.
pub fn decode(body: &[u8], expected: &'static Message) -> Result<Value, String> {
    let envelope = body.strip_prefix(MAGIC).ok_or("the body lacks the protobuf prefix \"k8s\"")?;
    let read = || {
        let type_meta = bytes_at(envelope, 1)?;
        let (api_version, kind) = (text(bytes_at(type_meta, 1)?), text(bytes_at(type_meta, 2)?));
        let mut object = json!({});
        if let Some((_, expected_kind)) = expected.kind {
            object = json!({"apiVersion": api_version, "kind": kind});
            if kind != expected_kind && kind != "" {
                return Ok(object);
            }
        }
        read_message(&mut object, bytes_at(envelope, 2)?, expected, &[], Room { depth: 0, parts: &Cell::new(0) })?;
        Ok(object)
    };
    read().map_err(|problem: String| format!("the protobuf body: {problem}"))
}

/// How much of the limits a body has used, at one place in it.
#[derive(Clone, Copy)]
struct Room<'a> {
    depth: usize,
    parts: &'a Cell<usize>,
}

impl Room<'_> {
    fn enter(self) -> Result<Self, String> {
        self.parts.update(|parts| parts + 1);
        match self {
            _ if self.depth > MAX_DEPTH => Err("is nested too deeply".into()),
            _ if self.parts.get() > MAX_PARTS => Err(too_many_parts()),
            _ => Ok(Self { depth: self.depth + 1, ..self }),
        }
    }
}

/// `inlined` holds the numbers of the enclosing structs that JSON does not show.
fn read_message(
    object: &mut Value,
    bytes: &[u8],
    message: &Message,
    inlined: &[u64],
    room: Room,
) -> Result<(), String> {
    let room = if inlined.is_empty() { room.enter()? } else { room };
    for entry in fields(bytes) {
        let (number, wire) = entry?;
        let numbers = [inlined, &[number]].concat();
        let Some(field) = message.fields().iter().find(|field| field.numbers.starts_with(&numbers)) else { continue };
        let read = match (&field.shape, wire) {
            (_, Wire::Bytes(inner)) if field.numbers.len() > numbers.len() => {
                read_message(object, inner, message, &numbers, room)
            }
            _ if is_marker(field) => {
                object.set(field.name, json!({}));
                Ok(())
            }
            (Shape::Union, Wire::Bytes(bytes)) => {
                read_union(bytes, Union::of(field), message, room).map(|value| object.set(field.name, value))
            }
            (Shape::List(element), wire) => read_items(wire, element, room)
                .map(|items| items.into_iter().for_each(|item| object.push_to(field.name, item))),
            (Shape::Map(element), Wire::Bytes(entry)) => {
                let key = String::from_utf8_lossy(bytes_at(entry, 1)?);
                let value = match **element {
                    Shape::Union => read_union(bytes_at(entry, 2)?, Union::of(field), message, room),
                    _ => read_value(Wire::Bytes(bytes_at(entry, 2)?), element, room),
                };
                value.map(|value| object[field.name][key.as_ref()] = value)
            }
            (shape, wire) => read_value(wire, shape, room).map(|value| object.set(field.name, value)),
        };
        read.map_err(|problem| format!("{}: {problem}", field.name))?;
    }
    Ok(())
}

fn read_union(bytes: &[u8], union: Union, schema: &Message, room: Room) -> Result<Value, String> {
    let read_schema = |bytes| {
        let mut object = json!({});
        read_message(&mut object, bytes, schema, &[], room).map(|()| object)
    };
    let mut items = Vec::new();
    for entry in fields(bytes) {
        match (union, entry?) {
            (Union::SchemaOrBool, (2, Wire::Bytes(bytes))) | (_, (1, Wire::Bytes(bytes))) => return read_schema(bytes),
            (Union::SchemaOrSchemas, (2, Wire::Bytes(bytes))) => items.push(read_schema(bytes)?),
            (Union::SchemaOrNames, (2, Wire::Bytes(bytes))) => items.push(text(bytes)),
            _ => {}
        }
    }
    Ok(if union == Union::SchemaOrBool { json!(number_at(bytes, 1)? != 0) } else { items.into() })
}

fn read_items(wire: Wire, element: &Shape, room: Room) -> Result<Vec<Value>, String> {
    match (element, wire) {
        (Shape::Int32 | Shape::Int64, Wire::Bytes(mut packed)) => {
            Ok(std::iter::from_fn(|| read_varint(&mut packed)).map(|number| json!(number as i64)).collect())
        }
        _ => Ok(vec![read_value(wire, element, room)?]),
    }
}

fn read_value(wire: Wire, shape: &Shape, room: Room) -> Result<Value, String> {
    Ok(match (shape, wire) {
        (Shape::Bool, Wire::Varint(number)) => json!(number != 0),
        (Shape::Int32, Wire::Varint(number)) => json!(number as i32),
        (Shape::Int64, Wire::Varint(number)) => json!(number as i64),
        (Shape::Double, Wire::Fixed(bytes)) => {
            match f64::from_le_bytes(bytes.try_into().map_err(|_| "is no double")?) {
                whole if whole.fract() == 0.0 && whole.abs() < 1e15 => json!(whole as i64),
                double => json!(double),
            }
        }
        (Shape::String, Wire::Bytes(bytes)) => text(bytes),
        (Shape::Bytes, Wire::Bytes(bytes)) => json!(base64::prelude::BASE64_STANDARD.encode(bytes)),
        (Shape::Quantity, Wire::Bytes(bytes)) => text(bytes_at(bytes, 1)?),
        (Shape::Time | Shape::MicroTime | Shape::Json, Wire::Bytes([])) => Value::Null,
        (Shape::Time | Shape::MicroTime, Wire::Bytes(bytes)) => {
            let time = Timestamp::new(number_at(bytes, 1)?, number_at(bytes, 2)?.clamp(0, 999_999_999) as i32);
            json!(time.map_err(|_| "is out of range for a time")?.to_string())
        }
        (Shape::IntOrString, Wire::Bytes(bytes)) => match number_at(bytes, 1)? {
            0 => json!(number_at(bytes, 2)? as i32),
            _ => text(bytes_at(bytes, 3)?),
        },
        (Shape::Json, Wire::Bytes(bytes)) => {
            let json = bytes_at(bytes, 1)?;
            check_density(json)?;
            serde_json::from_slice(json).map_err(|error| error.to_string())?
        }
        (Shape::Message(message), Wire::Bytes(bytes)) => {
            let mut object = json!({});
            read_message(&mut object, bytes, message.get(), &[], room)?;
            object
        }
        // A list inside a map travels in a wrapper message.
        (Shape::List(element), Wire::Bytes(bytes)) => {
            fields(bytes).map(|item| read_value(item?.1, element, room)).collect::<Result<_, _>>()?
        }
        _ => return Err("has the wrong wire type".into()),
    })
}

fn text(bytes: &[u8]) -> Value {
    String::from_utf8_lossy(bytes).into()
}

fn field_at(message: &[u8], wanted: u64) -> Result<Option<Wire<'_>>, &'static str> {
    fields(message)
        .try_fold(None, |last, entry| entry.map(|(number, wire)| if number == wanted { Some(wire) } else { last }))
}

fn bytes_at(message: &[u8], number: u64) -> Result<&[u8], &'static str> {
    Ok(if let Some(Wire::Bytes(bytes)) = field_at(message, number)? { bytes } else { &[] })
}

fn number_at(message: &[u8], number: u64) -> Result<i64, &'static str> {
    Ok(if let Some(Wire::Varint(number)) = field_at(message, number)? { number as i64 } else { 0 })
}

//! OpenAPI v2 as protobuf, the only form in which kubectl and Helm take it.

use berth_api::codec::wire::Writer;
use berth_api::{JsonExt, KUBERNETES_VERSION};
use serde_json::Value;

pub const CONTENT_TYPE: &str = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf";

fn message() -> Writer {
    Writer::default()
}

pub fn encode(paths: impl Iterator<Item = (String, Value)>, schemas: impl Iterator<Item = (String, Value)>) -> Vec<u8> {
    message()
        .with(1, "2.0")
        .with(2, message().with(1, super::TITLE).with(2, KUBERNETES_VERSION))
        .with(8, message().with_each(2, paths.map(|(path, item)| named(&path, path_item(&item)))))
        .with(9, message().with_each(1, schemas.map(|(name, value)| named(&name, schema(&value)))))
        .into_bytes()
}

fn named(name: &str, value: Writer) -> Writer {
    message().with(1, name).with(2, value)
}

/// A free-form value travels as YAML, of which JSON is a part.
fn any(value: &Value) -> Writer {
    message().with(2, value.to_string())
}

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    list.items().iter().map(JsonExt::text)
}

fn path_item(item: &Value) -> Writer {
    let methods = [("get", 2), ("put", 3), ("post", 4), ("delete", 5), ("patch", 8)];
    let present = methods.into_iter().filter_map(|(method, number)| Some((number, item.get(method)?)));
    let out = present.fold(message(), |out, (number, value)| out.with(number, operation(value)));
    out.with_each(9, item["parameters"].items().iter().map(parameter))
}

fn operation(operation: &Value) -> Writer {
    let response = |(code, response): (&String, &Value)| {
        let content = message().with(1, schema(&response["schema"]));
        named(code, message().with(1, message().with(1, response["description"].text()).with(2, content)))
    };
    let extensions = operation.entries().filter(|(name, _)| name.starts_with("x-"));
    message()
        .with(5, operation["operationId"].text())
        .with_each(6, texts(&operation["produces"]))
        .with_each(7, texts(&operation["consumes"]))
        .with_each(8, operation["parameters"].items().iter().map(parameter))
        .with(9, message().with_each(1, operation["responses"].entries().map(response)))
        .with_each(13, extensions.map(|(name, value)| named(name, any(value))))
}

fn parameter(parameter: &Value) -> Writer {
    let (name, location, is_required) =
        (parameter["name"].text(), parameter["in"].text(), parameter["required"].flag());
    let plain = || message().with_integer(1, is_required).with(2, location).with(4, name);
    let either = match location {
        "body" => {
            let body = message().with(2, name).with(3, location).with_integer(4, is_required);
            message().with(1, body.with(5, schema(&parameter["schema"])))
        }
        "query" => message().with(2, message().with(3, plain().with(6, parameter["type"].text()))),
        _ => message().with(2, message().with(4, plain().with(5, parameter["type"].text()))),
    };
    message().with(1, either)
}

fn schema(value: &Value) -> Writer {
    value.entries().fold(message(), |out, (keyword, value)| match keyword.as_str() {
        "$ref" => out.with(1, value.text()),
        "format" => out.with(2, value.text()),
        "title" => out.with(3, value.text()),
        "description" => out.with(4, value.text()),
        "multipleOf" => out.with_double(6, value.as_f64().unwrap_or_default()),
        "maximum" => out.with_double(7, value.as_f64().unwrap_or_default()),
        "exclusiveMaximum" => out.with_integer(8, value.flag()),
        "minimum" => out.with_double(9, value.as_f64().unwrap_or_default()),
        "exclusiveMinimum" => out.with_integer(10, value.flag()),
        "maxLength" => out.with_integer(11, value.int()),
        "minLength" => out.with_integer(12, value.int()),
        "pattern" => out.with(13, value.text()),
        "maxItems" => out.with_integer(14, value.int()),
        "minItems" => out.with_integer(15, value.int()),
        "maxProperties" => out.with_integer(17, value.int()),
        "minProperties" => out.with_integer(18, value.int()),
        "required" => out.with_each(19, texts(value)),
        "enum" => out.with_each(20, value.items().iter().map(any)),
        "additionalProperties" if value.is_boolean() => out.with(21, message().with_integer(2, value.flag())),
        "additionalProperties" => out.with(21, message().with(1, schema(value))),
        "type" => out.with(22, message().with(1, value.text())),
        "items" => out.with(23, message().with(1, schema(value))),
        "properties" => out.with(25, message().with_each(1, value.entries().map(|(name, it)| named(name, schema(it))))),
        "example" => out.with(30, any(value)),
        extension if extension.starts_with("x-") => out.with(31, named(extension, any(value))),
        _ => out,
    })
}

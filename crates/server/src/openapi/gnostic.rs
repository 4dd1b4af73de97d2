//! OpenAPI v2 as protobuf, the only form in which kubectl takes it. It needs that to apply a `List`.

use berth_api::JsonExt;
use berth_api::codec::wire::Writer;
use serde_json::Value;

pub const CONTENT_TYPE: &str = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf";

fn message() -> Writer {
    Writer::default()
}

pub fn encode(document: &Value) -> Vec<u8> {
    let info = message().with(1, document["info"]["title"].text()).with(2, document["info"]["version"].text());
    let document = message()
        .with(1, document["swagger"].text())
        .with(2, info)
        .with(8, "")
        .with(9, named(&document["definitions"]));
    document.as_ref().to_vec()
}

fn named(schemas: &Value) -> Writer {
    message().with_each(1, schemas.entries().map(|(name, value)| message().with(1, name).with(2, schema(value))))
}

fn schema(value: &Value) -> Writer {
    value.entries().fold(message(), |out, (keyword, value)| match keyword.as_str() {
        "$ref" => out.with(1, value.text()),
        "format" => out.with(2, value.text()),
        "required" => out.with_each(19, value.items().iter().map(JsonExt::text)),
        "additionalProperties" => out.with(21, message().with(1, schema(value))),
        "type" => out.with(22, message().with(1, value.text())),
        "items" => out.with(23, message().with(1, schema(value))),
        "properties" => out.with(25, named(value)),
        // An extension travels as YAML, of which JSON is a part.
        extension => out.with(31, message().with(1, extension).with(2, message().with(2, value.to_string()))),
    })
}

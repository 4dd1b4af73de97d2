//! The forms in which a client can have objects. Stored JSON goes out as it is; every other form is made from it.

pub mod list;
mod negotiate;
mod yaml;

use std::sync::Arc;

use berth_api::codec::protobuf;
use berth_api::schema::{self, Message};
use berth_api::{JsonExt, Kind, Object};
use berth_registry::{Include, Registry};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::response::{self, Document, JSON, Response};
pub use negotiate::{Offer, offers};

pub const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
pub const YAML: &str = "application/yaml";

const META_V1: &str = "meta.k8s.io/v1";
const META_V1BETA1: &str = "meta.k8s.io/v1beta1";
const PARTIAL: &str = "PartialObjectMetadata";

#[derive(Clone, Copy, PartialEq)]
pub enum Media {
    Json,
    PrettyJson,
    Yaml,
    Protobuf,
}

/// What is shown of an object. The string is an API version of `meta.k8s.io`.
#[derive(Clone, Copy)]
pub enum Form {
    Whole,
    Metadata(&'static str),
    Table(&'static str, Include),
}

#[derive(Clone, Copy)]
pub struct Format {
    pub media: Media,
    pub form: Form,
}

impl Media {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::Json | Self::PrettyJson => JSON,
            Self::Yaml => YAML,
            Self::Protobuf => PROTOBUF,
        }
    }

    /// `None` for a type that has no protobuf form.
    pub fn encode(self, json: Bytes) -> Option<Bytes> {
        let value = || serde_json::from_slice::<Value>(&json).ok();
        Some(match self {
            Self::Json => json,
            Self::PrettyJson => format!("{:#}\n", value()?).into(),
            Self::Yaml => yaml::document(&value()?).into(),
            Self::Protobuf => {
                let value = value()?;
                protobuf::encode(&value, message(value["apiVersion"].text(), value["kind"].text())?).into()
            }
        })
    }

    /// Leaves alone a response that is not one JSON document.
    pub fn recode(self, mut response: Response) -> Response {
        match response.extensions_mut().remove::<Document>() {
            Some(document) if self != Self::Json => self.fill(response, document.json()),
            _ => response,
        }
    }

    fn fill(self, response: Response, json: Bytes) -> Response {
        let encoded = self.encode(json.clone()).map(|body| response::whole(self.content_type(), body));
        let ((mut head, _), (new, body)) =
            (response.into_parts(), encoded.unwrap_or_else(|| response::whole(JSON, json)).into_parts());
        head.headers.extend(new.headers);
        Response::from_parts(head, body)
    }
}

impl Format {
    /// Leaves alone a response that is not one JSON document. A `Status` has no other form than its own.
    pub fn recode(self, registry: &Registry, kind: &Arc<Kind>, mut response: Response) -> Response {
        if matches!(self.form, Form::Whole) {
            return self.media.recode(response);
        }
        let json = match response.extensions_mut().remove::<Document>() {
            Some(Document::Stored(object)) => self.form.of(registry, kind, &object),
            Some(Document::Other(json)) => self.form.of_unstored(json),
            None => return response,
        };
        self.media.fill(response, json)
    }
}

impl Form {
    /// One object in this form, as JSON.
    pub fn of(self, registry: &Registry, kind: &Arc<Kind>, object: &Arc<Object>) -> Bytes {
        match self {
            Self::Whole => object.json(),
            Self::Metadata(api_version) => partial(api_version, &object.json()),
            Self::Table(api_version, include) => {
                let metadata = json!({"resourceVersion": object.revision.to_string()});
                let objects = std::slice::from_ref(object);
                table_as(api_version, berth_registry::table(registry, kind, objects, metadata, include))
            }
        }
    }

    fn of_unstored(self, json: Bytes) -> Bytes {
        let value: Value = serde_json::from_slice(&json).unwrap_or_default();
        match (self, value["kind"].text()) {
            (Self::Metadata(api_version), kind) if kind != "Status" => partial(api_version, &json),
            (Self::Table(api_version, _), "Scale") => scale_table(api_version, &value).to_string().into(),
            _ => json,
        }
    }

    /// An object of this form that has nothing but the metadata.
    pub fn empty(self, kind: &Kind, metadata: &Value) -> Value {
        match self {
            Self::Whole => json!({"kind": kind.kind, "apiVersion": kind.api_version, "metadata": metadata}),
            Self::Metadata(api_version) => json!({"kind": PARTIAL, "apiVersion": api_version, "metadata": metadata}),
            Self::Table(api_version, _) => json!({
                "kind": "Table", "apiVersion": api_version, "metadata": metadata, "columnDefinitions": null, "rows": [],
            }),
        }
    }
}

fn message(api_version: &str, kind: &str) -> Option<&'static Message> {
    match kind {
        // Every kind has its metadata in field 1, so any kind's message can write an object that has nothing else.
        PARTIAL => schema::of_kind("v1", "Binding"),
        _ => schema::of_kind(api_version, kind),
    }
}

fn partial(api_version: &str, json: &[u8]) -> Bytes {
    #[derive(Deserialize)]
    struct Head<'a> {
        #[serde(borrow)]
        metadata: &'a RawValue,
    }
    let metadata = serde_json::from_slice::<Head>(json).map_or("{}", |head| head.metadata.get());
    format!(r#"{{"kind":"{PARTIAL}","apiVersion":"{api_version}","metadata":{metadata}}}"#).into()
}

/// The two versions of a table differ only in name.
fn table_as(api_version: &str, table: Vec<u8>) -> Bytes {
    if api_version == META_V1 {
        return table.into();
    }
    let mut table: Value = serde_json::from_slice(&table).unwrap_or_default();
    table.set("apiVersion", api_version);
    for row in table.items_in("rows").iter_mut().filter(|row| row["object"]["kind"] == PARTIAL) {
        row["object"].set("apiVersion", api_version);
    }
    table.to_string().into()
}

fn scale_table(api_version: &str, scale: &Value) -> Value {
    let column =
        |name, kind, format| json!({"name": name, "type": kind, "format": format, "description": "", "priority": 0});
    let metadata = &scale["metadata"];
    json!({
        "kind": "Table",
        "apiVersion": api_version,
        "metadata": {"resourceVersion": metadata["resourceVersion"]},
        "columnDefinitions":
            [column("Name", "string", "name"), column("Desired", "integer", ""), column("Available", "integer", "")],
        "rows": [{
            "cells": [metadata["name"], scale["spec"]["replicas"].int(), scale["status"]["replicas"].int()],
            "object": {"kind": PARTIAL, "apiVersion": api_version, "metadata": metadata},
        }],
    })
}

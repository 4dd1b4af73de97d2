//! Lists in every format. They are encoded item by item, so that a long one is never a tree in memory.

use std::sync::Arc;

use berth_api::codec::protobuf::{ENVELOPE_END, encode_bare, envelope_start};
use berth_api::codec::wire::Writer;
use berth_api::{Kind, Object, schema};
use berth_registry::Registry;
use bytes::Bytes;
use serde_json::{Value, json};

use super::{Form, Format, Media, PARTIAL, message, partial, table_as, yaml};

const CHUNK_BYTES: usize = 128 << 10;

pub type Chunks = Box<dyn Iterator<Item = Bytes> + Send>;

pub async fn encode(
    format: Format,
    registry: &Registry,
    kind: &Arc<Kind>,
    metadata: Value,
    objects: Vec<Arc<Object>>,
) -> Chunks {
    let (api_version, list_kind, item_schema) = match format.form {
        Form::Whole => (kind.api_version.as_str(), kind.list_kind.as_str(), None),
        Form::Metadata(api_version) => (api_version, "PartialObjectMetadataList", message(api_version, PARTIAL)),
        Form::Table(api_version, include) => {
            let table = table_as(api_version, berth_registry::table(registry, kind, &objects, metadata, include));
            return Box::new(format.media.encode(table).into_iter());
        }
    };
    let value = move |object: &Object| match format.form {
        Form::Metadata(api_version) => {
            serde_json::from_slice(&partial(api_version, &object.json())).unwrap_or_default()
        }
        _ => object.value(),
    };
    match format.media {
        Media::Json | Media::PrettyJson => {
            let head =
                format!(r#"{{"kind":"{list_kind}","apiVersion":"{api_version}","metadata":{metadata},"items":["#);
            let mut separator = None;
            chunked(head.into(), objects, b"]}\n", move |chunk, object| {
                chunk.extend(separator.replace(b','));
                match format.form {
                    Form::Metadata(api_version) => chunk.extend_from_slice(&partial(api_version, &object.json())),
                    _ => object.write_json(chunk),
                }
            })
        }
        Media::Yaml => {
            let head = yaml::document(&json!({"apiVersion": api_version, "kind": list_kind, "metadata": metadata}));
            let head = head + if objects.is_empty() { "items: []\n" } else { "items:\n" };
            chunked(head.into(), objects, b"", move |chunk, object| {
                chunk.extend_from_slice(yaml::document(&Value::Array(vec![value(object)])).as_bytes());
            })
        }
        Media::Protobuf => {
            let field = |number, value: &Value, schema| Writer::default().with(number, encode_bare(value, schema));
            let head = schema::named("apimachinery.pkg.apis.meta.v1.ListMeta").map(|it| field(1, &metadata, it));
            let item_schema = item_schema.unwrap_or(kind.schema);
            let content = chunked(head.unwrap_or_default().into_bytes(), objects, b"", move |chunk, object| {
                chunk.extend_from_slice(field(2, &value(object), item_schema).as_ref());
            });
            enveloped(api_version, list_kind, content).await
        }
    }
}

/// The envelope starts with the length, so the whole content has to be encoded first.
async fn enveloped(api_version: &str, kind: &str, content: Chunks) -> Chunks {
    let mut chunks = Vec::new();
    for chunk in content {
        chunks.push(chunk);
        tokio::task::yield_now().await;
    }
    let start = envelope_start(api_version, kind, chunks.iter().map(Bytes::len).sum());
    chunked(start, chunks, ENVELOPE_END, |chunk, content| chunk.extend_from_slice(content))
}

fn chunked<T: Send + 'static>(
    head: Vec<u8>,
    items: Vec<T>,
    tail: &'static [u8],
    mut write: impl FnMut(&mut Vec<u8>, &T) + Send + 'static,
) -> Chunks {
    let (mut items, mut open) = (items.into_iter(), Some(head));
    Box::new(std::iter::from_fn(move || {
        let mut chunk = open.take()?;
        while chunk.len() < CHUNK_BYTES
            && let Some(item) = items.next()
        {
            write(&mut chunk, &item);
        }
        match items.len() {
            0 => chunk.extend_from_slice(tail),
            _ => open = Some(Vec::with_capacity(CHUNK_BYTES + (16 << 10))),
        }
        Some(chunk.into())
    }))
}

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
    let items = objects.into_iter().map(move |object| match format.form {
        Form::Metadata(api_version) => partial(api_version, &object.json()),
        _ => object.json(),
    });
    let parse = |item: Bytes| serde_json::from_slice::<Value>(&item).unwrap_or_default();
    match format.media {
        Media::Json | Media::PrettyJson => json(api_version, list_kind, &metadata, items),
        Media::Yaml => {
            let head = yaml::document(&json!({"apiVersion": api_version, "kind": list_kind, "metadata": metadata}));
            let head = head + if items.len() == 0 { "items: []\n" } else { "items:\n" };
            let items = items.map(move |item| yaml::document(&Value::Array(vec![parse(item)])).into());
            chunked(std::iter::once(head.into()).chain(items))
        }
        Media::Protobuf => {
            let field = |number, value: &Value, schema| Writer::default().with(number, encode_bare(value, schema));
            let head =
                schema::named("apimachinery.pkg.apis.meta.v1.ListMeta").map(|schema| field(1, &metadata, schema));
            let item_schema = item_schema.unwrap_or(kind.schema);
            let fields = head.into_iter().chain(items.map(move |item| field(2, &parse(item), item_schema)));
            enveloped(api_version, list_kind, chunked(fields.map(|field| field.into_bytes().into()))).await
        }
    }
}

pub fn json(
    api_version: &str,
    kind: &str,
    metadata: &Value,
    items: impl Iterator<Item = Bytes> + Send + 'static,
) -> Chunks {
    let head = format!(r#"{{"kind":"{kind}","apiVersion":"{api_version}","metadata":{metadata},"items":["#);
    let separated = items.flat_map(|item| [Bytes::from_static(b","), item]).skip(1);
    chunked(std::iter::once(head.into()).chain(separated).chain([Bytes::from_static(b"]}\n")]))
}

/// The envelope starts with the length, so the whole content has to be encoded first.
async fn enveloped(api_version: &str, kind: &str, content: Chunks) -> Chunks {
    let mut chunks = Vec::new();
    for chunk in content {
        chunks.push(chunk);
        tokio::task::yield_now().await;
    }
    let start = envelope_start(api_version, kind, chunks.iter().map(Bytes::len).sum());
    chunked(std::iter::once(start.into()).chain(chunks).chain([Bytes::from_static(ENVELOPE_END)]))
}

fn chunked(mut pieces: impl Iterator<Item = Bytes> + Send + 'static) -> Chunks {
    Box::new(std::iter::from_fn(move || {
        let (mut batch, mut length) = (Vec::new(), 0);
        while length < CHUNK_BYTES
            && let Some(piece) = pieces.next()
        {
            length += piece.len();
            batch.push(piece);
        }
        (length > 0).then(|| batch.concat().into())
    }))
}

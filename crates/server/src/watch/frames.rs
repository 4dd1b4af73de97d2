//! Watch events on the wire: lines of JSON, or protobuf with a length before each event.

use std::sync::{Arc, Weak};

use berth_api::codec::wire::Writer;
use berth_api::{JsonExt, Kind, Object, Revision, Status};
use berth_registry::Registry;
use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::encoding::{Form, Format, Media};
use crate::response::JSON;

const RECENT_SLOTS: usize = 128;
const MAX_RECENT_BYTES: usize = 16 << 10;

/// The protobuf of recent changes, by revision, so that many watchers of one change encode it once.
static RECENT: [Mutex<(Weak<Object>, Bytes)>; RECENT_SLOTS] =
    [const { Mutex::new((Weak::new(), Bytes::new())) }; RECENT_SLOTS];

pub struct Frames {
    pub kind: Arc<Kind>,
    format: Format,
    has_sent_columns: bool,
}

impl Frames {
    pub fn new(kind: Arc<Kind>, format: Format) -> Self {
        Self { kind, format, has_sent_columns: false }
    }

    pub fn content_type(&self) -> &'static str {
        if self.format.media == Media::Protobuf { "application/vnd.kubernetes.protobuf;stream=watch" } else { JSON }
    }

    pub fn append_event(&mut self, chunk: &mut Vec<u8>, registry: &Registry, word: &str, object: &Arc<Object>) {
        let Format { media, form } = self.format;
        let encoded = match (media, form) {
            (Media::Json, Form::Whole) => return append_line(chunk, word, |chunk| object.write_json(chunk)),
            (Media::Protobuf, Form::Whole) => shared_protobuf(object),
            (_, Form::Table(..)) if std::mem::replace(&mut self.has_sent_columns, true) => {
                let mut table: Value =
                    serde_json::from_slice(&form.of(registry, &self.kind, object)).unwrap_or_default();
                table["columnDefinitions"] = Value::Null;
                table.to_string().into()
            }
            _ => media.encode(form.of(registry, &self.kind, object)).unwrap_or_default(),
        };
        self.append(chunk, word, &encoded);
    }

    pub fn bookmark(&self, revision: Revision, ends_initial: bool) -> Vec<u8> {
        let mut metadata = json!({"resourceVersion": revision.to_string()});
        metadata.set("annotations", ends_initial.then(|| json!({"k8s.io/initial-events-end": "true"})));
        self.alone("BOOKMARK", &self.format.form.empty(&self.kind, &metadata))
    }

    pub fn error(&self, status: &Status) -> Vec<u8> {
        self.alone("ERROR", &status.to_value())
    }

    fn alone(&self, word: &str, object: &Value) -> Vec<u8> {
        let mut chunk = Vec::new();
        self.append(&mut chunk, word, &self.format.media.encode(object.to_string().into()).unwrap_or_default());
        chunk
    }

    fn append(&self, chunk: &mut Vec<u8>, word: &str, object: &[u8]) {
        if self.format.media == Media::Protobuf {
            let event = Writer::default().with(1, word).with(2, Writer::default().with(1, object));
            chunk.extend((event.as_ref().len() as u32).to_be_bytes());
            chunk.extend(event.as_ref());
        } else {
            append_line(chunk, word, |chunk| chunk.extend_from_slice(object));
        }
    }
}

fn append_line(chunk: &mut Vec<u8>, word: &str, write_object: impl FnOnce(&mut Vec<u8>)) {
    for piece in [r#"{"type":""#, word, r#"","object":"#] {
        chunk.extend_from_slice(piece.as_bytes());
    }
    write_object(chunk);
    chunk.extend_from_slice(b"}\n");
}

fn shared_protobuf(object: &Arc<Object>) -> Bytes {
    let encode = || Media::Protobuf.encode(object.json()).unwrap_or_default();
    if object.size() > MAX_RECENT_BYTES {
        return encode();
    }
    let mut slot = RECENT[object.revision as usize % RECENT_SLOTS].lock();
    if slot.0.as_ptr() != Arc::as_ptr(object) {
        *slot = (Arc::downgrade(object), encode());
    }
    slot.1.clone()
}

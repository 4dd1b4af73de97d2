//! Lists, whole or in pages.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use berth_api::{Cause, FieldSelector, JsonExt, Key, Kind, Object, Query, Reason, Revision, Status};
use berth_store::Position;
use bytes::Bytes;
use futures_util::stream;
use serde_json::{Value, json};

use crate::Server;
use crate::request::{Form, Request};
use crate::response::{self, JSON, Response};
use crate::route::Target;

const CHUNK_BYTES: usize = 256 << 10;

pub fn query(target: &Target, request: &Request) -> Result<Query, Status> {
    let Key { resource, namespace, name } = target.key.clone();
    let fields = FieldSelector::parse(&resource, request.text("fieldSelector"))
        .map_err(|why| Reason::BadRequest.because(why))?;
    let fields = if name.is_empty() { fields } else { fields.and_name(&name) };
    Ok(Query { resource, namespace, labels: request.parsed("labelSelector")?.unwrap_or_default(), fields })
}

/// The `resourceVersion` parameter, unless it is absent or "0".
pub fn wanted_revision(server: &Server, request: &Request) -> Result<Option<Revision>, Status> {
    let current = server.registry.store().revision();
    match request.parsed("resourceVersion")?.filter(|revision| *revision != 0) {
        Some(wanted) if wanted > current => {
            let cause = Cause {
                reason: "ResourceVersionTooLarge",
                field: String::new(),
                message: "Too large resource version".into(),
            };
            Err(Reason::Timeout
                .because(format!("Too large resource version: {wanted}, current: {current}"))
                .with_cause(cause))
        }
        wanted => Ok(wanted),
    }
}

pub async fn list(server: &Server, target: &Target, request: &Request) -> Result<Response, Status> {
    let (query, form) = (query(target, request)?, request.form()?);
    let limit =
        request.parsed::<i64>("limit")?.and_then(|limit| usize::try_from(limit).ok()).filter(|limit| *limit > 0);
    let exact = wanted_revision(server, request)?.filter(|_| request.text("resourceVersionMatch") == "Exact");
    let from = match request.text("continue") {
        "" => exact.map(|revision| Position { revision, after: None }),
        token => Some(
            read_token(token, &query).ok_or_else(|| Reason::BadRequest.because("the continue token is not valid"))?,
        ),
    };
    let page = server.registry.store().page(&query, from, limit.unwrap_or(usize::MAX));
    let page = page.map_err(|error| Reason::Expired.because(format!("{error}; start the list again")))?;
    let mut metadata = json!({"resourceVersion": page.revision.to_string()});
    metadata.set("continue", page.items.last().filter(|_| page.more).map(|last| token(page.revision, &last.key)));
    let items = server.registry.present(&target.kind, page.items).await?;
    Ok(match form {
        Form::Objects => objects(&target.kind, &metadata, items),
        Form::Table(include) => {
            response::whole(JSON, berth_registry::table(&server.registry, &target.kind, &items, metadata, include))
        }
    })
}

/// Sends the stored bytes a chunk at a time, so that a long list costs little memory.
pub fn objects(kind: &Kind, metadata: &Value, items: Vec<Arc<Object>>) -> Response {
    let head =
        format!(r#"{{"kind":"{}","apiVersion":"{}","metadata":{metadata},"items":["#, kind.list_kind, kind.api_version);
    let (mut items, mut open) = (items.into_iter(), Some(head.into_bytes()));
    let chunks = std::iter::from_fn(move || {
        let mut chunk = open.take()?;
        while chunk.len() < CHUNK_BYTES
            && let Some(item) = items.next()
        {
            chunk.extend_from_slice(item.json());
            chunk.extend((items.len() > 0).then_some(b','));
        }
        match items.len() {
            0 => chunk.extend(b"]}\n"),
            _ => open = Some(Vec::with_capacity(CHUNK_BYTES + (16 << 10))),
        }
        Some(Bytes::from(chunk))
    });
    response::streamed(JSON, stream::iter(chunks))
}

fn token(revision: Revision, last: &Key) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(format!("{revision}/{}/{}", last.namespace, last.name))
}

fn read_token(token: &str, query: &Query) -> Option<Position> {
    let text = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(token).ok()?).ok()?;
    let (revision, key) = text.split_once('/')?;
    let (namespace, name) = key.split_once('/')?;
    Some(Position { revision: revision.parse().ok()?, after: Some(Key::new(query.resource.clone(), namespace, name)) })
}

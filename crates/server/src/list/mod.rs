//! Lists, whole or in pages.

mod options;
mod selection;

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use berth_api::{JsonExt, Key, Object, Query, Reason, Revision, Status};
use berth_store::{Page, Position};
use futures_util::stream;
use hyper::StatusCode;
use serde_json::{Value, json};

use crate::encoding::{self, Format};
use crate::request::Request;
use crate::response::{self, Response};
use crate::route::Target;
use crate::{Server, limits};
pub use options::{check_options, reached_revision, wanted_revision};
pub use selection::Selection;

/// In a continue token, this revision stands for whichever is the latest.
const LATEST: Revision = 0;

pub async fn list(server: &Server, target: &Target, request: &Request, format: Format) -> Result<Response, Status> {
    check_options(request, false)?;
    let (registry, selection) = (&server.registry, Selection::of(target, request)?);
    let limit = limit(request)?;
    let from = start(server, request, &selection.query, limit.is_some())?;
    let limit = limit.unwrap_or(usize::MAX);
    let fetched = if selection.reads_content() { usize::MAX } else { limit };
    let page = match registry.store().page(&selection.query, from.clone(), fetched) {
        Ok(page) => page,
        Err(error) => return expired(&error, from.and_then(|from| from.after)),
    };
    let mut items = registry.present(&target.kind, page.items).await?;
    items.retain(|item| selection.matches_content(item));
    let more = page.more || items.len() > limit;
    items.truncate(limit);

    let mut metadata = json!({"resourceVersion": page.revision.to_string()});
    if let Some(last) = items.last().filter(|_| more) {
        metadata.set("continue", token(page.revision, &last.key));
        // Counting what a selector leaves would mean reading every object for every page.
        if ["labelSelector", "fieldSelector"].iter().all(|name| request.text(name).is_empty()) {
            let rest = Position { revision: page.revision, after: Some(last.key.clone()) };
            metadata.set("remainingItemCount", registry.store().count(&selection.query, &rest).ok());
        }
    }
    Ok(answer(server, target, request, format, metadata, items).await)
}

/// Everything that a request selects, as its kind presents it.
pub async fn selected(server: &Server, target: &Target, request: &Request) -> Result<Page, Status> {
    let selection = Selection::of(target, request)?;
    let page = server.registry.store().list(&selection.query);
    let mut items = server.registry.present(&target.kind, page.items).await?;
    items.retain(|item| selection.matches_content(item));
    Ok(Page { items, ..page })
}

pub async fn answer(
    server: &Server,
    target: &Target,
    request: &Request,
    format: Format,
    metadata: Value,
    items: Vec<Arc<Object>>,
) -> Response {
    let mut chunks = encoding::list::encode(format, &server.registry, &target.kind, metadata, items).await;
    let content_type = format.media.content_type();
    match (chunks.next().unwrap_or_default(), chunks.next()) {
        (only, None) => response::whole(content_type, only),
        (first, Some(second)) => {
            let chunks = stream::iter([first, second].into_iter().chain(chunks));
            response::streamed(content_type, limits::unless_stalled(request, chunks))
        }
    }
}

fn limit(request: &Request) -> Result<Option<usize>, Status> {
    let limit = request.parsed::<i64>("limit")?.and_then(|limit| usize::try_from(limit).ok());
    // Clients that ask for any version count on getting everything at once.
    let takes_any_version = request.text("resourceVersion") == "0" && request.text("continue").is_empty();
    Ok(limit.filter(|limit| *limit > 0 && !takes_any_version))
}

/// `None` for the start of the latest state.
fn start(server: &Server, request: &Request, query: &Query, is_paged: bool) -> Result<Option<Position>, Status> {
    let revision = reached_revision(server, request)?;
    let bad = |message| Err(Reason::BadRequest.because(message));
    match (request.text("continue"), request.text("resourceVersionMatch")) {
        ("", matching) => {
            let is_exact = matching == "Exact" || (matching.is_empty() && is_paged);
            Ok(revision.filter(|_| is_exact).map(|revision| Position { revision, after: None }))
        }
        _ if revision.is_some() => bad("specifying resource version is not allowed when using continue"),
        (token, _) => match (read_token(token, query), server.registry.store().revision()) {
            (Some((LATEST, after)), revision) => Ok(Some(Position { revision, after: Some(after) })),
            (Some((revision, after)), latest) if revision <= latest => {
                Ok(Some(Position { revision, after: Some(after) }))
            }
            _ => bad("the continue token is not valid"),
        },
    }
}

fn expired(error: &berth_store::Error, after: Option<Key>) -> Result<Response, Status> {
    let Some(after) = after else { return Err(Reason::Expired.because(error.to_string())) };
    let message = "the continue token is too old for a consistent list; start again, \
                   or go on in the latest state with the token in this answer";
    let mut status = Reason::Expired.because(message).to_value();
    status["metadata"].set("continue", token(LATEST, &after));
    Ok(response::with_code(StatusCode::GONE, response::json(&status)))
}

fn token(revision: Revision, last: &Key) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(format!("{revision}/{}/{}", last.namespace, last.name))
}

fn read_token(token: &str, query: &Query) -> Option<(Revision, Key)> {
    let text = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(token).ok()?).ok()?;
    let (revision, key) = text.split_once('/')?;
    let (namespace, name) = key.split_once('/')?;
    Some((revision.parse().ok()?, Key::new(query.resource.clone(), namespace, name)))
}

//! Lists, whole or in pages.

mod options;
mod selection;
mod token;

use std::sync::Arc;

use berth_api::{JsonExt, Key, Object, Query, Reason, Status};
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
use token::Token;

pub async fn list(server: &Server, target: &Target, request: &Request, format: Format) -> Result<Response, Status> {
    check_options(request, false)?;
    let (registry, selection) = (&server.registry, Selection::of(target, request)?);
    let (limit, now) = (limit(request)?, registry.clock().now());
    let token = request.parsed::<Token>("continue")?;
    let from = start(server, request, &selection.query, token.as_ref(), limit.is_some())?;
    let limit = limit.unwrap_or(usize::MAX);
    let fetched = if selection.reads_content() { usize::MAX } else { limit };
    let page = match (registry.store().page(&selection.query, from, fetched), &token) {
        (Err(error), None) => return Err(Reason::Expired.because(error.to_string())),
        (Ok(page), token) if !token.as_ref().is_some_and(|token| token.is_too_old(now)) => page,
        _ => return Ok(expired(token)),
    };
    let mut items = registry.present(&target.kind, page.items).await?;
    items.retain(|item| selection.matches_content(item));
    let more = page.more || items.len() > limit;
    items.truncate(limit);

    let mut metadata = json!({"resourceVersion": page.revision.to_string()});
    if let Some(last) = items.last().filter(|_| more) {
        let (snapshot, counted) = token.map_or((None, None), |token| (token.snapshot, token.remaining));
        let count = || {
            let rest = Position { revision: page.revision, after: Some(last.key.clone()) };
            let carried = counted.and_then(|count| count.checked_sub(items.len()));
            carried.or_else(|| registry.store().count(&selection.query, &rest).ok())
        };
        // Counting what a selector leaves would mean reading every object.
        let is_whole = ["labelSelector", "fieldSelector"].iter().all(|name| request.text(name).is_empty());
        let (taken, remaining) = (snapshot.map_or(now, |(_, taken)| taken), is_whole.then(count).flatten());
        let token = Token { snapshot: Some((page.revision, taken)), after: last.key.clone(), remaining };
        metadata.set("continue", token.to_string());
        metadata.set("remainingItemCount", remaining);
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
fn start(
    server: &Server,
    request: &Request,
    query: &Query,
    token: Option<&Token>,
    is_paged: bool,
) -> Result<Option<Position>, Status> {
    let (wanted, matching) = (reached_revision(server, request)?, request.text("resourceVersionMatch"));
    let Some(token) = token else {
        let is_exact = matching == "Exact" || (matching.is_empty() && is_paged);
        return Ok(wanted.filter(|_| is_exact).map(|revision| Position { revision, after: None }));
    };
    let latest = server.registry.store().revision();
    match token.snapshot.map_or(latest, |(revision, _)| revision) {
        _ if wanted.is_some() => {
            Err(Reason::BadRequest.because("specifying resource version is not allowed when using continue"))
        }
        revision if revision > latest => Err(Reason::BadRequest.because("the continue token is not from this cluster")),
        revision => {
            let after = Key { resource: query.resource.clone(), ..token.after.clone() };
            Ok(Some(Position { revision, after: Some(after) }))
        }
    }
}

fn expired(token: Option<Token>) -> Response {
    let message = "the continue token is too old for a consistent list; start again, \
                   or go on in the latest state with the token in this answer";
    let mut status = Reason::Expired.because(message).to_value();
    status["metadata"]
        .set("continue", token.map(|token| Token { snapshot: None, remaining: None, ..token }.to_string()));
    response::with_code(StatusCode::GONE, response::json(&status))
}

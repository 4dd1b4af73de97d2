//! Lists everything in a cluster that the user may list.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use berth_api::resource::{DEFINITIONS, SECRETS};
use berth_api::{Change, Clock, JsonExt, Kind, Kinds, Object, Reason, Status, check_name};
use berth_snapshot::{Origin, Outline, Snapshot, http_date, take_in};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::discovery::{discover, root_of};
use super::masks::Masks;
use crate::client::Remote;

/// How many requests are in flight.
pub const AT_ONCE: usize = 8;
const PAGE_SIZE: &str = "500";
/// How often a list starts again because the server has forgotten its first page.
const RESTARTS: u32 = 2;

pub struct Connection {
    pub remote: Remote,
    /// The server's.
    pub clock: Clock,
    pub lists: Vec<Listed>,
    pub masks: Masks,
}

/// Where a list ended, for a watch to go on from.
pub struct Listed {
    pub kind: Arc<Kind>,
    /// Empty for all of them.
    pub namespace: String,
    pub version: String,
    /// Whether the server has the version of the kind that a watch would ask for.
    pub is_current: bool,
}

type Outcome = Result<(Vec<Arc<Object>>, Listed), Status>;

pub async fn fetch_json(remote: &Remote, path: &str) -> Result<Value, Status> {
    serde_json::from_slice(remote.fetch(path).await?.body()).map_err(unusable)
}

fn unusable(problem: impl std::fmt::Display) -> Status {
    Reason::InternalError.because(format!("the answer is not what Kubernetes gives: {problem}"))
}

pub async fn capture(mut remote: Remote, namespace: &str) -> Result<(Snapshot, Connection)> {
    let (origin, clock) = greet(&remote).await.context("cannot read the cluster")?;
    let discovered = discover(&remote).await.context("cannot ask the cluster which kinds it has")?;
    let (first, others): (Vec<_>, Vec<_>) =
        discovered.outlines.iter().partition(|outline| [DEFINITIONS, SECRETS].contains(&outline.resource().as_str()));
    let (mut kinds, mut outcomes, masks) = (Kinds::built_in(), Vec::new(), Masks::default());
    // Definitions say more about a kind than discovery does, and Secrets say what to mask in other objects.
    for outlines in [first, others] {
        let list = |(kind, outline): (Arc<Kind>, Outline)| {
            let (remote, masks) = (&remote, &masks);
            async move { (kind.clone(), list_where_allowed(remote, masks, kind, &outline, namespace).await) }
        };
        let chosen = choose_versions(&outlines, &mut kinds);
        outcomes.extend(stream::iter(chosen).map(list).buffered(AT_ONCE).collect::<Vec<_>>().await);
        let lists = outcomes.iter().filter(|(kind, _)| kind.storage == DEFINITIONS).flat_map(|(_, outcome)| outcome);
        lists.flat_map(|(objects, _)| objects).for_each(|it| kinds.observe(&Change::added(it.clone())));
    }

    let objects = outcomes.iter().flat_map(|(_, outcome)| outcome).flat_map(|(objects, _)| objects).cloned().collect();
    let mut snapshot = Snapshot::new(clock.now(), origin, objects);
    // A kind that the cluster does not serve has no objects.
    let is_silent =
        |kind: &Kind| discovered.silent.iter().any(|(version, _)| version.split('/').next() == Some(kind.group()));
    snapshot.known = kinds.iter().filter(|kind| !is_silent(kind)).map(|kind| kind.storage.clone()).collect();
    (snapshot.kinds, remote.kinds) = (kinds.clone(), kinds);
    snapshot
        .gaps
        .extend(discovered.silent.iter().map(|(version, why)| format!("the kinds of {version} are unknown: {why}")));
    let lists = account(&mut snapshot, outcomes, namespace);
    ensure!(!lists.is_empty(), "cannot read the cluster: {}", snapshot.gaps.join("; "));
    Ok((snapshot, Connection { remote, clock, lists, masks }))
}

/// Finds out what the server is, and what time it has.
async fn greet(remote: &Remote) -> Result<(Origin, Clock), Status> {
    let own = crate::real_clock();
    let asked = own.now();
    let answer = remote.fetch("/version").await?;
    let version: Value = serde_json::from_slice(answer.body()).map_err(unusable)?;
    // The header has whole seconds, so a clock that agrees with it is the better one.
    let date = answer.headers().get("date").and_then(|date| http_date(date.to_str().ok()?));
    let date = date.filter(|date| date.end_of_second() < asked || *date > own.now());
    let ahead_millis = date.map_or(0, |date| date.millis() + 500 - own.now().millis());
    Ok((Origin::of_version(version["gitVersion"].text()), Clock::new(move || own.now().plus_millis(ahead_millis))))
}

/// One version of each kind: the one that is kept, if the server has it.
fn choose_versions(outlines: &[&Outline], kinds: &mut Kinds) -> Vec<(Arc<Kind>, Outline)> {
    let mut chosen = BTreeMap::new();
    for outline in outlines {
        let Some(kind) = outline.add_to(kinds) else { continue };
        if outline.api_version == kind.api_version || !chosen.contains_key(&kind.storage) {
            chosen.insert(kind.storage.clone(), (kind, Outline::clone(outline)));
        }
    }
    chosen.into_values().collect()
}

/// Records in the snapshot how much of each kind it has.
fn account(snapshot: &mut Snapshot, outcomes: Vec<(Arc<Kind>, Outcome)>, namespace: &str) -> Vec<Listed> {
    let (mut lists, mut refused) = (Vec::new(), Vec::new());
    for (kind, outcome) in outcomes {
        let resource = kind.storage.clone();
        match outcome {
            Ok((_, listed)) => {
                if !listed.namespace.is_empty() {
                    snapshot.limited.insert(resource.clone(), [namespace.into()].into());
                }
                snapshot.known.insert(resource);
                lists.push(listed);
            }
            Err(status) => {
                snapshot.known.remove(&resource);
                match status.reason {
                    Reason::Forbidden => refused.push(resource),
                    _ => snapshot.gaps.push(format!("{resource} are unknown, since listing them failed: {status}")),
                }
            }
        }
    }
    if !refused.is_empty() {
        snapshot.gaps.push(format!("you may not list these, so they are unknown: {}", refused.join(", ")));
    }
    if !snapshot.limited.is_empty() {
        let limited = Vec::from_iter(snapshot.limited.keys().cloned()).join(", ");
        snapshot
            .gaps
            .push(format!("you may not list these everywhere, so they are known only in {namespace}: {limited}"));
    }
    lists
}

async fn list_where_allowed(
    remote: &Remote,
    masks: &Masks,
    kind: Arc<Kind>,
    served: &Outline,
    namespace: &str,
) -> Outcome {
    match list(remote, masks, &kind, served, "").await {
        Err(status) if status.reason == Reason::Forbidden && kind.namespaced && check_name(namespace).is_ok() => {
            list(remote, masks, &kind, served, namespace).await
        }
        outcome => outcome,
    }
}

async fn list(remote: &Remote, masks: &Masks, kind: &Arc<Kind>, served: &Outline, namespace: &str) -> Outcome {
    #[derive(Deserialize)]
    struct Page<'a> {
        #[serde(default)]
        metadata: Value,
        #[serde(borrow)]
        items: Option<Vec<&'a RawValue>>,
    }
    let scope = if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
    let path = format!("{}{scope}/{}", root_of(&served.api_version), served.plural);
    let (mut objects, mut next, mut restarts) = (Vec::new(), String::new(), 0);
    loop {
        let parameters = [("limit", PAGE_SIZE), ("continue", &next)].into_iter().filter(|(_, value)| !value.is_empty());
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).finish();
        let answer = match remote.fetch(&format!("{path}?{query}")).await {
            Err(status) if status.reason == Reason::Expired && restarts < RESTARTS => {
                (objects, next, restarts) = (Vec::new(), String::new(), restarts + 1);
                continue;
            }
            answer => answer?,
        };
        let page: Page = serde_json::from_slice(answer.body()).map_err(unusable)?;
        for item in page.items.unwrap_or_default() {
            let mut value: Value = serde_json::from_str(item.get()).map_err(unusable)?;
            value.set("apiVersion", served.api_version.as_str());
            masks.screen(&kind.storage, &mut value);
            objects.push(take_in(kind, value).map_err(unusable)?);
        }
        next = page.metadata["continue"].text().into();
        if next.is_empty() {
            let (version, is_current) =
                (page.metadata["resourceVersion"].text().into(), served.api_version == kind.api_version);
            return Ok((objects, Listed { kind: kind.clone(), namespace: namespace.into(), version, is_current }));
        }
    }
}
